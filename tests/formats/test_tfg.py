"""GraphDefs to the tfg dialect and back, always by way of text."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import tfg as pieces
from support.graph_defs import Graph
from support.mlir import parse, transformed

import tfbridge
from tfbridge import ir
from tfbridge.formats import protos
from tfbridge.formats.tfg import export_tfg, import_tfg

FLOAT = "attr { key: 'T' value { type: DT_FLOAT } }"
OPEN = "attr { key: 'T' value { placeholder: 'T' } }"
ODD_GRAPH = r"""
node { name: "late" op: "Mystery" input: "early:2" input: "^early" device: "anywhere"
  attr { key: "blank" value { } }
  attr { key: "none" value { list { } } }
  attr { key: "odd key" value { s: "tfdtype$DT_FLOAT\377" } }
  attr { key: "f" value { func { name: "gone" attr { key: "n" value { list { i: [1, -2] } } } } } }
  attr { key: "sizes" value { shape { dim { size: -5 } dim { size: -1 } dim { size: 3 } } } }
  attr { key: "q" value { tensor { dtype: DT_QINT8 tensor_shape { } int_val: -3 } } }
  experimental_debug_info { original_node_names: ["a", "b"] original_func_names: ["", "f"] }
  experimental_type { type_id: TFT_PRODUCT args { type_id: TFT_VAR s: "T" } } }
node { name: "early" op: "Other>Mystery" }
versions { producer: 27 min_consumer: 3 bad_consumers: [4, 5] }
"""
LIBRARY = f"""
library {{
  function {{
    signature {{ name: "plain" description: "d" is_stateful: true is_commutative: true
      input_arg {{ name: "x" type: DT_FLOAT description: "in" }}
      input_arg {{ name: "v" type: DT_RESOURCE handle_data {{ dtype: DT_INT8 shape {{ }} }} }}
      output_arg {{ name: "y" type: DT_FLOAT experimental_full_type {{ type_id: TFT_ANY }} }}
      control_output: "done" }}
    node_def {{ name: "sum" op: "AddV2" input: ["m:right:1", "m:left:0", "^v"] {FLOAT} }}
    node_def {{ name: "m" op: "Mystery" input: "x" }}
    ret {{ key: "y" value: "sum:z:0" }}
    control_ret {{ key: "done" value: "m" }}
    attr {{ key: "_noinline" value {{ b: true }} }}
    arg_attr {{ key: 1 value {{ attr {{ key: "_name" value {{ s: "v" }} }} }} }}
    resource_arg_unique_id {{ key: 1 value: 7 }}
  }}
  function {{
    signature {{ name: "open"
      input_arg {{ name: "xs" type_attr: "T" number_attr: "N" }}
      output_arg {{ name: "ys" type_list_attr: "Ts" }}
      attr {{ name: "N" type: "int" has_minimum: true minimum: 2 default_value {{ i: 2 }} }}
      attr {{ name: "T" type: "type" allowed_values {{ list {{ type: DT_FLOAT }} }} }}
      control_output: "done" }}
    node_def {{ name: "all" op: "IdentityN" input: ["xs", "xs:1", "one:y:0"] {OPEN} }}
    node_def {{ name: "one" op: "Neg" input: "xs:0" {OPEN} }}
    ret {{ key: "ys" value: "all:output" }}
    control_ret {{ key: "done" value: "one" }}
    arg_attr {{ key: 0 value {{ attr {{ key: "_name" value {{ s: "xs" }} }} }} }}
  }}
  gradient {{ function_name: "plain" gradient_func: "open" }}
  gradient {{ function_name: "Mystery" gradient_func: "open" }}
  registered_gradients {{ gradient_func: "open" registered_op_type: "Custom" }}
}}
versions {{ }}
"""


def graph_def(text):
    return protos.parse_text("GraphDef", text, "test")


def imported(graph, declared=()):
    return ir.to_text(import_tfg(graph, declared), debug_info=True)


@pytest.mark.parametrize("text", [ODD_GRAPH, LIBRARY], ids=["graph", "library"])
def test_a_round_trip_keeps_everything(text):
    graph = graph_def(text)
    assert protos.to_text(export_tfg(parse(imported(graph)))) == protos.to_text(graph)


def test_nodes_get_their_defaults_and_element_types():
    text = imported(graph_def("node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_HALF } } }"))  # fmt: skip
    assert "{dtype = f16, shape = #tf_type.shape<*>} : () -> (tensor<*xf16>)" in text


def test_a_declared_op_has_types_and_needs_no_declaration_on_the_way_back():
    outputs = [{"name": "left", "type": "DT_FLOAT"}, {"name": "right", "type": "DT_FLOAT"}]
    graph = graph_def(LIBRARY.replace("right:1", "right:0"))
    module = parse(imported(graph, [protos.OpDef(name="Mystery", output_arg=outputs)]))
    assert str(next(module.walk("tfg.Mystery")).results[1].type) == "tensor<*xf32>"
    assert export_tfg(module) == graph


def test_an_output_without_a_number_is_all_of_its_values():
    g = Graph()
    f = g.function("f", x=np.float32)
    f.op("Unpack", "x", num=2, name="parts")
    f.op("AddN", ["parts:output"], N=2, T=np.float32)
    back = export_tfg(import_tfg(g.proto)).library.function[0]
    assert back.node_def[1].input == ["parts:output:0", "parts:output:1"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"early:2"', '"erly:2"', "in the node 'late', there is no node 'erly'; did you mean"),
        ('"early:2"', '"early:99999999"', "is not an output"),
        ('name: "early"', 'name: "late"', "two nodes or arguments are named 'late'"),
        ('"Other>Mystery"', '"NoOp"', "'early' has no output '2'"),
        ('"Other>Mystery"', '"Const"', "nothing gives the data type"),
        ('"Other>Mystery"', '"graph"', "a word of the tfg dialect"),
        ('"Other>Mystery"', '""', "the op type is missing"),
        ('key: "n"', 'key: ""', "in the attribute 'f', an attribute has no name"),
        ('"sum:z:0"', '"sum:y:0"', "function 'plain', in the result 'y', 'sum' has no output"),
        ('ret { key: "y"', 'ret { key: "z"', "returns 'z'"),
        ('value: "m"', 'value: "n"', "control result 'done', there is no node 'n'"),
        ('name: "open"', 'name: "plain"', "two functions are named 'plain'"),
        ('"x" type: DT_FLOAT', '"x"', "'x' has no data type"),
    ],
)
def test_a_faulty_graph_is_refused(old, new, words):
    with pytest.raises(tfbridge.Error, match=words):
        import_tfg(graph_def((ODD_GRAPH + LIBRARY).replace(old, new, 1)))


def test_control_flow_may_be_generic_and_test_any_type():
    g = Graph()
    f = g.function("f", x=np.float32, y=np.float32)
    f.returns("x", "y")
    x = g.placeholder("x")
    g.op("If", x, [x, x], then_branch=f, else_branch=f, Tout=[np.float32] * 2)
    generic = g.function("generic", x=np.float32)
    generic.op("If", "x", ["x", "x"], then_branch=f, else_branch=f, Tout=[np.float32] * 2)
    generic.op("While", ["x"], cond=f, body=f)
    generic.proto.node_def[1].attr["body"].placeholder = "body"
    back = export_tfg(transformed(imported(g.proto), "tfg-functional-to-region"))
    assert back.node[1].attr["Tcond"] == g.proto.node[1].attr["Tcond"]
    assert back.library.function[1].node_def[1].attr["body"].placeholder == "body"


def test_missing_and_repeated_names_are_made_up():
    nodes = f"""%a, %c = Neg(%x) name("in") : ({pieces.F}) -> ({pieces.F})
      %b, %d = Neg(%a) : ({pieces.F}) -> ({pieces.F})"""
    graph = export_tfg(parse(pieces.graph(nodes)))
    assert [(n.name, *n.input) for n in graph.node] == [("in",), ("in_1", "in:1"), ("Neg", "in_1")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("func.func private @f()", "is no tfg graph or function"),
        (pieces.graph("") * 2, "is a second graph"),
        (pieces.graph("%c = NoOp {a = {b = 1}}"), "in the attribute 'a'"),
        (pieces.graph("%c = NoOp {_mlir_device = 1}"), "cannot be exported"),
        (pieces.unary("f", "Mystery"), "its outputs have no names"),
    ],
)
def test_what_a_graph_def_cannot_hold_is_refused(text, words):
    with pytest.raises(tfbridge.Error, match=words):
        export_tfg(parse(text))


def collatz():
    """Counts the steps from `n` to 1, with a conditional inside a loop."""
    g = Graph()
    halve, triple = (g.function(name, n=np.int32) for name in ("halve", "triple"))
    halve.returns(halve.op("FloorDiv", "n", halve.constant(2)))
    triple.returns(
        triple.op("AddV2", triple.op("Mul", "n", triple.constant(3)), triple.constant(1))
    )
    more, step = (g.function(name, n=np.int32, count=np.int32) for name in ("more", "step"))
    more.returns(more.op("Greater", "n", more.constant(1)))
    odd = step.op("Equal", step.op("FloorMod", "n", step.constant(2)), step.constant(1))
    following = step.op("If", odd, ["n"], then_branch=triple, else_branch=halve, Tout=[np.int32])
    step.returns(following, step.op("AddV2", "count", step.constant(1)))
    start = [g.placeholder("n", np.int32, ()), g.constant(0)]
    g.op("While", start, cond=more, body=step, name="loop")
    return g.proto


def test_regions_must_become_functions_first():
    module = transformed(imported(collatz()), "tfg-functional-to-region")
    with pytest.raises(tfbridge.Error, match="run tfg-region-to-functional"):
        export_tfg(module)


@pytest.mark.parametrize("outlined", [False, True])
def test_control_flow_gives_its_answers_after_regions_and_back(tmp_path, outlined):
    module = transformed(imported(collatz()), "tfg-functional-to-region")
    for function in list(module.walk("tfg.func")) if outlined else ():
        function.erase()
    module = transformed(ir.to_text(module), "tfg-region-to-functional")
    (path := tmp_path / "back.pb").write_bytes(export_tfg(module).SerializeToString())
    assert tfbridge.load(path).prune(["n:0"], ["loop:1"])(np.int32(27)) == [111]


def test_each_step_of_the_round_trip_runs(tmp_path, capsys):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "check_tfg_round_trip.py"))
    (folder := tmp_path / "collatz").mkdir()
    (folder / "graph.pb").write_bytes(collatz().SerializeToString())
    case = {"model": "graph.pb", "tolerance": 0, "calls": [{}], "ops": ["While"]}
    (folder / "case.json").write_text(json.dumps(case))
    np.savez(folder / "0.inputs.npz", **{"n:0": np.int32(27)})
    for steps, verdict in ((111, "PASS"), (110, "FAIL")):
        np.savez(folder / "0.outputs.npz", **{"loop:1": np.int32(steps)})
        assert script["main"]([str(tmp_path)]) == (verdict == "FAIL")
        assert capsys.readouterr().out.count(verdict) == len(script["STEPS"])
