import os
import shutil
import subprocess
import sys

import pytest
from support.graph_defs import Graph
from support.saved_state import add_vocabulary, answer, scaling

import tfbridge
from tfbridge.formats import snapshot
from tfbridge.formats.stored_model import StoredModel

LARGE = 300_000  # Floats: more than are kept in memory.


def with_files(factor, size=4):
    g = scaling(factor, size)
    g.initializer(add_vocabulary(g, g.asset("words.txt", b"a\nb\n" if factor == 2 else b"b\na\n")))
    g.signature({}, {"y": g.op("ReadFile", g.asset("note.txt", b"%d" % factor))}, "note")
    return g


def answers(model):
    found = [answer(model, name) for name in ("serving_default", "text", "note")]
    return [*found, answer(model, "lookup", words=["a"])]


def empty_all(folder):
    for path in filter(os.path.isfile, folder.rglob("*")):
        os.truncate(path, 0)


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("change", ["overwrite", "empty", "remove"])
def test_a_loaded_model_needs_none_of_its_files(tmp_path, change, size):
    model = tfbridge.load(live := with_files(2, size).save(tmp_path / "live"))
    if change == "overwrite":
        shutil.copytree(with_files(5, size).save(tmp_path / "next"), live, dirs_exist_ok=True)
    else:
        (empty_all if change == "empty" else shutil.rmtree)(live)
    assert answers(model) == [2, b"2", b"2", [0]]
    model.variables.save(tmp_path / "state")


def test_with_no_room_on_a_disk_the_copy_is_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_is_in_memory", lambda file: True)
    model = tfbridge.load(scaling(2, LARGE).save(tmp_path))
    empty_all(tmp_path)
    assert [model.variables["v"][-1] for _ in range(2)] == [2, 2]  # Reading lets go of the pages.


def test_a_link_that_turns_to_another_version(tmp_path):
    link = tmp_path / "current"
    link.symlink_to(with_files(2).save(tmp_path / "first"))
    model = tfbridge.load(link)
    link.unlink()
    link.symlink_to(with_files(5).save(tmp_path / "second"))
    assert answers(model) == [2, b"2", b"2", [0]]


def test_a_file_that_a_bare_graph_names(tmp_path):
    g = Graph()
    text = g.op("ReadFile", g.constant("note.txt"))
    (tmp_path / "note.txt").write_text("first")
    model = tfbridge.load(g.write(tmp_path / "graph.pb"))
    (tmp_path / "note.txt").write_text("second")
    assert model.prune(fetches=text)() == [b"first"]


def test_variables_that_arrive_after_loading_are_not_used(tmp_path):
    shutil.rmtree(scaling(2).save(tmp_path) / "variables")
    model = tfbridge.load(tmp_path)
    scaling(5).save(tmp_path)
    with pytest.raises(tfbridge.Error, match="variables are missing"):
        answer(model)


@pytest.mark.parametrize("times", [1, 100])
def test_a_folder_that_is_replaced_while_it_is_loaded(tmp_path, monkeypatch, times):
    live, take, turns = (
        scaling(2).save(tmp_path / "live"),
        StoredModel.take_snapshot,
        iter(range(times)),
    )

    def replacing_first(model):
        if (turn := next(turns, None)) is not None:
            with_files(5).save(tmp_path / "next")
            live.rename(tmp_path / f"old{turn}")
            (tmp_path / "next").rename(live)
        take(model)

    monkeypatch.setattr(StoredModel, "take_snapshot", replacing_first)
    if times == 1:
        assert answers(tfbridge.load(live)) == [5, b"5", b"5", [1]]
    else:
        with pytest.raises(tfbridge.Error, match="keep changing"):
            tfbridge.load(live)


def test_a_forked_child_leaves_an_unpacked_archive_alone(tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", scaling(2).save(tmp_path / "live"))
    code = """if True:
        import os, sys, tfbridge
        model = tfbridge.load(sys.argv[1])
        if not os.fork():
            sys.exit()
        os.wait()
        assert model.source.path.is_file()
        print(model.source.folder)
    """
    folder = subprocess.check_output([sys.executable, "-c", code, archive], text=True).strip()
    assert not os.access(folder, os.F_OK)
