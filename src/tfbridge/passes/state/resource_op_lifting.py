"""Scalar promotion of variables in clusters. The work is in `variables/lifting.py`."""

from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.state.variables.lifting import Lifter


@module_pass("tf-resource-op-lifting")
def resource_op_lifting(module: Operation) -> None:
    """Moves variable reads ahead of each cluster and writes behind it.

    Calls, conditionals and loops inside then pass values instead of handles.
    """
    lifter = Lifter(module)
    for cluster in module.walk(tf_device.CLUSTER, post_order=True):
        lifter.lift_inside(cluster)
        lifter.lift_regions(cluster)
