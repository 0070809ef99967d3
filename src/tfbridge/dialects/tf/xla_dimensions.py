"""The `dimension_numbers` of the Xla ops, under XLA's names for their fields."""

from functools import cache
from typing import Any, NamedTuple, Self

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import to_bytes

Axes = tuple[int, ...]

_FIELD_NUMBERS = range(1, 13)


class ConvolutionDimensions(NamedTuple):
    """XLA's dimension numbers of a convolution."""

    input: Layout
    kernel: Layout
    """Its `batch` is the output features, and its `feature` the input features."""
    output: Layout

    @classmethod
    def parse(cls, serialized: str) -> Self:
        fields = _Fields(serialized)
        layouts = (
            Layout(fields.one(batch), fields.one(feature), fields.all(spatial))
            for batch, feature, spatial in ((7, 8, 11), (4, 3, 6), (9, 10, 12))
        )
        return cls(*layouts)


class DotDimensions(NamedTuple):
    """XLA's dimension numbers of a general dot product."""

    lhs_contracting: Axes
    rhs_contracting: Axes
    lhs_batch: Axes
    rhs_batch: Axes

    @classmethod
    def parse(cls, serialized: str) -> Self:
        return cls(*map(_Fields(serialized).all, (1, 2, 3, 4)))


class IndexingDimensions(NamedTuple):
    """XLA's dimension numbers of a gather.

    A scatter's have other names, and the same field numbers and meanings.
    """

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


@cache
def _message_class() -> Any:
    """One schema serves them all: a list of integers reads a single one too."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="numbers.proto", syntax="proto3")
    message = file.message_type.add(name="Numbers")
    for number in _FIELD_NUMBERS:
        message.field.add(
            name=f"f{number}", number=number, type=field.TYPE_INT64, label=field.LABEL_REPEATED
        )
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Numbers"))


class _Fields:
    """The integers of a serialized protocol buffer, by field number."""

    def __init__(self, serialized: str) -> None:
        from google.protobuf.message import DecodeError

        try:
            self._message = _message_class().FromString(to_bytes(serialized))
        except DecodeError:
            raise Invalid("has dimension numbers that cannot be read") from None

    def all(self, number: int) -> Axes:
        return tuple(getattr(self._message, f"f{number}"))

    def one(self, number: int) -> int:
        """A zero is not stored."""
        return (0, *self.all(number))[-1]
