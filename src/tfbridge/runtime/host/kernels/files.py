"""Reading files, within the model's confinement."""

from tfbridge.ir import Array
from tfbridge.runtime.host.context import HostContext
from tfbridge.runtime.host.kernels.operands import scalar
from tfbridge.runtime.host.registry import boxed, host_kernel


@host_kernel("ReadFile")
def read_file(context: HostContext, filename: Array) -> Array:
    return boxed(context.read_file(scalar(filename, "a file name")))
