"""Reading files, within the model's confinement."""

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array
from tfbridge.runtime.host.context import HostContext
from tfbridge.runtime.host.registry import boxed, host_kernel


@host_kernel("ReadFile")
def read_file(context: HostContext, filename: Array) -> Array:
    if filename.ndim:
        raise Invalid(f"takes one file name, not a tensor of shape {list(filename.shape)}")
    return boxed(context.read_file(filename.item()))
