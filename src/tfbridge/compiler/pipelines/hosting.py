"""From an imported graph to a program for the executor: whole, or with clusters for XLA."""

from collections.abc import Sequence

from tfbridge.ir import pipeline


@pipeline("tfbridge-structure")
def structure() -> list[str]:
    """Makes an imported graph one function of ops that the executor has kernels for.

    Switch and Merge that have no structured form stay, as do references that cannot be traced.
    """
    return [
        "tfbridge-inline-graph{allow-partial-conversion}",
        "tfbridge-references-to-resources{allow-partial-conversion}",
        "tfbridge-forward-identities",
        "tfbridge-choose-device-branches",
        "tfbridge-seed-random-ops",
        "tfbridge-order-iterators",
        "tf-device-decompose-resource-ops{strict}",
        "tfbridge-simplify-embedding-lookup",
        "symbol-dce",
    ]


@pipeline("tfbridge-simplify-general")
def simplify_general(*, unsettled: Sequence[str] = ()) -> list[str]:
    """Makes the weights of a structured function arguments, and finds what holds for all shapes."""
    return [
        "tf-drop-while-shape-invariant",
        f"tfbridge-lift-weights{{unsettled={','.join(unsettled)}}}",
        "tf-shape-inference{strict jax-kernels=false}",
        "canonicalize{keep-values jax-kernels=false}",
        "cse",
        "tfbridge-check-limits",
        "tfbridge-lift-constants{for-xla=false}",
    ]


@pipeline("tfbridge-split-for-host")
def split_for_host(*, open_control_flow: bool = False) -> list[str]:
    """Outlines what XLA should compile. Each such function then goes the way of a whole model."""
    compiled_calls = [
        "tf-canonicalize-compile-and-replicate-attributes",
        "tf-xla-cluster-formation",
        "tfbridge-keep-compiled-calls",
    ]
    return [
        *([] if open_control_flow else compiled_calls),
        "tfbridge-structure",
        "cse",
        f"tfbridge-partition{{open-control-flow={open_control_flow}}}",
        "tf-device-constant-sinking",
        "tf-device-cluster-outlining",
    ]
