"""From an imported graph to a program for the host, which calls clusters for XLA."""

from tfbridge.ir import pipeline


@pipeline("tfbridge-split-for-host")
def split_for_host(
    *, keep_dataflow: bool = False, keep_references: bool = False, open_control_flow: bool = False
) -> list[str]:
    """Outlines what XLA should compile. Each such function then goes the way of a whole model.

    `keep-dataflow` and `keep-references` are for the graphs of TensorFlow 1 whose Switch and Merge
    have no structured form, or whose reference variables cannot be traced.
    """
    compiled_calls = [
        "tf-canonicalize-compile-and-replicate-attributes",
        "tf-xla-cluster-formation",
        "tfbridge-keep-compiled-calls",
    ]
    return [
        *([] if keep_dataflow or open_control_flow else compiled_calls),
        f"tfbridge-inline-graph{{keep-dataflow={keep_dataflow}}}",
        *([] if keep_references else ["tfbridge-references-to-resources"]),
        "tfbridge-forward-identities",
        "tfbridge-seed-random-ops",
        "tf-device-decompose-resource-ops{strict}",
        "tfbridge-simplify-embedding-lookup",
        "symbol-dce",
        "cse",
        f"tfbridge-partition{{open-control-flow={open_control_flow}}}",
        "tf-device-constant-sinking",
        "tf-device-cluster-outlining",
    ]
