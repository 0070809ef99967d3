"""Running modules in the `tfg` dialect."""

import pickle

import numpy as np
import pytest
from support.mlir import opt
from support.tfg import LOOP_GRAPH

import tfbridge

LIFT = "tfg-lift-graph-to-func{feeds=x,n fetches=y}"


@pytest.fixture
def load(tmp_path):
    def opened(text, **options):
        (path := tmp_path / "model.txt").write_text(text)
        return tfbridge.load(path, **options)

    return opened


@pytest.mark.parametrize(
    "pipeline",
    [
        "",
        "tfg-functional-to-region",
        "tfg-functional-to-region, tfg-region-to-functional",
        f"{LIFT}, tfg-functional-to-region, canonicalize, tfg-lower-func-to-graph",
    ],
)
def test_a_graph(load, pipeline, each_tier):
    function = load(opt(LOOP_GRAPH, pipeline)).prune(["x:0", "n:0"], ["y:0"])
    assert function([1, 2], 3)[0].tolist() == [-8, -16]


def test_a_lifted_graph_is_a_signature(load):
    model = pickle.loads(pickle.dumps(load(opt(LOOP_GRAPH, LIFT), host_fallback=False)))
    outputs = model.signatures["serving_default"](**{"x:0": [1, 2], "n:0": 1})
    assert outputs["y:0"].tolist() == [-2, -4]


def test_functions_with_regions_and_no_type_attributes(load, each_tier):
    """The condition hands on other values than it takes, and edges join unequal types."""
    model = load("""
    tfg.func @main(%x: tensor<f32> {tfg.name = "x"}, %n: tensor<i32> {tfg.name = "n"})
        -> (tensor<*xf32> {tfg.name = "y"}) {
      %one, %c0 = Const {value = dense<1> : tensor<i32>} : () -> (tensor<i32>)
      %ten, %c1 = Const {value = dense<10.0> : tensor<f32>} : () -> (tensor<f32>)
      %big, %c2 = WhileRegion(%x) {
      ^bb0(%a: tensor<*xf32>, %a_done: !tf_type.control):
        %twice, %c3 = AddV2(%a, %a) [%c0] : (tensor<*xf32>, tensor<*xf32>) -> (tensor<*xf32>)
        %go, %c4 = Less(%twice, %ten) : (tensor<*xf32>, tensor<f32>) -> (tensor<*xi1>)
        condition %go : tensor<*xi1> (%twice) : tensor<*xf32>
      } do {
      ^bb0(%b: tensor<f32>, %b_done: !tf_type.control):
        %more, %c3 = AddV2(%b, %x) [%b_done] : (tensor<f32>, tensor<f32>) -> (tensor<f32>)
        yield(%more) : tensor<f32>
      } {parallel_iterations = 10 : i64} : (tensor<f32>) -> (tensor<*xf32>)
      %y, %c5 = ForRegion(%big) from %one to %n by %one {
      ^bb0(%i: tensor<i32>, %v: tensor<f32>, %i_done: !tf_type.control, %v_done: !tf_type.control):
        %r, %c3 = CaseRegion %i {
          yield(%v) : tensor<f32>
        }, {
          %less, %c4 = Sub(%v, %x) : (tensor<f32>, tensor<f32>) -> (tensor<*xf32>)
          yield(%less) : tensor<*xf32>
        } : (tensor<i32>) -> (tensor<f32>)
        yield(%r) : tensor<f32>
      } : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<*xf32>) -> (tensor<*xf32>)
      return(%y) : tensor<*xf32>
    }""")
    assert model.signatures["main"](x=np.float32(1), n=4)["y"] == 11
