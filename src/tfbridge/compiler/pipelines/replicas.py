"""Before and after the bridge: what lets a graph for TPUs run on any XLA devices."""

from tfbridge.ir import pipeline

SPELL_STATE = [
    "tfbridge-references-to-resources",
    "tfbridge-forward-identities",
    "tfbridge-choose-device-branches",
    "tfbridge-seed-random-ops",
    "tfbridge-settle-variables",
    "tfbridge-separate-random-streams",
    "tf-device-decompose-resource-ops{strict}",
]
"""Leaves plain reads and writes as all the state of a cluster, with their checks."""


@pipeline("tfbridge-prepare-for-bridge")
def prepare_for_bridge() -> list[str]:
    """Gives an imported graph what the bridge expects: structured control flow, and TPUs."""
    return [
        "tf-executor-graph-pruning{ops-to-preserve=tf.TPUReplicateMetadata}",
        "tfbridge-alias-references",
        "tf-functionalize-control-flow",
        "symbol-dce",
        "tfbridge-strip-tpu-system",
        "tfbridge-assume-tpus",
    ]


@pipeline("tfbridge-replicas")
def replicas() -> list[str]:
    """Links the bridge's output into plain ops, which every device runs as one XLA program."""
    flat = ["tf-functional-control-flow-to-regions", "inline{force default-pipeline=}"]
    return [
        "tf-executor-graph-pruning",
        "tfbridge-alias-references",
        "tf-functionalize-control-flow",
        "tf-executor-to-functional-conversion",
        "tfbridge-strip-tpu-system",
        *flat,
        "symbol-dce",
        "tfbridge-forward-identities",
        "tfbridge-link-programs",
        *flat,
        "symbol-dce",
        "tfbridge-spell-shardings",
        *SPELL_STATE,
        "tf-resource-op-lifting",
        "tfbridge-dissolve-computations",
    ]


@pipeline("tfbridge-host-programs")
def host_programs() -> list[str]:
    """Makes the bridge's output a function for the executor, which runs it op by op."""
    return [
        "tfbridge-strip-tpu-system",
        "tfbridge-structure",
        "tfbridge-describe-transfers",
        "tf-launch-to-device-attribute{keep-placed}",
    ]
