"""Reading files, within the model's confinement."""

from tfbridge.ir import Array
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.numpy.operands import scalar
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel


@numpy_kernel("ReadFile")
def read_file(context: HostContext, filename: Array) -> Array:
    return boxed(context.read_file(scalar(filename, "a file name")))
