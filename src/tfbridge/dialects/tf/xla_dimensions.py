"""The `dimension_numbers` of the Xla ops, under XLA's names for their fields."""

from typing import NamedTuple, Self

from tfbridge.dialects.tf.xla_messages import integer_fields

Axes = tuple[int, ...]


class ConvolutionLayout(NamedTuple):
    """For a kernel, `batch` is the output features and `feature` is the input features."""

    batch: int
    feature: int
    spatial: Axes


class ConvolutionDimensions(NamedTuple):
    input: ConvolutionLayout
    kernel: ConvolutionLayout
    output: ConvolutionLayout

    @classmethod
    def parse(cls, serialized: str) -> Self:
        fields = _Fields(serialized)
        layouts = (
            ConvolutionLayout(fields.one(batch), fields.one(feature), fields.all(spatial))
            for batch, feature, spatial in ((7, 8, 11), (4, 3, 6), (9, 10, 12))
        )
        return cls(*layouts)


class DotDimensions(NamedTuple):
    lhs_contracting: Axes
    rhs_contracting: Axes
    lhs_batch: Axes
    rhs_batch: Axes

    @classmethod
    def parse(cls, serialized: str) -> Self:
        return cls(*map(_Fields(serialized).all, (1, 2, 3, 4)))


class IndexingDimensions(NamedTuple):
    """Of a gather. A scatter's have other names, and the same field numbers and meanings."""

    offset_dims: Axes
    collapsed_slice_dims: Axes
    start_index_map: Axes
    index_vector_dim: int
    operand_batching_dims: Axes
    start_indices_batching_dims: Axes

    @classmethod
    def parse(cls, serialized: str) -> Self:
        fields = _Fields(serialized)
        many = fields.all
        return cls(many(1), many(2), many(3), fields.one(4), many(5), many(6))


class _Fields:
    def __init__(self, serialized: str) -> None:
        self._values = integer_fields(serialized)

    def all(self, number: int) -> Axes:
        return tuple(self._values[number])

    def one(self, number: int) -> int:
        return (0, *self._values[number])[-1]
