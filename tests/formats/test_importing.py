import numpy as np
import pytest
from support.flow import only
from support.graph_defs import Graph

from tfbridge import Error, ir
from tfbridge.dialects import func, tf, tf_executor
from tfbridge.formats import protos
from tfbridge.formats.importing import Session
from tfbridge.ir.diagnostics import DIAGNOSTIC_HANDLER


def imported(g, feeds, fetches, targets=(), **options):
    session = Session(g.proto, g.meta_graph.meta_info_def.stripped_op_list.op)
    module = session.import_graph(feeds, fetches, targets, **options)
    ir.verify(module)
    return module


def tf_ops(module):
    return [op.name.removeprefix("tf.") for op in module.walk() if op.spec.dialect == "tf"]


@pytest.fixture
def g():
    return Graph()


def test_only_what_is_reached_is_imported(g):
    x = g.placeholder("x", shape=(None, 2))
    middle = g.op("Neg", x)
    g.op("NoSuchOp", x)
    y = g.op("Abs", middle)
    assert tf_ops(imported(g, [], [y])) == ["Placeholder", "Neg", "Abs"]
    assert tf_ops(imported(g, [middle], [y])) == ["Abs"]
    assert (
        str(only(imported(g, ["x"], [y]), "func.func").body.arguments[0].type) == "tensor<?x2xf32>"
    )


def test_a_tensor_may_be_fed_and_fetched_twice(g):
    x = g.placeholder("x")
    module = imported(g, [x], [x, "x"])
    assert (
        list(only(module, tf_executor.FETCH).operands)
        == only(module, "func.func").body.arguments * 2
    )
    with pytest.raises(Error, match="'x:0' is fed 2 times"):
        imported(g, [x, "x"], [])
    with pytest.raises(Error, match="no tensor 'x:1'"):
        imported(g, [x], ["x:1"])


def test_feeding_one_output_leaves_the_others(g):
    first, second = g.op("Unpack", g.placeholder("x"), num=2)
    module = imported(g, ["x", first], [g.op("Sub", first, second)])
    left, right = only(module, "tf.Sub").operands
    assert (left.op, right.index) == (None, 1)


def test_a_control_edge_runs_a_fed_node_unless_it_is_a_placeholder(g):
    x = g.placeholder("x")
    checked = g.op("CheckNumerics", x, message="")
    target = g.op("NoOp", after=[x, checked])
    module = imported(g, [x, checked], [], [target])
    assert tf_ops(module) == ["CheckNumerics", "NoOp"]
    assert only(module, tf_executor.FETCH).operand_types == [tf_executor.control]


def test_attributes_are_completed_and_trimmed(g):
    x = g.placeholder("x")
    y = g.op(
        "MatMul",
        x,
        x,
        name="layer/y",
        device="/gpu:1",
        _output_shapes=(tf.ShapeAttr((1, 1)),),
        _tpu_replicate="c",
    )
    op = only(imported(g, [x], [y]), "tf.MatMul")
    assert op.attributes["transpose_a"] is False
    assert (op.attributes["device"], op.attributes["_tpu_replicate"]) == ("/device:GPU:1", "c")
    assert not {"T", "_output_shapes"} & set(op.attributes)
    assert (str(op.result.type), op.location.node_name) == ("tensor<*xf32>", "layer/y")


def test_resources_are_named_after_their_nodes(g):
    handle = g.op("VarHandleOp", name="v", dtype=np.float32, shape=(2,))
    ref = g.op("VariableV2", name="r", dtype=np.int32, shape=())
    table = g.op("HashTableV2", name="t", key_dtype=np.int64, value_dtype=np.int64)
    module = imported(g, [], [handle, ref, table])
    named = {
        op.attributes["shared_name"]: str(op.result.type)
        for op in module.walk("tf.VarHandleOp", "tf.VariableV2", "tf.HashTableV2")
    }
    assert named == {
        "v": "tensor<!tf_type.resource<tensor<2xf32>>>",
        "r": "tensor<!tf_type.int32ref>",
        "t": "tensor<*x!tf_type.resource>",
    }


def test_a_loop_has_a_source_and_a_sink(g):
    entered = g.op("Enter", g.constant(0), frame_name="f")
    merged, _ = g.op("Merge", [entered, "next:0"])
    done, more = g.op("Switch", merged, g.op("LoopCond", g.op("Less", merged, merged)))
    g.op("NextIteration", more, name="next")
    module = imported(g, [], [g.op("Exit", done)])
    source = only(module, tf_executor.SOURCE)
    assert only(module, tf_executor.MERGE).operands[1] is source.results[0]
    assert tf_executor.sink_of(source).operands[1] is only(module, tf_executor.SWITCH).results[1]


def test_a_frozen_ref_switch_carries_plain_tensors(g):
    _, taken = g.op("RefSwitch", g.constant(1.0), g.constant(True))
    assert only(imported(g, [], [taken]), tf_executor.SWITCH).results[1].type.element is ir.f32


def test_functions_come_only_if_called(g):
    for name in ("used", "unused"):
        f = g.function(name, a=np.float32)
        _, indices = f.op("Unique", "a", out_idx=np.int64)
        f.op("Neg", "a")
        f.returns(indices)
    module = imported(g, [], [g.op("used", g.constant([1.0]))])
    assert [(ir.symbol_name(f), ir.is_public(f)) for f in func.functions(module)] == [
        ("main", True),
        ("used", False),
    ]
    assert tf_ops(module) == ["Const", "LegacyCall", "Unique"]
    assert func.function_type(func.functions(module)[1]).results[0].element is ir.i64


def test_stateful_nodes_run_in_a_function_without_control_outputs(g):
    f = g.function("f", ok=np.bool_)
    f.op("Assert", "ok", ["ok"])
    f.returns("ok")
    module = imported(g, [], [g.op("f", g.constant(True))])
    assert only(module, "tf.Assert").parent_op.results[-1].users[0].name == tf_executor.FETCH


def test_stateless_control_flow_is_marked(g):
    f = g.function("f", a=np.float32).returns("a")
    y = g.op(
        "StatelessIf",
        g.constant(True),
        [g.constant(1.0)],
        Tout=[np.float32],
        then_branch=f,
        else_branch=f,
    )
    assert only(imported(g, [], [y]), "tf.If").attributes == {
        "is_stateless": True,
        "then_branch": ir.SymbolRef("f"),
        "else_branch": ir.SymbolRef("f"),
    }


def test_a_generic_function_has_an_instance_for_each_type(g):
    text = """signature { name: 'negate' attr { name: 'T' type: 'type' }
                input_arg { name: 'a' type_attr: 'T' } output_arg { name: 'b' type_attr: 'T' } }
              node_def { name: 'n' op: 'Neg' input: 'a' attr { key: 'T' value { placeholder: 'T' } } }
              ret { key: 'b' value: 'n:y:0' }"""
    g.proto.library.function.append(protos.parse_text("FunctionDef", text, "test"))
    module = imported(g, [], [g.op("negate", g.constant(value)) for value in (1, 2, 3.0)])
    assert [op.result.type.element for op in module.walk("tf.Neg")] == [ir.i32, ir.f32]


def test_all_unknown_ops_are_named_at_once(g):
    f = g.function("f", a=np.float32)
    f.returns("a", after=[f.op("Inner", "a")])
    with pytest.raises(Error, match=r"Inner \(node 'Inner'\), Outer \(node 'Outer'\)"):
        imported(g, [], [g.op("Outer", g.op("f", g.constant(1.0)))])


def test_a_custom_op_gets_its_signature_from_the_file_or_the_caller(g):
    y = g.op("Mine", g.constant(1.0))
    module = imported(g, [], [y], custom_op=lambda op, _: [ir.i8] if op == "Mine" else None)
    assert only(module, "tf.Mine").result.type.element is ir.i8
    g.meta_graph.meta_info_def.stripped_op_list.op.add(
        name="Mine",
        input_arg=[{"name": "x", "type": "DT_FLOAT"}],
        output_arg=[{"name": "y", "type": "DT_BOOL"}],
        attr=[{"name": "level", "type": "int", "default_value": {"i": 4}}],
    )
    op = only(imported(g, [], [y]), "tf.Mine")
    assert (op.result.type.element, op.attributes) == (ir.i1, {"level": 4})


def test_attributes_newer_than_ours(g):
    x = g.constant(1.0)
    plain, novel = g.op("Neg", x, mode=0), g.op("Neg", x, mode=1)
    warnings = []
    with DIAGNOSTIC_HANDLER.provided(warnings.append):
        assert only(imported(g, [], [novel]), "tf.Neg").attributes == {}
        assert "no attribute 'mode'" in warnings.pop().message
        declared = {"name": "mode", "type": "int", "default_value": {"i": 0}}
        g.meta_graph.meta_info_def.stripped_op_list.op.add(name="Neg", attr=[declared])
        assert only(imported(g, [], [plain]), "tf.Neg").attributes == {}
    assert not warnings
    with pytest.raises(Error, match="'mode', an attribute that is newer"):
        imported(g, [], [novel])


def test_an_empty_shape_meant_any_shape_in_early_releases(g):
    x = g.placeholder("x", shape=())
    assert Session(g.proto).tensor_type(x).shape == ()
    g.proto.versions.producer = 21
    assert Session(g.proto).tensor_type(x).shape is None


def test_a_chain_deeper_than_the_stack(g):
    y = g.placeholder("x")
    for _ in range(3000):
        y = g.op("Neg", y)
    assert len(tf_ops(imported(g, ["x"], [y]))) == 3000


FLOAT = "attr { key: 'T' value { type: DT_FLOAT } }"


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (
            f"name: 'y' op: 'Neg' input: 'inptu' {FLOAT}",
            "which 'y' takes as an input; did you mean 'input'",
        ),
        (
            f"name: 'y' op: 'Neg' input: 'input:1' {FLOAT}",
            "no tensor 'input:1'; that node has 1 output",
        ),
        (f"name: 'y' op: 'Neg' input: 'y' {FLOAT}", "cycle"),
        (f"name: 'y' op: 'Neg' {FLOAT}", "takes 1 input, but has 0"),
        (f"name: 'y' op: 'Neg' input: 'input' device: 'what' {FLOAT}", "not a device name"),
        ("name: 'y' op: 'Neg' input: 'input'", "lacks the attribute 'T'"),
        ("name: 'y' op: 'Neg' input: 'input' attr { key: 'T' value { i: 1 } }", "of the kind type"),
        (
            "name: 'y' op: 'Neg' input: 'input' attr { key: 'T' value { type: DT_INT8 } }",
            "holds f32",
        ),
        (
            f"name: 'y' op: 'Unpack' input: 'input' {FLOAT} attr {{ key: 'num' value {{ i: 9999999999 }} }}",
            "'num' must be",
        ),
        ("name: 'input' op: 'NoOp'", "two nodes named 'input'"),
    ],
)
def test_malformed_graphs(g, node, words):
    g.placeholder("input")
    g.proto.node.append(protos.parse_text("NodeDef", node, "test"))
    with pytest.raises(Error, match=words):
        imported(g, [], ["y"])
