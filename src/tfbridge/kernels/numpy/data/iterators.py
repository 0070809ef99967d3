"""Taking elements out of a dataset: by an iterator that lives as long as its call, or at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, plain
from tfbridge.dialects.tf.dimensions import spell
from tfbridge.ir import Array, Operation
from tfbridge.ir.types import shapes_compatible
from tfbridge.kernels.numpy.data.dataset import HINTS, Element, Stream, dataset_in
from tfbridge.kernels.numpy.state.variants import make_optional
from tfbridge.kernels.numpy_registry import boxed, held, numpy_kernel

random_counters: ContextVar[dict[str, Array]] = ContextVar("random_counters")
"""How far each seeded random op has got. It starts anew for each consumer of a dataset."""


@contextmanager
def consuming(counters: dict[str, Array]) -> Iterator[None]:
    token = random_counters.set(counters)
    try:
        yield
    finally:
        random_counters.reset(token)


class _Iterator:
    """The value of an iterator resource."""

    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.counters: dict[str, Array] = {}


def _iterator(handle: Array) -> _Iterator:
    return held(handle, _Iterator, "an iterator")


def as_declared(op: Operation, element: Element) -> list[Array]:
    """The element, if it is what `op` says that it gives. Later ops are tuned on that."""
    if "output_shapes" in op.attributes and "output_types" in op.attributes:
        shapes, dtypes = plain(op.attributes["output_shapes"]), plain(op.attributes["output_types"])
    else:
        shapes, dtypes = [t.shape for t in op.result_types], [t.dtype for t in op.result_types]
    if len(element) != len(dtypes):
        raise Invalid(f"declares {len(dtypes)} components, but got {len(element)}")
    for tensor, shape, dtype in zip(element, shapes, dtypes, strict=True):
        if tensor.dtype != dtype or not shapes_compatible(tensor.shape, shape):
            got = f"{tensor.dtype} {spell(tensor.shape)}"
            raise Invalid(
                f"declares a component as {np.dtype(dtype)} {spell(shape)}, but got {got}"
            )
    return list(element)


@numpy_kernel("AnonymousIterator", "AnonymousIteratorV3", ignores=HINTS)
def new_iterator() -> Array:
    return boxed(_Iterator())


@numpy_kernel("AnonymousIteratorV2", ignores=HINTS)
def new_iterator_and_deleter() -> tuple[Array, Array]:
    return new_iterator(), boxed(None)


@numpy_kernel("MakeIterator")
def make_iterator(dataset: Array, handle: Array) -> None:
    iterator = _iterator(handle)
    iterator.stream, iterator.counters = iter(dataset_in(dataset)), {}


@numpy_kernel("DeleteIterator")
def delete_iterator(handle: Array, deleter: Array) -> None:
    _iterator(handle).stream = None


def _advance(op: Operation, handle: Array) -> list[Array] | None:
    if (iterator := _iterator(handle)).stream is None:
        raise Invalid("is given an iterator that has no dataset")
    with consuming(iterator.counters):
        element = next(iterator.stream, None)
    return None if element is None else as_declared(op, element)


@numpy_kernel("IteratorGetNext", "IteratorGetNextSync", ignores=HINTS)
def get_next(op: Operation, handle: Array) -> list[Array]:
    if (element := _advance(op, handle)) is None:
        raise Invalid("asks for an element after the last")
    return element


@numpy_kernel("IteratorGetNextAsOptional", ignores=HINTS)
def get_next_as_optional(op: Operation, handle: Array) -> Array:
    return make_optional(_advance(op, handle))


@numpy_kernel("DatasetToSingleElement", ignores=HINTS)
def single_element(op: Operation, handle: Array) -> list[Array]:
    with consuming({}):
        elements = list(islice(dataset_in(handle), 2))
    if len(elements) != 1:
        raise Invalid(
            f"needs a dataset of one element, but it has {'more' if elements else 'none'}"
        )
    return as_declared(op, elements[0])


@numpy_kernel("DatasetCardinality")
def cardinality(handle: Array) -> int:
    return dataset_in(handle).cardinality
