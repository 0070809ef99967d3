"""The bridge: from a graph with TPU annotations to ops that compile and execute programs."""

from tfbridge.ir import pipeline

_UNIFY_ATTRIBUTES = "tf-canonicalize-compile-and-replicate-attributes"
_UNFETCHED = "tf.TPUReplicateMetadata,tf.TPUCompilationResult,tf.TPUReplicatedOutput"

_FORM_CLUSTERS = [
    f"tf-executor-graph-pruning{{ops-to-preserve={_UNFETCHED}}}",
    "tf-executor-to-functional-conversion",
    "tf-guarantee-all-funcs-one-use",
    "tf-shape-inference",
    "tf-tpu-partitioned-op-conversion",
    "tf-tpu-reorder-replicate-partitioned-inputs",
    "tf-tpu-cluster-formation",
    "tf-guarantee-all-funcs-one-use",
    "tf-tpu-cleanup-cluster-attributes",
]
_LIFT_VARIABLES = [
    # Launches keep the devices of ops from being lost while those are rewritten.
    "tf-outside-compiled-to-host-launch",
    "tf-device-attribute-to-launch",
    "func.func(canonicalize)",
    "tf-device-decompose-resource-ops-in-cluster",
    "tf-device-host-launch-to-outside-compiled",
    "tf-tpu-host-computation-expansion",
    "tf-tpu-update-embedding-enqueue-op-inputs",
    "tf-launch-to-device-attribute",
    "tf-functional-control-flow-to-regions",
    "inline",
    "tf-drop-while-shape-invariant-in-device-cluster",
    "tf-shape-inference",
    "func.func(canonicalize)",
    "tf-tpu-cleanup-cluster-attributes",
    "tf-resource-op-lifting",
    "func.func(canonicalize,cse)",
]
_EXTRACT_HOST_OPS = [
    "tf-merge-control-flow",
    "tf-mark-ops-for-outside-compilation",
    "tf-extract-head-tail-outside-compilation",
    "tf-extract-outside-compilation",
]
_OUTLINE_CLUSTERS = [
    "tf-device-constant-sinking",
    "tf-resource-device-inference",
    "tf-device-cluster-outlining",
    "tf-tpu-resource-read-for-write",
    "tf-device-mark-input-output-aliases",
    "tf-tpu-sharding-identification",
    "tf-tpu-resource-partition",
    "tf-annotate-parameter-replication",
    "tf-hoist-replicate-invariant-resource-writes",
]


@pipeline("tf-replicated-clustering-bridge-v2")
def replicated_clustering_bridge_v2() -> list[str]:
    """The first half of the bridge: each TPU computation becomes a function of values alone.

    A `cluster_func` calls it, with its variables read and written, and its host ops run, round it.
    """
    return [
        _UNIFY_ATTRIBUTES,
        *_FORM_CLUSTERS,
        *_LIFT_VARIABLES,
        *_EXTRACT_HOST_OPS,
        *_OUTLINE_CLUSTERS,
    ]


@pipeline("tfrt-lower-cluster-to-runtime-ops-tpu")
def lower_cluster_to_runtime_ops() -> list[str]:
    """The second half of the bridge: from a `cluster_func` to TPU compile and execute ops."""
    return [
        "tf-tpu-rewrite",
        "symbol-dce",
        "tf-replicate-invariant-op-hoisting",
        "tf-tpu-merge-variables-with-execute",
        "tf-tpu-colocate-composite-resource-ops",
        "tf-tpu-variable-runtime-reformatting",
    ]


@pipeline("tf-tpu-bridge")
def tpu_bridge() -> list[str]:
    """The whole TPU bridge."""
    return ["tf-replicated-clustering-bridge-v2", "tfrt-lower-cluster-to-runtime-ops-tpu"]


@pipeline("tf-replicated-clustering-bridge-v1")
def replicated_clustering_bridge_v1() -> list[str]:
    """The opening of the bridge for V1 graphs: the TPU computations go into a nested module."""
    return [
        _UNIFY_ATTRIBUTES,
        "tf-guarantee-all-funcs-one-use",
        "tf-shape-inference",
        "tf-executor-tpu-v1-island-coarsening",
        "tf-executor-tpu-v1-island-outlining",
    ]


@pipeline("tf-tpu-bridge-v1")
def tpu_bridge_v1() -> list[str]:
    """The whole TPU bridge for V1 graphs, whose other nodes stay as they are."""
    return [
        "tf-replicated-clustering-bridge-v1",
        "builtin.module(tf-tpu-bridge)",
        "tf-executor-tpu-v1-island-inlining",
        "tf-convert-to-legacy-compile-and-replicate-attributes",
    ]
