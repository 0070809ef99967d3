"""Protection of `jit_compile` functions from being partitioned."""

from tfbridge.dialects import tf_device
from tfbridge.ir import Builder, Operation, function_pass
from tfbridge.passes.replicas.marks import REPLICAS


@function_pass("tfbridge-keep-compiled-calls")
def keep_compiled_calls(function: Operation) -> None:
    """Turns the cluster of a call that must be compiled into a launch, which is kept whole."""
    for cluster in function.walk(tf_device.CLUSTER):
        attributes, regions = {"device": "", REPLICAS: 1}, [cluster.regions[0].take()]
        b = Builder.before(cluster)
        launch = b.create(tf_device.LAUNCH, (), cluster.result_types, attributes, regions)
        cluster.replace(launch.results)
