"""Running one op's host kernel."""

import numpy as np

from support.ops import op_for
from tfbridge.dialects import tf
from tfbridge.dialects.tf.calling import as_results
from tfbridge.files import Confinement
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.numpy_registry import numpy_kernels


def strings(values):
    """A string tensor, from nested lists of `str` or `bytes`."""
    encode = np.frompyfunc(lambda s: s.encode() if isinstance(s, str) else s, 1, 1)
    return np.asarray(encode(np.array(values, object)), object)


def host_context(folder="no such folder", tables=()):
    return HostContext(Confinement(folder), lambda: dict(tables))


def run_host_op(name, /, *inputs, context=None, **attributes):
    """As `run_op`. Pass one `context` to the ops that share resources."""
    op, arrays = op_for(name, inputs, attributes)
    kernel = numpy_kernels()[op.name]
    try:
        with np.errstate(all="ignore"):
            returned = kernel.plan(op, context or host_context(), [None] * len(arrays))(*arrays)
    except tf.Invalid as fault:
        raise fault.at(op) from None
    results = tuple(as_results(returned))
    return results[0] if len(results) == 1 else results
