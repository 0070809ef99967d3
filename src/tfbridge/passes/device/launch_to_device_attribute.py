"""Conversion of placement from regions back to attributes, which a GraphDef can hold."""

from tfbridge.analysis.side_effects import PARALLEL_IDS
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf_device.structure import inline_wrapper
from tfbridge.ir import Operation, function_pass
from tfbridge.passes.executor.split_into_island_per_op import split_into_island_per_op


@function_pass("tf-launch-to-device-attribute")
def launch_to_device_attribute(
    function: Operation, *, legacy_graph_export: bool = True, keep_placed: bool = False
) -> None:
    """Replaces each launch by its ops, which get its device as an attribute.

    With `legacy-graph-export=false`, each op then gets its own island. With `keep-placed`, an op
    that has another device keeps it, and is no error.
    """
    for launch in function.walk(tf_device.LAUNCH, post_order=True):
        for op in launch.walk():
            if op.spec.dialect == "tf" and not (keep_placed and op.attributes.get("device")):
                _place(op, launch)
        inline_wrapper(launch)
    if not legacy_graph_export:
        split_into_island_per_op(function)


def _place(op: Operation, launch: Operation) -> None:
    device, own = launch.attributes["device"], op.attributes.get("device", "")
    if not isinstance(own, str):
        raise launch.error(f"holds a '{op.name}' whose device is not a string")
    if own not in ("", device):
        raise launch.error(f"runs on '{device}', but holds a '{op.name}' that is placed on '{own}'")
    op.attributes["device"] = device
    if PARALLEL_IDS in launch.attributes:
        op.attributes[PARALLEL_IDS] = launch.attributes[PARALLEL_IDS]
