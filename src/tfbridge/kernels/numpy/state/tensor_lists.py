"""TensorLists of any length, whose elements may differ in shape."""

import functools

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation, Shape
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy.state.lists import (
    Item,
    TensorList,
    list_in,
    merged_shape,
    pieces,
    position,
    stacked,
    unstacked,
    unwritten,
)
from tfbridge.kernels.numpy_registry import Known, Runner, boxed, numpy_kernel, object_array


def _shape(sizes: Array) -> Shape:
    return tuple(None if size < 0 else size for size in sizes.tolist()) if sizes.ndim else None


def _count(number: Array) -> int:
    if number.ndim or number < 0:
        raise Invalid(f"needs a number of elements, not {number.tolist()}")
    return int(number)


def _filled(items: list[Item], dtype: DType, shape: Shape) -> Array:
    for found in {item.shape for item in items if item is not None}:
        merged_shape(shape, found)
    return boxed(TensorList(items, dtype, shape))


def _item(source: TensorList, number: int, element_shape: Array) -> Array:
    if (item := source.items[number]) is not None:
        return item
    shape = merged_shape(source.shape, _shape(element_shape))
    if shape is None or None in shape:
        written = {each.shape for each in source.items if each is not None}
        shape = functools.reduce(merged_shape, written, shape)
    return unwritten(shape, source.dtype)


def _dtype_made(op: Operation) -> DType:
    if (element := tf.subtype(op.result.type)) is None:
        raise Invalid("does not say what its list holds")
    return element.dtype


@numpy_kernel("EmptyTensorList", ignores=("element_dtype",))
def empty(op: Operation, element_shape: Array, max_num_elements: Array) -> Array:
    return boxed(TensorList([], _dtype_made(op), _shape(element_shape), int(max_num_elements)))


@numpy_kernel("TensorListReserve", ignores=("element_dtype",))
def reserve(op: Operation, element_shape: Array, num_elements: Array) -> Array:
    return boxed(TensorList([None] * _count(num_elements), _dtype_made(op), _shape(element_shape)))


@numpy_kernel("TensorListFromTensor")
def from_tensor(tensor: Array, element_shape: Array) -> Array:
    return _filled(unstacked(tensor), tensor.dtype, _shape(element_shape))


@numpy_kernel("TensorListSplit")
def split(tensor: Array, element_shape: Array, lengths: Array) -> Array:
    return _filled(pieces(tensor, lengths), tensor.dtype, _shape(element_shape))


@numpy_kernel("TensorListLength")
def length(handle: Array) -> int:
    return len(list_in(handle).items)


@numpy_kernel("TensorListElementShape")
def shape_of_elements(handle: Array) -> Array:
    shape = list_in(handle).shape
    return np.array(-1 if shape is None else [-1 if size is None else size for size in shape])


@numpy_kernel("TensorListPushBack")
def push_back(handle: Array, tensor: Array) -> Array:
    source = list_in(handle, tensor.dtype)
    merged_shape(source.shape, tensor.shape)
    if 0 <= source.limit <= len(source.items):
        raise Invalid(f"adds to a list that is full, with {source.limit} elements")
    return boxed(source.spliced(len(source.items), 0, [tensor]))


@numpy_kernel("TensorListPushBackBatch")
def push_back_batch(handles: Array, tensor: Array) -> Array:
    pairs = zip(handles, range(len(tensor)), strict=True)
    return object_array([push_back(boxed(each), tensor[n, ...]).item() for each, n in pairs])


@numpy_kernel("TensorListPopBack")
def pop_back(handle: Array, element_shape: Array) -> tuple[Array, Array]:
    source = list_in(handle)
    if (last := len(source.items) - 1) < 0:
        raise Invalid("takes from a list that is empty")
    item = _item(source, last, element_shape)
    return boxed(source.spliced(last, 1, [])), item


@numpy_kernel("TensorListGetItem")
def get_item(known: Known, *, element_dtype: DType) -> Runner:
    def run(handle: Array, index: Array, element_shape: Array) -> Array:
        source = list_in(handle, element_dtype)
        return _item(source, position(index, len(source.items)), element_shape)

    return run


@numpy_kernel("TensorListSetItem")
def set_item(known: Known, *, resize_if_index_out_of_bounds: bool) -> Runner:
    def run(handle: Array, index: Array, item: Array) -> Array:
        source = list_in(handle, item.dtype)
        merged_shape(source.shape, item.shape)
        count = len(source.items)
        if resize_if_index_out_of_bounds and int(index) >= count:
            return boxed(source.spliced(count, 0, [*[None] * (int(index) - count), item]))
        return boxed(source.spliced(position(index, count), 1, [item]))

    return run


@numpy_kernel("TensorListResize")
def resize(handle: Array, size: Array) -> Array:
    source, wanted = list_in(handle), _count(size)
    kept = min(count := len(source.items), wanted)
    return boxed(source.spliced(kept, count - kept, [None] * (wanted - kept)))


@numpy_kernel("TensorListStack")
def stack(handle: Array, element_shape: Array, *, element_dtype: DType, num_elements: int) -> Array:
    source = list_in(handle, element_dtype)
    if num_elements not in (-1, len(source.items)):
        raise Invalid(f"expects {num_elements} elements, but the list has {len(source.items)}")
    return stacked(source.items, merged_shape(source.shape, _shape(element_shape)), source.dtype)


@numpy_kernel("TensorListGather")
def gather(handle: Array, indices: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    source = list_in(handle, element_dtype)
    chosen = [source.items[position(each, len(source.items))] for each in indices.flat]
    return stacked(chosen, merged_shape(source.shape, _shape(element_shape)), source.dtype)


@numpy_kernel("TensorListScatterIntoExistingList")
def scatter_into(handle: Array, tensor: Array, indices: Array) -> Array:
    source = list_in(handle, tensor.dtype)
    items = source.items + [None] * (int(indices.max(initial=-1)) + 1 - len(source.items))
    for index, row in zip(indices.tolist(), unstacked(tensor), strict=True):
        items[position(index, len(items))] = row
    return boxed(source.holding(items))


@numpy_kernel("TensorListScatter", "TensorListScatterV2")
def scatter(tensor: Array, indices: Array, element_shape: Array, size: Array | int = -1) -> Array:
    if size != -1:
        position(int(indices.max(initial=0)), max(int(size), not indices.size))
    blank = TensorList([None] * int(size), tensor.dtype, _shape(element_shape))
    return scatter_into(boxed(blank), tensor, indices)


def _concatenated(source: TensorList, shape: Shape, leading: list[int]) -> tuple[Array, Array]:
    shape = merged_shape(source.shape, shape)
    written = [item for item in source.items if item is not None]
    if shape == () or any(not item.ndim for item in written):
        raise Invalid("cannot join scalars")
    tail = functools.reduce(merged_shape, {item.shape[1:] for item in written}, shape and shape[1:])
    row, first = unwritten(tail, source.dtype), shape[0] if shape else None
    if first is None and not leading and len({len(item) for item in written}) == 1:
        first = len(written[0])
    parts = []
    for number, item in enumerate(source.items):
        count = leading[number] if first is None and number < len(leading) else first
        parts.append(unwritten((count, *row.shape), source.dtype) if item is None else item)
    return np.concatenate([row[None][:0], *parts]), np.array([len(each) for each in parts])


@numpy_kernel("TensorListConcat")
def concat(handle: Array, *, element_shape: Shape) -> tuple[Array, Array]:
    return _concatenated(list_in(handle), element_shape, [])


@numpy_kernel("TensorListConcatV2")
def concat_v2(handle: Array, element_shape: Array, leading_dims: Array) -> tuple[Array, Array]:
    return _concatenated(list_in(handle), _shape(element_shape), leading_dims.tolist())


@numpy_kernel("TensorListConcatLists")
def concat_lists(first: Array, second: Array, *, element_dtype: DType) -> Array:
    def joined(*pair: object) -> TensorList:
        one, other = (list_in(boxed(each), element_dtype) for each in pair)
        return one.holding(one.items + other.items)

    pairs = zip(first.flat, second.flat, strict=True)
    return object_array([joined(*pair) for pair in pairs], first.shape)
