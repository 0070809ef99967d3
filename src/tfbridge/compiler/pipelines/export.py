"""Lowering a module to graphs of one-op islands, the form that a GraphDef can hold."""

from tfbridge.ir import pipeline

_BREAK_UP = "tf-executor-break-up-islands"


@pipeline("tf-dialect-to-executor-v2")
def dialect_to_executor_v2() -> list[str]:
    """Prepares plain functions for export, and works out all control edges once, at the end."""
    return [
        "tf-region-control-flow-to-functional",
        "tf-functional-to-executor-conversion",
        "tf-executor-split-into-island-per-op",
        "tf-replicate-to-island{legacy-graph-export=false}",
        "tf-replica-id-to-device-ordinal",
        "tf-parallel-execute-to-islands{legacy-graph-export=false}",
        "tf-launch-to-device-attribute{legacy-graph-export=false}",
        "tf-executor-update-control-dependencies",
        "tf-tpu-device-propagation",
        "tf-tpu-colocate-splits",
        "symbol-dce",
        "tf-executor-graph-pruning",
        "tf-verify-for-export",
    ]


@pipeline("tf-dialect-to-executor-v1")
def dialect_to_executor_v1() -> list[str]:
    """Prepares a module for export, keeping the control edges and TF1 control flow that it has."""
    return [
        "tf-region-control-flow-to-functional",
        "tf-functional-to-executor-conversion",
        _BREAK_UP,
        "tf-replicate-to-island",
        _BREAK_UP,
        "tf-replica-id-to-device-ordinal",
        "tf-parallel-execute-to-islands",
        _BREAK_UP,
        "tf-launch-to-device-attribute",
        _BREAK_UP,
        "tf-tpu-device-propagation",
        "tf-tpu-colocate-splits",
        "symbol-dce",
        "tf-verify-for-export",
    ]
