"""The names of the attributes through which the bridge's passes speak to each other."""

from tfbridge.ir import Operation

# On the ops of a computation, and then on its cluster
LEGACY_REPLICATE = "_tpu_replicate"
REPLICATION_INFO = "_replication_info"
COMPILE_DEVICE_TYPE = "_xla_compile_device_type"
MUST_COMPILE = "_XlaMustCompile"
OUTSIDE_COMPILATION = "_xla_outside_compilation"
COMPILATION_STATUS = "_tpu_compilation_status"
XLA_SHARDING, XLA_SHARDING_V2 = "_XlaSharding", "_XlaShardingV2"

# On a cluster
CORES_PER_REPLICA = "num_cores_per_replica"
REPLICATED_CORE = "TPU_REPLICATED_CORE"
TOPOLOGY, DEVICE_ASSIGNMENT = "topology", "device_assignment"
SOFT_PLACEMENT = "allow_soft_placement"
USE_SPMD = "use_spmd_for_xla_partitioning"
INPUT_SHARDINGS, OUTPUT_SHARDINGS = "input_sharding_configuration", "output_sharding_configuration"

# On a replicate
MIRRORED_VARIABLES = "_mirrored_variable_indices"

# On the arguments and results of a cluster's function
SHARDING = "mhlo.sharding"
SAME_ACROSS_REPLICAS = "mhlo.is_same_data_across_replicas"

_DEVICE_TYPES = ("", "CPU", "GPU", "TPU")


def check_markers(op: Operation) -> None:
    """An op names both its computation and a type of device, or else neither."""
    if (REPLICATION_INFO in op.attributes) != (COMPILE_DEVICE_TYPE in op.attributes):
        raise op.error(f"needs both {REPLICATION_INFO} and {COMPILE_DEVICE_TYPE}, or neither")
    if REPLICATION_INFO in op.attributes and not op.required(REPLICATION_INFO, str):
        raise op.error(f"needs the name of its computation in {REPLICATION_INFO}")
    device_type = op.attributes.get(COMPILE_DEVICE_TYPE, "")
    if device_type not in _DEVICE_TYPES:
        raise op.error(f"has {device_type!r} as its {COMPILE_DEVICE_TYPE}, not CPU, GPU or TPU")


def core_alias(core: int) -> str:
    """What launches inside a replicate call the TPU of a logical core."""
    return f"{REPLICATED_CORE}_{core}"
