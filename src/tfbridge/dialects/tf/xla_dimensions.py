"""The `dimension_numbers` of the Xla ops, which hold serialized protobuf messages of integers."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import to_bytes

Axes = tuple[int, ...]

_VARINT, _PACKED = 0, 2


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
        self._values: dict[int, list[int]] = {}
        data = iter(to_bytes(serialized))
        for tag in (numbers := _varints(data)):
            value = next(numbers, None)
            if value is None or tag & 7 not in (_VARINT, _PACKED):
                raise _damaged()
            values = [value]
            if tag & 7 == _PACKED:
                packed = [byte for _, byte in zip(range(value), data, strict=False)]
                if len(packed) < value:
                    raise _damaged()
                values = list(_varints(iter(packed)))
            self._values.setdefault(tag >> 3, []).extend(values)

    def all(self, number: int) -> Axes:
        return tuple(self._values.get(number, ()))

    def one(self, number: int) -> int:
        return (0, *self.all(number))[-1]


def _varints(data: Iterator[int]) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0
    if shift:
        raise _damaged()


def _damaged() -> Invalid:
    return Invalid("has dimension_numbers that are not a serialized message of XLA")
