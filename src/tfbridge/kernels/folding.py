"""Computing an op at compile time by its NumPy kernel: for folders, and to prepare weights."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid, as_results
from tfbridge.dialects.tf.types import RefType, ResourceType, VariantType
from tfbridge.ir import Array, Operation
from tfbridge.kernels.numpy_registry import NumpyKernel, find_numpy_kernel

_KEEP_SPLATS = traits.UNARY | traits.BROADCASTING
_STATEFUL = (RefType, ResourceType, VariantType)


def _stateless_kernel(op: Operation) -> NumpyKernel | None:
    if any(isinstance(each.type.element, _STATEFUL) for each in (*op.operands, *op.results)):
        return None
    kernel = find_numpy_kernel(op)
    return None if kernel is None or kernel.needs_context else kernel


def can_evaluate(op: Operation) -> bool:
    return _stateless_kernel(op) is not None


def evaluate(op: Operation, operands: Sequence[Array]) -> list[Array] | None:
    """None if no kernel takes the op, or the op fails."""
    if (kernel := _stateless_kernel(op)) is None:
        return None
    try:
        with np.errstate(all="ignore"):
            if op.name not in _KEEP_SPLATS or not any(0 in each.strides for each in operands):
                return as_results(kernel.plan(op, None, operands)(*operands))
            shape = np.broadcast_shapes(*[each.shape for each in operands])
            distinct = list(map(_without_repeats, operands))
            return [np.broadcast_to(kernel.plan(op, None, distinct)(*distinct), shape)]
    except (Invalid, MemoryError, *NUMPY_FAULTS):
        return None


def _without_repeats(x: Array) -> Array:
    return x[(*[slice(None if stride else 1) for stride in x.strides], ...)]
