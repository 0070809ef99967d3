"""From any form that a pass prints to the one that an imported graph has."""

from tfbridge.ir import pipeline


@pipeline("tfbridge-raise")
def raise_to_tf() -> list[str]:
    """Rewrites `cf`, `scf`, `arith`, `tensor` and `tf_device` ops as `tf` ops.

    `load` starts with it for MLIR text, which can then run in either tier.
    """
    return [
        "tf-executor-tpu-v1-island-inlining",
        "symbol-dce",
        "tfbridge-carry-open-stablehlo",
        "tfbridge-raise-control-flow",
        "tfbridge-dissolve-device-ops",
    ]
