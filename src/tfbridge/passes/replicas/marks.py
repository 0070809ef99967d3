"""What remains of a TPU computation once it has been dissolved."""

REPLICAS = "_replicas"
"""On a launch that holds a computation, and on its host calls: how many replicas run it."""
CORES = "_cores"
"""On an `XlaSharding` in a computation: how many devices a replica has."""
FUNCTION_REPLICAS = "tfbridge.replicas"
"""On a function: how many copies of it run at once."""
FUNCTION_CORES = "tfbridge.cores"
"""On a function: how many devices each copy has."""

SHARDING, REPLICA_ID = "tf.XlaSharding", "tf.XlaReplicaId"
HOST_CALL, PERMUTE = "tf._XlaHostComputeMlir", "tf.CollectivePermute"
