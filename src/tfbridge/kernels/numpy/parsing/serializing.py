"""Tensors and sparse tensors as serialized TensorProtos."""

import math
from dataclasses import dataclass

import numpy as np

from tfbridge.dialects.tf import types
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank
from tfbridge.errors import Error
from tfbridge.formats import protos, tensors
from tfbridge.formats.varints import varints
from tfbridge.ir import Array, Operation, Type
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import bounded, items, scalar
from tfbridge.kernels.numpy.sparse.sparse_tensors import Sparse, check_inside, check_ordered, sparse
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel, object_array


@dataclass(frozen=True)
class _TensorVariant:
    """A variant that holds a tensor."""

    tensor: Array


def _serialized(tensor: Array, element: Type | None = None, lists_strings: bool = False) -> bytes:
    element = element or types.element_of(tensor.dtype)
    expect(tensors.is_array_element(element), f"cannot serialize a tensor of {element}")
    proto = protos.TensorProto(dtype=types.enum_from_type(element))
    tensors.write_shape(proto.tensor_shape, tensor.shape)
    if tensor.dtype != object:
        proto.tensor_content = tensor.tobytes()
    elif lists_strings:
        proto.string_val.extend(items(tensor))
    else:
        proto.tensor_content = varints(*map(len, items(tensor))) + b"".join(items(tensor))
    return bytes(proto.SerializeToString())


def _parsed(data: object, dtype: DType) -> Array:
    if isinstance(data, _TensorVariant):
        tensor = data.tensor
    elif not isinstance(data, bytes):
        raise Invalid("needs variants that hold tensors")
    else:
        try:
            proto = protos.parse_binary("TensorProto", data, "the string")
            bounded(*(dim.size for dim in proto.tensor_shape.dim))
            tensor = tensors.to_array(proto)
        except Error as fault:
            raise Invalid(f"cannot read a tensor: {fault}") from None
    expect(tensor.dtype == dtype, f"found a tensor of {tensor.dtype}, not of {dtype}")
    return tensor


@numpy_kernel("SerializeTensor")
def serialize_tensor(op: Operation, tensor: Array) -> Array:
    return boxed(
        _serialized(tensor, types.without_ref(op.operands[0].type.element), lists_strings=True)
    )


@numpy_kernel("ParseTensor")
def parse_tensor(serialized: Array, *, out_type: DType) -> Array:
    return _parsed(scalar(serialized, "a string"), out_type)


def as_variant(*parts: Array) -> Array:
    """A sparse tensor's indices, values and shape, as an element of a dataset holds them."""
    return object_array(list(map(_TensorVariant, parts)), (3,))


def _packed(op: Operation, parts: list[Sparse]) -> Array:
    pack = _TensorVariant if types.is_variant(op.result.type) else _serialized
    return object_array([pack(each) for part in parts for each in part.results()], (-1, 3))


@numpy_kernel("SerializeSparse")
def serialize_sparse(op: Operation, *operands: Array) -> Array:
    return _packed(op, [sparse(*operands)]).reshape(3)


@numpy_kernel("SerializeManySparse")
def serialize_sparse_rows(op: Operation, *operands: Array) -> Array:
    indices, values, shape = sparse(*operands)
    check_least_rank(shape, "a sparse tensor", 2)
    check_inside(indices, shape)
    check_ordered(indices)
    splits = rows.splits_of(np.bincount(indices[:, 0], minlength=bounded(shape[0])[0]))
    parts = zip(rows.cut(indices[:, 1:], splits), rows.cut(values, splits), strict=True)
    return _packed(op, [Sparse(*part, shape[1:]) for part in parts])


@numpy_kernel("DeserializeSparse", "DeserializeManySparse")
def deserialize_sparse(serialized: Array, *, dtype: DType) -> tuple[Array, ...]:
    """The parts are stacked, each padded to the largest."""
    expect(serialized.shape[-1:] == (3,) and serialized.size, "needs rows of three strings")
    index, outer = np.dtype(np.int64), serialized.shape[:-1]
    parts = [
        sparse(_parsed(indices, index), _parsed(values, dtype), _parsed(shape, index))
        for indices, values, shape in serialized.reshape(-1, 3).tolist()
    ]
    for part in parts:
        check_rank(part.shape, "sparse tensors", len(parts[0].shape))
    places = np.indices(outer).reshape(len(outer), math.prod(outer)).T
    places = places.repeat([len(part.values) for part in parts], axis=0)
    indices = np.column_stack([places, np.concatenate([part.indices for part in parts])])
    shape = (*outer, *map(max, zip(*(part.shape for part in parts), strict=True)))
    return Sparse(indices, np.concatenate([part.values for part in parts]), shape).results()
