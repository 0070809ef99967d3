"""Removal of the attribute that lets a loop's shapes change between iterations."""

from tfbridge.ir import Operation, function_pass


@function_pass("tf-drop-while-shape-invariant")
def drop_while_shape_invariant(scope: Operation) -> None:
    """Frees loop-carried types for shape inference. Assumes XLA, where they never vary."""
    for loop in scope.walk("tf.While", "tf.WhileRegion"):
        loop.attributes.pop("shape_invariant", None)


@function_pass("tf-drop-while-shape-invariant-in-device-cluster")
def drop_while_shape_invariant_in_device_cluster(function: Operation) -> None:
    """Frees loop-carried types for shape inference, inside device clusters only."""
    for cluster in function.walk("tf_device.cluster"):
        drop_while_shape_invariant(cluster)
