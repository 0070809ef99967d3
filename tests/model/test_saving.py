"""`model.save` writes the current state, whole or not at all."""

import shutil

import numpy as np
import pytest
from support.graph_defs import Graph, linear_model, write_message
from support.saved_objects import reusable
from support.saved_state import answer, mutable_table, read

import tfbridge
from tfbridge.formats import protos

X = np.float32([[1, 1]])


def test_objects_and_side_files_outlive_their_folder(tmp_path):
    g = reusable()
    g.asset("words.txt", b"a")
    folder = g.save(tmp_path / "m")
    (folder / "keras_metadata.pb").write_bytes(b"layers")
    model = tfbridge.load(folder)
    shutil.rmtree(folder)
    model.root.shift.assign(10)
    model.save(tuned := tmp_path / "new" / "1")
    assert tfbridge.load(tuned)(X).tolist() == [[12, 13]]
    assert [(tuned / n).read_bytes() for n in ("assets/words.txt", "keras_metadata.pb")] == [
        b"a",
        b"layers",
    ]


def test_in_place_it_keeps_other_files(tmp_path):
    model = tfbridge.load(folder := linear_model().save(tmp_path / "m"))
    (folder / "notes.txt").write_text("mine")
    (folder / "fingerprint.pb").write_text("stale")
    model.variables["b"] = [0, 0]
    model.save(folder)
    assert answer(tfbridge.load(folder), x=X) == [[4, 6]]
    assert {each.name for each in folder.iterdir()} == {"notes.txt", "saved_model.pb", "variables"}


def test_a_failure_leaves_what_was_there(tmp_path, monkeypatch):
    model = tfbridge.load(folder := linear_model().save(tmp_path / "m"))
    model.variables["b"] = [0, 0]
    with pytest.raises(tfbridge.Error, match="holds other files"):
        model.save(tmp_path)

    def full(prefix):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(model.variables, "save", full)
    with pytest.raises(tfbridge.Error, match="No space"):
        model.save(folder)
    assert answer(tfbridge.load(folder), x=X) == [[14, 26]]
    assert list(tmp_path.iterdir()) == [folder]


def test_tables(tmp_path):
    model = tfbridge.load(mutable_table().save(tmp_path / "m"))
    answer(model, "put", words=["b"])
    model.save(tmp_path / "tuned")
    assert answer(tfbridge.load(tmp_path / "tuned"), words=["a", "b"]) == [1, 7]


@pytest.mark.parametrize("suffix", [".meta", ".pb"])
def test_other_formats(tmp_path, suffix):
    g = linear_model()
    g.write_checkpoint(tmp_path / "m")
    model = tfbridge.load(
        write_message(tmp_path / f"m{suffix}", g.proto if suffix == ".pb" else g.meta_graph)
    )
    model.variables.update({"w": np.eye(2), "b": [1, 2]})
    model.save(tmp_path / "tuned")
    (y,) = tfbridge.load(tmp_path / "tuned").signatures["serving_default"](X).values()
    assert y.tolist() == [[2, 3]]
    assert {each.name for each in (tmp_path / "tuned").iterdir()} == {"saved_model.pb", "variables"}


def test_values_that_loading_would_lose_are_refused(tmp_path):
    g = linear_model()
    g.initializer(g.op("AssignVariableOp", "b:0", g.constant([5.0, 5.0])))
    g.op("VarHandleOp", name="extra", dtype=np.float32, shape=(), shared_name="extra")
    model = tfbridge.load(g.save(tmp_path / "m"))
    model.save(tmp_path / "same")
    model.variables["b"] = [0, 0]
    with pytest.raises(tfbridge.Unsupported, match="init op sets b"):
        model.save(tmp_path / "tuned")
    model.variables["extra"] = 1
    with pytest.raises(tfbridge.Unsupported, match="saver leaves out extra"):
        model.save(tmp_path / "tuned")
    assert not (tmp_path / "tuned").exists()


def test_a_hub_module_of_tensorflow_1(tmp_path):
    """It has no saver, a partitioned variable, and no tags on its inference graph."""
    g = Graph()
    handle = g.op("VarHandleOp", name="e/part_1", dtype=np.float32, shape=(2,))
    part = {"full_name": "e", "full_shape": [3], "var_offset": [1], "var_shape": [2]}
    variable = protos.VariableDef(variable_name=handle, save_slice_info_def=part)
    for name in ("variables", "trainable_variables"):
        g.meta_graph.collection_def[name].bytes_list.value.append(variable.SerializeToString())
    g.signature({}, {"y": read(g, handle)}, "default")
    g.checkpoint["e"] = np.float32([1, 2, 3])
    del g.meta_graph.meta_info_def.tags[:]
    training = linear_model().meta_graph
    training.meta_info_def.tags[:] = ["train"]
    both = protos.SavedModel(meta_graphs=[training, g.meta_graph])
    write_message(g.save(tmp_path / "m") / "saved_model.pb", both)
    model = tfbridge.load(tmp_path / "m")
    assert (answer(model, "default"), model.variables.trainable) == ([2, 3], ("e/part_1",))
    model.variables["e/part_1"] += 1
    model.save(tmp_path / "tuned")
    assert answer(tfbridge.load(tmp_path / "tuned"), "default") == [3, 4]
