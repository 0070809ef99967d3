import numpy as np
import pytest
from support.graph_defs import Graph, linear_model
from support.saved_state import add_saver, answer, mutable_table, read, scaling

import tfbridge
from tfbridge import cli
from tfbridge.formats.checkpoint import Checkpoint


def halving_saver():
    """The checkpoint holds half of `v`, which is 8, beside a plain variable."""
    g = Graph()
    plain = g.op("VarHandleOp", name="plain", dtype=np.float32, shape=())
    v, two = g.op("VarHandleOp", name="v", dtype=np.float32, shape=()), g.constant(2.0)

    def restore(half, value):
        doubled = g.op("Mul", half, two)
        return [g.op("AssignVariableOp", v, doubled), g.op("AssignVariableOp", plain, value)]

    entries = {"v": np.float32(4), "plain": np.float32(100)}
    add_saver(g, entries, restore, [g.op("RealDiv", read(g, v), two), read(g, plain)])
    g.signature({}, {"y": g.op("AddV2", read(g, v), read(g, plain))})
    return g


def test_a_saver_that_transforms_is_run_both_ways(load, tmp_path):
    model = load(halving_saver())
    assert dict(model.variables) == {"plain": 100, "v": 8}
    model.variables.update({"v": 20, "plain": 200})
    model.variables.save(tmp_path / "state")
    written = Checkpoint(tmp_path / "state")
    assert {key: written.read(key) for key in written} == {"plain": 200, "v": 10}
    model = load(halving_saver(), host_fallback=False)
    assert answer(model) == 108
    model.variables.restore(tmp_path / "state")
    assert answer(model) == 220


@pytest.mark.parametrize("output", ["exported", "frozen.pb"])
def test_exports_hold_what_the_saver_computes(tmp_path, output):
    folder = halving_saver().save(tmp_path / "model")
    assert cli.main(["export", str(folder), "-o", str(tmp_path / output)]) == 0
    model = tfbridge.load(tmp_path / output)
    assert (answer(model) if model.signatures else model.prune(fetches="y")()[0]) == 108


@pytest.mark.parametrize("change", ["round through float16", "add afterwards"])
def test_what_only_looks_like_a_copy(load, change):
    g = Graph()
    v = g.op("VarHandleOp", name="v", dtype=np.float32, shape=())

    def restore(value):
        if change == "add afterwards":
            first = g.op("AssignVariableOp", v, value)
            return [g.op("AssignAddVariableOp", v, g.constant(-1.0), after=[first])]
        narrow = g.op("Cast", value, DstT=np.float16)
        return [g.op("AssignVariableOp", v, g.op("Cast", narrow, DstT=np.float32))]

    add_saver(g, {"v": np.float32(2049)}, restore)
    assert load(g).variables["v"] == 2048


def test_a_name_in_the_checkpoint_restores_nothing_by_itself(load, tmp_path):
    g = Graph()
    g.op("VarHandleOp", name="v", dtype=np.float32, shape=())
    add_saver(g, {"v": np.float32(4)}, lambda value: [])
    model = load(g)
    assert "v" not in model.variables
    model.variables["v"] = 9
    model.variables.save(tmp_path / "state")
    assert Checkpoint(tmp_path / "state").read("v") == 4
    (model := load(g)).variables.restore(tmp_path / "state")
    assert model.variables["v"] == 9


@pytest.mark.parametrize(("in_function", "is_saved"), [(False, True), (True, True), (False, False)])
def test_mutable_tables_are_saved_and_restored(load, tmp_path, in_function, is_saved):
    g, first = mutable_table(in_function=in_function, is_saved=is_saved), 1 if is_saved else -1
    model = load(g)
    answer(model, "put", words=["new"])
    model.variables.save(tmp_path / "state")
    answer(model, "put", words=["later"])
    for each in (model, load(g)):
        each.variables.restore(tmp_path / "state")
        assert answer(each, words=["a", "new", "later"]) == [first, 7, -1]


def test_an_export_keeps_a_table_that_a_function_makes(tmp_path):
    folder = mutable_table(in_function=True).save(tmp_path / "model")
    assert cli.main(["export", str(folder), "-o", str(tmp_path / "out")]) == 0
    assert answer(tfbridge.load(tmp_path / "out"), words=["a", "b"]) == [1, -1]


def test_a_save_op_that_its_function_does_not_list_is_run(load, tmp_path):
    g = halving_saver()
    saver, v = g.meta_graph.saver_def, "v:0"
    f = g.function("save", path=np.dtype(object), v=g.elements[v])
    value = read(f, "v")
    f.op(
        "SaveV2", "path", f.constant(["v"]), f.constant([""]), [f.op("Mul", value, f.constant(0.5))]
    )
    operands = [saver.filename_tensor_name, v]
    saver.save_tensor_name = g.op(
        "StatefulPartitionedCall", operands, f=f.returns(after=[value]), Tout=[]
    )
    model = load(g)
    model.variables["v"] = 20
    model.variables.save(tmp_path / "state")
    assert Checkpoint(tmp_path / "state").read("v") == 10


def test_a_restore_that_fails_changes_nothing(load, tmp_path):
    g = mutable_table()
    model = load(g)
    answer(model, "put", words=["new"])
    g.checkpoint["values"] = np.int64([1, 2])
    g.write_checkpoint(tmp_path / "bad")
    with pytest.raises(tfbridge.InvalidInput, match="the table 't'"):
        model.variables.restore(tmp_path / "bad")
    assert answer(model, words=["a", "new"]) == [1, 7]


def test_a_resource_that_cannot_be_restored_spoils_nothing_else(load, tmp_path):
    g = linear_model()
    other = g.op("SomeCustomResource", shared_name="custom")
    add_saver(g, {"blob": np.float32(0)}, lambda blob: [g.op("SomeCustomRestore", other, blob)])
    g.meta_graph.saver_def.filename_tensor_name = ""
    model = load(g)
    model.variables.save(tmp_path / "state")
    model.variables.restore(tmp_path / "state")
    assert answer(model, x=[[1, 0]]) == [[11, 22]]


def test_the_saver_is_never_taken_for_the_model(tmp_path, capsys):
    g = Graph()
    v = g.op("VarHandleOp", name="v", dtype=np.float32, shape=())
    add_saver(g, {"v": np.float32(4)}, lambda x: [g.op("AssignVariableOp", v, x)], [read(g, v)])
    assert cli.main(["export", str(g.save(tmp_path / "m")), "-o", str(tmp_path / "out")])
    assert "no signatures" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_checkpoint_that_names_no_containers_restores(load, tmp_path):
    g = scaling(2)
    g.op("VarHandleOp", dtype=np.float32, shape=(), shared_name="w", container="a")
    model = load(g)
    g.checkpoint["w"] = np.float32(5)
    g.write_checkpoint(tmp_path / "old")
    model.variables.restore(tmp_path / "old")
    assert model.variables["a::w"] == 5
