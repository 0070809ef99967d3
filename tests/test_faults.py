"""A kill, a full disk or Ctrl-C leaves no partial output, and harms no earlier one."""

import errno
import gc
import itertools
import os
import shutil
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support.graph_defs import linear_model
from support.processes import capped, finish, start

import tfbridge
from tfbridge import cli, files
from tfbridge.formats.checkpoint import Checkpoint, record_of, write_checkpoint

KILLED_AT_RENAME = "import os; os.replace = lambda *_: os.kill(os.getpid(), 9)"
DISK_IS_FULL = "import sys; sys.dont_write_bytecode = True\n" + capped(FSIZE=64)
COMPILE = ["compile", "--shape", "x=1,2", "--weights", "safetensors"]


@pytest.fixture
def model(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([[1, 1]]))
    return linear_model().save(tmp_path / "model")


def run(model, *flags, prelude=""):
    return start("run", model, "--input", f"x={model.parent / 'x.npy'}", *flags, prelude=prelude)


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


@pytest.fixture
def earlier(tmp_path):
    (folder := tmp_path / "out").mkdir()
    for name in ("m.mlir", "m.safetensors"):
        (folder / name).write_text("earlier")
    return folder


def test_a_full_disk_leaves_things_as_they_were(model, earlier, private_cache):
    before = contents(earlier)
    status, _, err = finish(start(*COMPILE, model, "-o", earlier / "m.mlir", prelude=DISK_IS_FULL))
    assert (status, contents(earlier)) == (1, before)
    assert "cannot write" in err
    assert not list(private_cache.glob(".*"))


def test_a_kill_leaves_the_earlier_output(model, earlier, monkeypatch):
    monkeypatch.setenv("TFBRIDGE_CACHE_MB", "0")
    before, process = contents(earlier), start(*COMPILE, model, "-o", earlier / "m.mlir", prelude=KILLED_AT_RENAME)  # fmt: skip
    assert (finish(process)[0], contents(earlier, "[!.]*")) == (-9, before)


KILLED_AT_SECOND_RENAME = """
import os
def last_rename(*paths, replace=os.replace):
    replace(*paths)
    os.replace = lambda *_: os.kill(os.getpid(), 9)
os.replace = last_rename
"""


def test_a_kill_between_renames_loses_nothing(model, earlier, monkeypatch):
    monkeypatch.setenv("TFBRIDGE_CACHE_MB", "0")
    arguments = [*COMPILE, str(model), "-o", str(earlier / "m.mlir")]
    assert finish(start(*arguments, prelude=KILLED_AT_SECOND_RENAME))[0] == -9
    assert pair_in(earlier) == (None, "earlier")
    assert list(contents(earlier, ".m.mlir.*.earlier").values()) == [b"earlier"]
    assert cli.main(arguments) == 0
    assert b"earlier" not in contents(earlier, "[!.]*").values()


def write_pair(folder):
    files.write_together({folder / "m.mlir": b"new", folder / "m.safetensors": b"new"})


def pair_in(folder):
    paths = folder / "m.mlir", folder / "m.safetensors"
    return tuple(path.read_text() if path.exists() else None for path in paths)


def not_permitted(*_):
    raise PermissionError(errno.EPERM, "not permitted")


@pytest.mark.parametrize("missing", [[], ["m.safetensors"], ["m.mlir", "m.safetensors"]])
def test_no_program_ever_lies_beside_other_weights(earlier, monkeypatch, missing):
    for name in missing:
        (earlier / name).unlink()
    seen, replace = [], os.replace

    def replace_and_look(*paths):
        replace(*paths)
        seen.append(pair_in(earlier))
        assert list(contents(earlier).values()).count(b"earlier") == 2 - len(missing)

    monkeypatch.setattr(os, "replace", replace_and_look)
    write_pair(earlier)
    assert {program for program, _ in seen[:-1]} == {None}
    assert contents(earlier) == {"m.mlir": b"new", "m.safetensors": b"new"}


def test_a_link_of_the_users_own_is_followed(earlier, tmp_path):
    elsewhere = (earlier / "m.safetensors").rename(tmp_path / "elsewhere")
    (earlier / "m.safetensors").symlink_to(elsewhere)
    write_pair(earlier)
    assert (pair_in(earlier), elsewhere.read_text()) == (("new", "new"), "new")


@pytest.mark.parametrize("failing", range(4))
def test_a_failed_rename_undoes_the_others(earlier, monkeypatch, failing):
    before, replace, numbers = contents(earlier), os.replace, itertools.count()
    monkeypatch.setattr(
        os, "replace", lambda *p: (not_permitted if next(numbers) == failing else replace)(*p)
    )
    with pytest.raises(tfbridge.Error, match="cannot write"):
        write_pair(earlier)
    assert contents(earlier) == before


def test_processes_share_a_cache_that_one_was_killed_writing(model, private_cache):
    assert finish(run(model, prelude=KILLED_AT_RENAME))[0] == -9
    assert not list(private_cache.glob("*.entry"))
    outcomes = [finish(process) for process in [run(model), run(model)]]
    outcomes.append(finish(run(model, prelude="import sys; sys.modules['tfbridge.compiler.pipelines'] = None")))  # fmt: skip
    for status, out, err in outcomes:
        assert status == 0 and "14" in out and "26" in out, err


@pytest.mark.parametrize("has_links", [True, False])
def test_a_checkpoint_is_whole_after_every_rename(tmp_path, monkeypatch, has_links):
    (folder := tmp_path / "live").mkdir()
    write_checkpoint(folder / "c", [("v", record_of(np.int32([1])))])
    names, replace, numbers, seen = sorted(contents(folder)), os.replace, itertools.count(), []

    def replace_and_look(*paths):
        replace(*paths)
        copy = shutil.copytree(folder, tmp_path / str(next(numbers)))
        seen.append(Checkpoint(copy / "c").read("v").tolist())

    monkeypatch.setattr(os, "replace", replace_and_look)
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", not_permitted)
    write_checkpoint(folder / "c", [("v", record_of(np.int32([2, 3])))])
    assert seen == [[1], [2, 3], [2, 3], [2, 3]]
    assert sorted(contents(folder)) == names


def test_a_folder_is_replaced_whole_or_not_at_all(earlier, monkeypatch):
    def write():
        with files.replacing_folder(earlier, ["m.mlir"]) as draft:
            (draft / "new").write_text("new")

    def disk_is_full(_):
        raise OSError(errno.ENOSPC, "no room")

    before = contents(earlier)
    with monkeypatch.context() as patch, pytest.raises(tfbridge.Error, match="no room"):
        patch.setattr(os, "fsync", disk_is_full)
        write()
    assert contents(earlier) == before
    write()
    assert contents(earlier) == {"new": b"new"}
    assert list(earlier.parent.iterdir()) == [earlier]


# Stands for XLA's compiler: native code that lets other threads run, and never heeds a signal.
STUCK_COMPILING = """
import hashlib, sys
from tfbridge import cli, files
from tfbridge.runtime import xla
def stuck(*_):
    with files.replacing(sys.argv[-1]) as draft:
        draft.touch()
        print("compiling", flush=True)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
xla.compile_module = stuck
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_compilation(model, earlier, number):
    before, process = contents(earlier), run(model, "--tier", "compiled", "-o", earlier / "y.npz", prelude=STUCK_COMPILING)  # fmt: skip
    assert process.stdout.readline() == "compiling\n"
    process.send_signal(number)
    assert finish(process) == (128 + number, "", "")
    assert contents(earlier) == before


@pytest.mark.parametrize("wanted", ["0", "1"])
def test_an_internal_error_has_a_traceback_only_if_asked(monkeypatch, wanted):
    monkeypatch.setenv("TFBRIDGE_TRACEBACK", wanted)
    status, _, err = finish(start(prelude="from tfbridge import cli; cli.main = lambda: 1 / 0"))
    assert status != 0 and "ZeroDivisionError" in err
    assert ("Traceback" in err) == (wanted == "1") != ("please report" in err)


def test_calls_leave_nothing_behind(model):
    serve, x = tfbridge.load(model).signatures["serving_default"], np.float32([[1, 1]])

    def held_after(calls):
        for _ in range(calls):
            serve(x=x)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    serve(x=x)
    tracemalloc.start()
    try:
        before = held_after(200)
        assert held_after(3000) - before < 8 * 3000  # Less than a pointer for each call.
    finally:
        tracemalloc.stop()
