"""Whatever is done to a model's files, the only failure is `tfbridge.Error`."""

import contextlib
import os
import random

import numpy as np
import pytest
from support.damage import mutate
from support.graph_defs import linear_model, write_message

from tfbridge import Error, ir
from tfbridge.formats import protos
from tfbridge.formats.checkpoint import Checkpoint
from tfbridge.formats.checkpoint.table import read_table, write_table
from tfbridge.formats.exporting import export_graph_def
from tfbridge.formats.importing import import_graph_def
from tfbridge.formats.saved_model import import_signatures
from tfbridge.formats.stored_model import open_model

ROUNDS = int(os.environ.get("TFBRIDGE_FUZZ_ROUNDS", "100"))


def busy_model():
    g = linear_model()
    f = g.function("f", a=np.float32)
    parts = f.op("Split", f.constant(0), "a", num_split=2)
    f.returns(f.op("AddN", parts), after=[f.op("NoOp")])
    called = g.op(
        "If", g.constant(True), [g.op("f", "y:0")], Tout=[np.float32], then_branch=f, else_branch=f
    )
    merged, _ = g.op("Merge", [g.op("Enter", called, frame_name="loop"), "next:0"])
    done, more = g.op("Switch", merged, g.op("LoopCond", g.constant(False)))
    g.op("NextIteration", more, name="next")
    g.signature(
        {"x": "x:0"},
        {"z": g.op("Exit", done), "r": g.variable("r", np.int8([1]), ref=True)},
        "loop",
    )
    g.initializer(g.asset("a.txt", b""))
    g.checkpoint["words"] = np.array([b"a", b"bc"], object)
    return g


def use(folder):
    model = open_model(folder)
    actions = [
        lambda: [(each.read(), each.release()) for each in model.variables.values()],
        lambda: model.write_checkpoint(folder / "copy", {}, {}),
        lambda: ir.verify(import_signatures(model)),
        lambda: ir.verify(model.import_graph(list(model.assets), ["Exit:0"], model.initializers)),
        lambda: (
            ir.verify(module := import_graph_def(model.session.graph))
            or (str(module), export_graph_def(module))
        ),
    ]
    worked = 0
    for action in actions:
        with contextlib.suppress(Error):
            action()
            worked += 1
    return worked == len(actions)


@pytest.fixture
def folder(tmp_path):
    assert use(busy_model().save(tmp_path))
    return tmp_path


def test_changed_fields(folder):
    original = busy_model().meta_graph
    outcomes = set()
    for seed in range(ROUNDS):
        rng, saved = random.Random(seed), protos.SavedModel(meta_graphs=[original])
        for _ in range(rng.randint(1, 3)):
            mutate(saved, rng)
        write_message(folder / "saved_model.pb", saved)
        outcomes.add(use(folder))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt"])
def test_changed_bytes(tmp_path, name):
    path = busy_model().save(tmp_path, name) / name
    original, refused = path.read_bytes(), 0
    for seed in range(ROUNDS // 5):
        rng, data = random.Random(seed), bytearray(original)
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data if seed % 4 else data[: rng.randrange(len(data))])
        refused += not use(tmp_path)
    assert refused


def test_changed_checkpoint_entries(folder):
    index = folder / "variables" / "variables.index"
    original, refused = read_table(index.read_bytes()), 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        key = rng.choice(sorted(original))
        entry = protos.parse_binary(
            "BundleEntryProto" if key else "BundleHeaderProto", original[key], "test"
        )
        if key and seed % 5 == 0:
            entry.slices.add(extent=[{"start": 0, "length": 1}])
        mutate(entry, rng)
        index.write_bytes(write_table(original | {key: entry.SerializeToString()}))
        try:
            checkpoint = Checkpoint(index.with_suffix(""))
            for name in checkpoint:
                checkpoint.read(name)
                checkpoint.release(name)
        except Error:
            refused += 1
    assert refused
