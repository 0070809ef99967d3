import subprocess
import sys

import numpy as np
import pytest
from support.graph_defs import Graph
from support.saved_state import TEXT, add_vocabulary, answer, read, scaling

import tfbridge
from tfbridge import cli
from tfbridge.formats import protos


def tripled_at_start():
    """`v` is 42 in the checkpoint, and the init op multiplies it by 3."""
    g = Graph()
    v = g.variable("v", np.float32(42))
    g.initializer(g.op("AssignVariableOp", v, g.op("Mul", read(g, v), g.constant(3.0))))
    g.signature({}, {"y": read(g, v)})
    return g


@pytest.mark.parametrize("host_fallback", [True, False])
def test_the_init_op_runs_once_and_first(load, host_fallback):
    model = load(tripled_at_start(), host_fallback=host_fallback)
    assert model.variables["v"] == 126
    assert model.signatures["serving_default"].as_jax()[1] == {"v": 126}
    assert [answer(model), answer(model)] == [126, 126]


def test_the_init_op_never_undoes_a_write(load):
    g = Graph()
    v = g.variable("v", np.float32(42))
    fill = add_vocabulary(g, g.asset("words.txt", b"a\nb\n"))
    g.initializer(fill, g.op("AssignVariableOp", v, g.constant(3.0)))
    model = load(g)
    model.variables["v"] = 5
    assert answer(model, "lookup", words=["b"]) == [1]
    assert model.variables["v"] == 5


@pytest.mark.parametrize("output", ["exported", "frozen.pb"])
def test_exports_run_the_init_op_once(tmp_path, output):
    folder = tripled_at_start().save(tmp_path / "model")
    assert cli.main(["export", str(folder), "-o", str(tmp_path / output)]) == 0
    model = tfbridge.load(tmp_path / output)
    assert (answer(model) if model.signatures else model.prune(fetches="y")()[0]) == 126


def test_with_no_init_op_tables_and_local_variables_are_initialized(load):
    g = Graph()
    local = g.op("VarHandleOp", name="local", dtype=np.float32, shape=())
    definition = protos.VariableDef(
        initializer_name=g.op("AssignVariableOp", local, g.constant(2.0))
    )
    collections = g.meta_graph.collection_def
    collections["local_variables"].bytes_list.value.append(definition.SerializeToString())
    fill = add_vocabulary(g, g.asset("words.txt", b"a\nb\n"))
    collections["table_initializer"].node_list.value.append(fill)
    model = load(g)
    assert (model.variables["local"], answer(model, "lookup", words=["b"])) == (2, [1])


def test_a_failed_init_op_stops_only_what_needs_it(load):
    g = Graph()
    v, other = g.variable("v", np.float32(42)), g.variable("other", np.float32(1))
    g.signature({}, {"y": read(g, v)})
    g.signature({}, {"y": read(g, other)}, "other")
    g.initializer(g.op("SomeCustomOp", v))
    for _ in range(2):  # The second time, with whatever the cache holds.
        model = load(g)
        assert answer(model, "other") == 1
        for use in (model.signatures["serving_default"], lambda m=model: m.variables["v"]):
            with pytest.raises(tfbridge.Error, match=r"(?s)SomeCustomOp.*init op"):
                use()
        model.variables["v"] = 5
        assert answer(model) == 5


def test_an_init_op_that_only_asserts_stops_everything(load):
    g = scaling(2)
    g.initializer(g.op("Assert", g.constant(False), [g.constant("not ready")]))
    with pytest.raises(tfbridge.Error, match="not ready"):
        answer(load(g))


@pytest.mark.parametrize("default", ["first.txt", "absent.txt"])
def test_the_caller_may_feed_the_initializers_of_a_bare_graph(tmp_path, default):
    g = Graph()
    path = g.op("PlaceholderWithDefault", g.constant(default), name="file", shape=())
    g.op("NoOp", name="init_all_tables", after=[add_vocabulary(g, path)])
    (tmp_path / "first.txt").write_text("a\nb\n")
    (tmp_path / "second.txt").write_text("b\na\n")
    model = tfbridge.load(g.write(tmp_path / "graph.pb"))
    model.prune(feeds=[path], targets=["init_all_tables"])(np.array(b"second.txt", TEXT))
    assert model.prune("words:0", "LookupTableFindV2:0")(["b"]) == [0]


def modules_after_loading(folder):
    code = "import sys, tfbridge; tfbridge.load(sys.argv[1]); print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", code, folder], text=True).split()


def test_filling_a_table_needs_no_jax(tmp_path):
    g = Graph()
    g.initializer(add_vocabulary(g, g.asset("words.txt", b"a\n")))
    assert "jax" not in modules_after_loading(g.save(tmp_path))


def test_an_idle_init_op_loads_no_compiler(tmp_path):
    g = scaling(2)
    f = g.function("idle")
    g.initializer(g.op("PartitionedCall", [], f=f.returns(f.constant(1)), Tout=[np.int32]))
    assert {"jax", "tfbridge.compiler.running"}.isdisjoint(modules_after_loading(g.save(tmp_path)))
