"""Ops that say where work runs: clusters, launches, replicas and parallel regions."""

from tfbridge.dialects.tf_device import ops, syntax  # noqa: F401
from tfbridge.dialects.tf_device.replicate import Replicate
from tfbridge.dialects.tf_device.structure import (
    CLUSTER,
    CLUSTER_FUNC,
    LAUNCH,
    LAUNCH_FUNC,
    PARALLEL_EXECUTE,
    RECEIVE,
    REMOTE_RUN,
    REPLICATE,
    RETURN,
    SEND,
    build_parallel_execute,
    region_results,
    returning,
    wrap,
    wrap_in_launch,
)

__all__ = [
    "CLUSTER",
    "CLUSTER_FUNC",
    "LAUNCH",
    "LAUNCH_FUNC",
    "PARALLEL_EXECUTE",
    "RECEIVE",
    "REMOTE_RUN",
    "REPLICATE",
    "RETURN",
    "SEND",
    "Replicate",
    "build_parallel_execute",
    "region_results",
    "returning",
    "wrap",
    "wrap_in_launch",
]
