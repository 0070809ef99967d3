"""From a graph with TPU annotations to one that runs on any XLA devices."""

from tfbridge.ir import pipeline


@pipeline("tfbridge-replicas")
def replicas() -> list[str]:
    """The clustering half of the bridge, then plain ops in place of compile and execute ops.

    It leaves out the bridge's folding and its loose shape inference, which would lose checks.
    """
    return [
        "tf-canonicalize-compile-and-replicate-attributes",
        "tf-executor-graph-pruning{ops-to-preserve=tf.TPUReplicateMetadata}",
        "tfbridge-alias-references",
        "tf-functionalize-control-flow",
        "tf-executor-to-functional-conversion",
        "symbol-dce",
        "tfbridge-strip-tpu-system",
        "tf-tpu-partitioned-op-conversion",
        "tf-tpu-reorder-replicate-partitioned-inputs",
        "tf-tpu-cluster-formation",
        "tf-functional-control-flow-to-regions",
        "inline{force default-pipeline=}",
        "symbol-dce",
        "tf-tpu-cleanup-cluster-attributes",
        "tfbridge-spell-shardings",
        "tfbridge-references-to-resources",
        "tfbridge-forward-identities",
        "tfbridge-choose-device-branches",
        "tfbridge-seed-random-ops",
        "tfbridge-settle-variables",
        "tf-device-decompose-resource-ops{strict}",
        "tfbridge-extract-host-calls",
        "tf-resource-op-lifting",
        "tf-device-constant-sinking",
        "tf-device-cluster-outlining",
        "tf-tpu-sharding-identification",
        "tf-tpu-resource-partition",
        "tfbridge-dissolve-computations",
    ]
