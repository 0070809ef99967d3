"""A stream of random numbers for each replica."""

from tfbridge.dialects import tf, tf_device
from tfbridge.dialects.tf.variables import HANDLE, READ, SHARED_COUNTER, assign
from tfbridge.ir import Builder, Operation, TensorType, function_pass, i32, i64
from tfbridge.passes.replicas.marks import REPLICA_ID

# Sets the replicas' streams far apart, and apart from those of nearby seeds.
_STREAM_SPACING = 1 << 40


@function_pass("tfbridge-separate-random-streams")
def separate_random_streams(function: Operation) -> None:
    """Starts a replicated cluster by moving each random counter on, by the replica's number.

    The first replica moves it by nothing, and its value is the one that is written back.
    """
    for cluster in function.walk(tf_device.CLUSTER):
        if not cluster.enclosing(tf_device.REPLICATE):
            continue
        b = Builder.at_start(cluster.body, cluster.location)
        for handle in cluster.regions[0].captured_values():
            variable = handle.defined_by(HANDLE)
            if variable and variable.attributes["shared_name"].startswith(SHARED_COUNTER):
                number = tf.build(b, "Cast", b.value(REPLICA_ID, (), TensorType((), i32)), DstT=i64)
                offset = tf.build(b, "Mul", number, tf.constant(b, [0, _STREAM_SPACING], i64))
                counter = b.value(READ, [handle], TensorType((2,), i64))
                assign(b, handle, tf.build(b, "AddV2", counter, offset))
