"""The value of a dataset: a recipe for a stream of elements, which nothing runs until asked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tfbridge.dialects.tf.calling import Invalid, plain
from tfbridge.ir import Array, Operation
from tfbridge.kernels.numpy.operands import scalar
from tfbridge.kernels.numpy_registry import boxed, held

Element = Sequence[Array]
"""A tensor for each component."""
Stream = Iterator[Element]

INFINITE, UNKNOWN = -1, -2
"""The cardinalities that are not counts."""

HINTS = (
    *("metadata", "output_shapes", "output_types", "replicate_on_split", "parallel_copy"),
    *("deterministic", "sloppy", "force_synchronous", "use_default_device"),
    *("use_inter_op_parallelism", "use_unbounded_threadpool"),
)
"""Attributes that describe a stage, or say how TensorFlow may spread its work over threads."""


@dataclass(frozen=True)
class Dataset:
    """A recipe for a stream of elements. Each iteration over it starts anew."""

    op: Operation
    """What made it, and is blamed for its faults."""
    start: Callable[[], Iterable[Element]]
    cardinality: int = UNKNOWN
    rows: int | None = None
    """The first size of every element, where TensorFlow knows it beforehand."""

    def __iter__(self) -> Stream:
        # Starting is not put off, since a shuffle draws its seeds then.
        return self._located(self.start())

    def _located(self, elements: Iterable[Element]) -> Stream:
        try:
            yield from elements
        except Invalid as fault:
            raise fault.at(self.op) from None


def dataset_in(handle: Array) -> Dataset:
    return held(handle, Dataset, "a dataset")


def new_dataset(
    op: Operation,
    start: Callable[[], Iterable[Element]],
    cardinality: int = UNKNOWN,
    rows: int | None = None,
) -> Array:
    """The result of `op`. Without `rows`, the shapes that it declares give them."""
    if rows is None:
        shapes = plain(op.attributes.get("output_shapes", ()))
        rows = next((shape[0] for shape in shapes if shape and shape[0] is not None), None)
    return boxed(Dataset(op, start, cardinality, rows))


def selection(
    op: Operation,
    source: Dataset,
    select: Callable[[Stream], Iterable[Element]],
    cardinality: int = UNKNOWN,
) -> Array:
    """A dataset of elements of `source`, which keep their shapes."""
    return new_dataset(op, lambda: select(iter(source)), cardinality, source.rows)


def positive(operand: Array, what: str) -> int:
    value: int = scalar(operand, what)
    if value < 1:
        raise Invalid(f"needs {what} to be 1 or more, not {value}")
    return value
