"""The orders of passes that the tests check by their numbers. `docs/passes.md` is told from here."""

import contextlib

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


def cases():
    """By name: what makes the module, and the passes."""
    found = {
        f"{name}-{seed}": (lambda seed=seed: random_module(seed), passes.split())
        for name, passes in ON_RANDOM_PROGRAMS.items()
        for seed in SEEDS
    }
    return found | {"tfg": (lambda: ir.parse_module(LOOP_GRAPH), ON_A_GRAPH)}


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
