"""The orders of passes that the tests check by their numbers. `docs/passes.md` is told from here."""

import contextlib
from functools import partial

from support.flow import expand
from support.random_programs import random_module
from support.tfg import LOOP_GRAPH
from tfbridge import ir

REGIONS = "tf-functional-control-flow-to-regions inline{default-pipeline=} tf-shape-inference"
GRAPH = "tf-functional-to-executor-conversion"
ON_RANDOM_PROGRAMS = {
    "islands": f"{GRAPH} tf-executor-break-up-islands tf-executor-graph-pruning "
    "tf-executor-convert-control-to-data-outputs tf-executor-island-coarsening "
    "tf-executor-to-functional-conversion tf-standard-pipeline",
    "export": "tf-device-attribute-to-launch tf-dialect-to-executor-v2",
    "cfg": "tf-guarantee-all-funcs-one-use tf-functional-control-flow-to-cfg inline sccp cse "
    "tfbridge-raise",
    "scf": f"{REGIONS} tf-merge-control-flow convert-tf-control-flow-to-scf "
    "canonicalize{jax-kernels=false} tfbridge-raise",
    "state": f"{REGIONS} tf-device-decompose-resource-ops tf-tensor-list-ops-decomposition "
    "tf-resource-device-inference tf-resource-op-lifting-for-main-function "
    "tf-promote-var-handles-to-args tf-promote-resources-to-args "
    "tf-region-control-flow-to-functional symbol-dce",
    "optimize": f"{REGIONS} tf-broadcast-fold tf-einsum tf-batch-matmul-to-tf-einsum tf-einsum "
    "tf-unroll-batch-matmul tf-optimize tf-layout-optimization{force-data-format=NCHW} "
    "tf-fused-kernel-matcher",
    "devices": "constant-op-device-assignment tf-simple-device-assignment "
    "tf-device-cluster-formation tf-device-launch-outlining "
    "tf-device-convert-launch-func-to-tf-call tfbridge-dce",
    "launches": "tf-device-attribute-to-launch tf-launch-to-device-attribute "
    "tf-device-attribute-to-launch tfbridge-raise",
}
ON_A_GRAPH = [
    "tfg-toposort",
    "tfg-functional-to-region",
    "tfg-lift-graph-to-func{feeds=x,n fetches=y}",
    "tfg-region-to-functional",
    "tfg-lower-func-to-graph",
]
SEEDS = (1, 4)

_HOST = "/job:worker/replica:0/task:1/device:CPU:0"
REPLICAS = """func.func @main(%x: <f32>, %y: <f32>, %v: var<f32>) -> (<f32>, <f32>) {
  %r:2 = tf_device.replicate([%x, %y] as %own: <f32>) {n = 2 : i32} {
    %p:2 = "tf_device.parallel_execute"() ({
      %0 = "tf_device.cluster"() ({
        %1 = "tf.Mul"(%own, %y) : (<f32>, <f32>) -> <f32>
        tf_device.return %1 : <f32>
      }) : () -> <f32>
      tf_device.return %0 : <f32>
    }, {
      %0 = "tf.Neg"(%x) : (<f32>) -> <f32>
      tf_device.return %0 : <f32>
    }) : () -> (<f32>, <f32>)
    %square = "tf.Square"(%y) : (<f32>) -> <f32>
    %sum = "tf.AddN"(%p#0, %p#1, %square) : (<f32>, <f32>, <f32>) -> <f32>
    tf_device.return %sum : <f32>
  }
  "tf.AssignVariableOp"(%v, %r#1) : (var<f32>, <f32>) -> ()
  return %r#0, %r#1 : <f32>, <f32>
}"""
HOSTS = f"""func.func @main(%x: <f32>) -> <f32> {{
  %two = "tf.Const"() {{value = dense<2.0> : <f32>}} : () -> <f32>
  %0 = "tf.Square"(%x) {{device = "{_HOST}"}} : (<f32>) -> <f32>
  %same = func.call @same(%two) : (<f32>) -> <f32>
  %1 = "tf.AddV2"(%0, %same) : (<f32>, <f32>) -> <f32>
  %2 = "tf.Mul"(%1, %0) {{device = "{_HOST}"}} : (<f32>, <f32>) -> <f32>
  %3 = "tf.Neg"(%2) : (<f32>) -> <f32>
  return %3 : <f32>
}}
func.func private @same(%x: <f32>) -> <f32> attributes {{tf._noinline = true}} {{
  return %x : <f32>
}}"""
SAVED_MODEL = """module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "w", type = tensor<f32>, value = dense<3.0> : <f32>} : () -> ()
  func.func @f(%x: <f32> {tf_saved_model.index_path = [0]}, %w: var<f32> {tf_saved_model.bound_input = @w})
      -> (<f32> {tf_saved_model.index_path = [0]}) attributes {tf_saved_model.exported_names = ["f"]} {
    %0 = "tf.ReadVariableOp"(%w) : (var<f32>) -> <f32>
    %1 = "tf.Mul"(%x, %0) : (<f32>, <f32>) -> <f32>
    return %1 : <f32>
  }
}"""
OPEN_SIZES = """func.func @main(%x: <?x3xf32>, %y: <3xf32>) -> <?x3xf32> {
  %0 = "tf.AddV2"(%x, %y) : (<?x3xf32>, <3xf32>) -> <?x3xf32>
  %1 = "tf.Relu"(%0) : (<?x3xf32>) -> <?x3xf32>
  return %1 : <?x3xf32>
}"""
ON_TEXT = {
    "replicas": (
        REPLICAS,
        f"tf-xla-inline-device-ops tf-replicate-invariant-op-hoisting {GRAPH} "
        "tf-executor-break-up-islands tf-replicate-to-island tf-executor-break-up-islands "
        "tf-parallel-execute-to-islands",
    ),
    "export-v1": (REPLICAS, "tf-xla-inline-device-ops tf-dialect-to-executor-v1"),
    "hosts": (
        HOSTS,
        "sccp tf-strip-noinline-attribute inline tf-cross-host-transfer cluster-tf-ops-by-host",
    ),
    "frozen": (
        SAVED_MODEL,
        "tf-saved-model-optimize-global-tensors tf-saved-model-freeze-global-tensors",
    ),
    "open-stablehlo": (OPEN_SIZES, "tf-to-hlo-pipeline"),
    "stablehlo": (SAVED_MODEL, "tf-to-hlo-pipeline tf-legalize-hlo"),
}


def cases():
    """By name: what makes the module, and the passes."""
    found = {
        f"{name}-{seed}": (partial(random_module, seed), passes.split())
        for name, passes in ON_RANDOM_PROGRAMS.items()
        for seed in SEEDS
    }
    found |= {
        name: (partial(ir.parse_module, expand(text)), passes.split())
        for name, (text, passes) in ON_TEXT.items()
    }
    return found | {"tfg": (partial(ir.parse_module, LOOP_GRAPH), ON_A_GRAPH)}


def exercised_passes():
    """The flags of those that change a module in some case, and of the pipelines that are named."""
    flags = set()

    @contextlib.contextmanager
    def watching(action, op):
        before = ir.to_text(op)
        yield
        if ir.to_text(op) != before:
            flags.update((action.flag, named.partition("{")[0]))

    for make, passes in cases().values():
        module = make()
        for named in passes:
            ir.run_pipeline(module, named, instruments=[watching])
    return flags
