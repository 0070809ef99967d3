"""The bridge: from a graph with TPU annotations to ops that compile and execute programs."""

from tfbridge.compiler.pipelines.replicas import SPELL_STATE
from tfbridge.ir import pipeline

_UNIFY_ATTRIBUTES = "tf-canonicalize-compile-and-replicate-attributes"
_UNFETCHED = "tf.TPUReplicateMetadata,tf.TPUCompilationResult,tf.TPUReplicatedOutput"


def _infer_shapes(strict: bool) -> str:
    return "tf-shape-inference{strict jax-kernels=false}" if strict else "tf-shape-inference"


def _form_clusters(strict: bool) -> list[str]:
    return [
        f"tf-executor-graph-pruning{{ops-to-preserve={_UNFETCHED}}}",
        "tf-executor-to-functional-conversion",
        "tf-guarantee-all-funcs-one-use",
        _infer_shapes(strict),
        "tf-tpu-partitioned-op-conversion",
        "tf-tpu-reorder-replicate-partitioned-inputs",
        "tf-tpu-cluster-formation",
        "tf-guarantee-all-funcs-one-use",
        "tf-tpu-cleanup-cluster-attributes",
    ]


def _lift_variables(strict: bool) -> list[str]:
    canonicalize = "canonicalize{keep-values jax-kernels=false}" if strict else "canonicalize"
    checked_state = [
        "tf-functional-control-flow-to-regions",
        "inline{force default-pipeline=}",
        "symbol-dce",
        "tfbridge-spell-shardings",
        *SPELL_STATE,
    ]
    return [
        *(checked_state if strict else []),
        # Launches keep the devices of ops from being lost while those are rewritten.
        "tf-outside-compiled-to-host-launch",
        "tf-device-attribute-to-launch",
        f"func.func({canonicalize})",
        "tf-device-decompose-resource-ops-in-cluster",
        "tf-device-host-launch-to-outside-compiled",
        "tf-tpu-host-computation-expansion",
        "tf-tpu-update-embedding-enqueue-op-inputs",
        "tf-launch-to-device-attribute",
        "tf-functional-control-flow-to-regions",
        "inline{default-pipeline=}" if strict else "inline",
        "tf-drop-while-shape-invariant-in-device-cluster",
        _infer_shapes(strict),
        f"func.func({canonicalize})",
        "tf-tpu-cleanup-cluster-attributes",
        "tf-resource-op-lifting",
        f"func.func({canonicalize},cse)",
    ]


def _extract_host_ops(strict: bool) -> list[str]:
    return [
        "tf-merge-control-flow",
        "tf-mark-ops-for-outside-compilation" + "{strict}" * strict,
        "tf-extract-head-tail-outside-compilation" + "{strict}" * strict,
        "tf-extract-outside-compilation" + "{strict}" * strict,
    ]


def _outline_clusters(strict: bool) -> list[str]:
    return [
        "tf-device-constant-sinking",
        "tf-resource-device-inference",
        "tf-device-cluster-outlining",
        # A variable that is only written may have no value to read.
        *([] if strict else ["tf-tpu-resource-read-for-write"]),
        "tf-device-mark-input-output-aliases",
        "tf-tpu-sharding-identification" + "{strict}" * strict,
        "tf-tpu-resource-partition",
        "tf-annotate-parameter-replication",
        "tf-hoist-replicate-invariant-resource-writes",
    ]


@pipeline("tf-replicated-clustering-bridge-v2")
def replicated_clustering_bridge_v2(*, strict: bool = False) -> list[str]:
    """The first half of the bridge: each TPU computation becomes a function of values alone.

    A `cluster_func` calls it, with its variables read and written, and its host ops run, round it.
    With `strict`, every value, check and random stream stays that of TensorFlow's CPU kernels.
    """
    stages = _form_clusters, _lift_variables, _extract_host_ops, _outline_clusters
    return [_UNIFY_ATTRIBUTES, *(each for stage in stages for each in stage(strict))]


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
def tpu_bridge(*, strict: bool = False) -> list[str]:
    """The whole TPU bridge. `load` runs it with `strict`, which loses no check."""
    clustering = "tf-replicated-clustering-bridge-v2" + "{strict}" * strict
    return [clustering, "tfrt-lower-cluster-to-runtime-ops-tpu"]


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
