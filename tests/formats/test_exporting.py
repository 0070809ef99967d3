import numpy as np
import pytest
from support.graph_defs import Graph
from support.mlir import parse

from tfbridge import Error, ir
from tfbridge.formats import protos
from tfbridge.formats.exporting import export_graph_def
from tfbridge.formats.importing import Entry, Feed, ImportOptions, import_graph_def


def nodes_of(graph):
    return {node.name: (node.op, list(node.input)) for node in graph.node}


def module_with(body, attributes=""):
    return parse(f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {attributes} {{
      %g = tf_executor.graph {{
        {body}
        tf_executor.fetch %x : tensor<2xf32>
      }}
      return %g : tensor<2xf32>
    }}""")


NEGATE = 'tf_executor.island wraps "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>'


def test_a_graph_survives_import_and_export():
    g = Graph()
    f = g.function("halves", a=np.float32)
    parts = f.op("Split", f.constant(0), "a", num_split=2, name="split")
    f.returns(parts[1], after=[f.op("NoOp", name="wait")])
    ref = g.variable("v", np.float32([1, 2]), ref=True)
    merged, _ = g.op("RefMerge", [g.op("RefEnter", ref, frame_name="f"), "next:0"])
    _, more = g.op("RefSwitch", merged, g.op("LoopCond", g.constant(True, after=[merged])))
    g.op("RefNextIteration", more, name="next")
    g.op(
        "StatelessIf",
        g.constant(False),
        [g.op("halves", ref)],
        Tout=[np.float32],
        then_branch=f,
        else_branch=f,
    )
    module = import_graph_def(g.proto, options=ImportOptions(record_original_names=True))
    back = export_graph_def(module, original_names=True)

    def plain(graph):
        return {
            name: (op, [t.removesuffix(":0") for t in inputs])
            for name, (op, inputs) in nodes_of(graph).items()
        }

    assert plain(back) == plain(g.proto)
    attributes = {node.name: node.attr for node in back.node}
    assert all(
        attributes[n.name][key] == value
        for n in g.proto.node
        for key, value in n.attr.items()
        if key != "value"
    )
    (function,) = back.library.function
    assert (list(function.ret.values()), dict(function.control_ret)) == (
        ["split:output:1"],
        {"wait": "wait"},
    )


def test_names_come_from_locations_and_never_clash():
    body = f'%a:2 = {NEGATE} loc("in") %b:2 = {NEGATE} loc(fused["Neg:", "a b@f"]) %c:2 = {NEGATE}'
    graph = export_graph_def(
        module_with(body, 'attributes {tf.entry_function = {inputs = "in:0", outputs = "in"}}')
    )
    assert list(nodes_of(graph)) == ["in", "in__2", "a.b", "tf.Neg", "in1"]


def test_main_as_placeholders_can_be_fed_again():
    module = module_with("", 'attributes {tf.entry_function = {inputs = "x", outputs = "y"}}')
    graph = export_graph_def(module, main_as="placeholders")
    assert nodes_of(graph) == {"x": ("Placeholder", []), "y": ("Identity", ["x"])}
    ir.verify(import_graph_def(graph, Entry([Feed("x")], ["y"])))


def test_main_as_a_function():
    graph = export_graph_def(module_with(""), main_as="function")
    assert (len(graph.node), dict(graph.library.function[0].ret)) == (0, {"main1": "main"})
    assert "arg_attr {\n      key: 0\n" in protos.to_text(graph)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("%c = tf_executor.island { tf_executor.yield }", "must hold one op"),
        ('%c = tf_executor.island wraps "tf.NoOp"() {_d = {a = 1}} : () -> ()', "attribute '_d'"),
        ('%c = tf_executor.island wraps "other.op"() : () -> ()', "has no form in a GraphDef"),
    ],
)
def test_what_a_graph_def_cannot_hold(body, words):
    with pytest.raises(Error, match=words):
        export_graph_def(module_with(body))
