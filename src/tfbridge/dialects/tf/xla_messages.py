"""Reading XLA's dimension numbers, which `Xla*` ops hold as serialized protocol buffers."""

from functools import cache
from typing import Any

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import to_bytes

_FIELD_NUMBERS = range(1, 13)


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


def integer_fields(serialized: str) -> dict[int, list[int]]:
    """The integers under each field number. A single one that is zero is left out."""
    from google.protobuf.message import DecodeError

    try:
        message = _message_class().FromString(to_bytes(serialized))
    except DecodeError:
        raise Invalid("has dimension numbers that cannot be read") from None
    return {number: list(getattr(message, f"f{number}")) for number in _FIELD_NUMBERS}
