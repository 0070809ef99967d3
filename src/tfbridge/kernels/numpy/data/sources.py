"""Datasets of tensors and of numbers."""

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import expect, shown
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy.data.dataset import HINTS, INFINITE, Element, Stream, new_dataset
from tfbridge.kernels.numpy.operands import scalar
from tfbridge.kernels.numpy_registry import numpy_kernel

_ENDLESS = np.iinfo(np.int64).max


def slices_of(components: Element) -> Stream:
    """Along the first axis, which all must share."""
    if len({each.shape[:1] for each in components}) != 1 or not components[0].ndim:
        shapes = ", ".join(shown(each.shape) for each in components)
        raise Invalid(f"needs tensors that have the same first size, but their shapes are {shapes}")
    return ([each[row, ...] for each in components] for row in range(len(components[0])))


def _first_size(components: Element, axis: int) -> int | None:
    return next((each.shape[axis] for each in components if each.ndim > axis), None)


@numpy_kernel("TensorDataset", ignores=HINTS)
def from_tensors(op: Operation, components: list[Array]) -> Array:
    return new_dataset(op, lambda: [components], 1, _first_size(components, 0))


@numpy_kernel("TensorSliceDataset", ignores=(*HINTS, "is_files"))
def from_slices(op: Operation, components: list[Array]) -> Array:
    slices_of(components)  # Shapes that do not fit are a fault even if no element is asked for.
    rows = _first_size(components, 1)
    return new_dataset(op, lambda: slices_of(components), len(components[0]), rows)


@numpy_kernel("ListDataset", ignores=HINTS)
def from_list(op: Operation, tensors: list[Array], *, output_types: tuple[DType, ...]) -> Array:
    width = len(output_types)
    expect(
        len(tensors) % width == 0, f"cannot make elements of {width} from {len(tensors)} tensors"
    )
    elements = [tensors[start : start + width] for start in range(0, len(tensors), width)]
    return new_dataset(op, lambda: elements, len(elements))


@numpy_kernel("RangeDataset", ignores=HINTS)
def from_range(
    op: Operation, start: Array, stop: Array, step: Array, *, output_types: tuple[DType, ...]
) -> Array:
    """One that stops at the largest integer, as `enumerate` makes, counts as infinite."""
    first, end, stride = scalar(start, "start"), scalar(stop, "stop"), scalar(step, "step")
    expect(stride != 0, "needs a step other than 0")
    numbers, dtype = range(first, end, stride), output_types[0]
    cardinality = INFINITE if end == _ENDLESS else max(-((first - end) // stride), 0)
    return new_dataset(
        op, lambda: ([np.array(each, np.int64).astype(dtype)] for each in numbers), cardinality
    )
