"""The shapes of what goes into and comes out of variables and lists."""

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.dimensions import merge_shapes
from tfbridge.dialects.tf.types import VariantType, refine, subtype
from tfbridge.ir import Dim, Operation, Shape, TensorType, Type, Value


def _held_shape(handle: Value) -> Shape:
    held = subtype(handle.type)
    return None if held is None else held.shape


def _stacked(count: Dim, item: Shape) -> Shape:
    return None if item is None else (count, *item)


def _length(vector: Value) -> Dim:
    return (vector.type.shape or (None,))[0]


@shape_rule("tf.VarHandleOp", "tf.VarIsInitializedOp", "tf.TensorListLength")
def _scalar(op: Operation, known: Known) -> Shape:
    return ()


@shape_rule("tf.ReadVariableOp")
def _read(op: Operation, known: Known) -> Inferred:
    held = subtype(op.operands[0].type)
    if held is not None and held.element is not op.result.type.element:
        return refine(op.result.type, held) or held.shape
    return _held_shape(op.operands[0])


@shape_rule("tf.VariableShape")
def _variable_shape(op: Operation, known: Known) -> Shape:
    shape = _held_shape(op.operands[0])
    return (None if shape is None else len(shape),)


@shape_rule("tf.ResourceGather")
def _gather(op: Operation, known: Known) -> Shape:
    params, indices = _held_shape(op.operands[0]), op.operands[1].type.shape
    if params is None or indices is None:
        return None
    batch = attribute(op, "batch_dims")
    batch += len(indices) if batch < 0 else 0
    if not 0 <= batch < len(params) or batch > len(indices):
        raise Invalid(f"cannot gather with {batch} batch dimensions from a rank of {len(params)}")
    return (*params[:batch], *indices[batch:], *params[batch + 1 :])


@shape_rule("tf.ResourceGatherNd")
def _gather_nd(op: Operation, known: Known) -> Shape:
    params, indices = _held_shape(op.operands[0]), op.operands[1].type.shape
    if params is None or not indices or (depth := indices[-1]) is None:
        return None
    if depth > len(params):
        raise Invalid(f"has indices of length {depth} for a rank of {len(params)}")
    return (*indices[:-1], *params[depth:])


def _list_of(element: Type, item: Shape) -> Type:
    return TensorType((), VariantType((TensorType(item, element),)))


@shape_rule("tf.EmptyTensorList", "tf.TensorListReserve")
def _new_list(op: Operation, known: Known) -> Inferred:
    held = subtype(op.result.type)
    element = held.element if held else op.attributes.get("element_dtype")
    return _list_of(element, known.as_shape(op.operands[0])) if isinstance(element, Type) else ()


@shape_rule("tf.TensorListFromTensor")
def _list_from_tensor(op: Operation, known: Known) -> Type:
    """Items that are written later need only fit the declared shape."""
    tensor, declared = op.operands[0].type, known.as_shape(op.operands[1])
    if tensor.shape == ():
        raise Invalid("cannot make a list of a scalar")
    merge_shapes(tensor.shape and tensor.shape[1:], declared, "the shapes of the items")
    return _list_of(tensor.element, declared)


@shape_rule("tf.TensorListScatter", "tf.TensorListScatterV2")
def _scattered_list(op: Operation, known: Known) -> Type:
    return _list_of(op.operands[0].type.element, known.as_shape(op.operands[2]))


@shape_rule(
    "tf.TensorListPushBack",
    "tf.TensorListResize",
    "tf.TensorListScatterIntoExistingList",
    "tf.TensorListSetItem",
)
def _same_list(op: Operation, known: Known) -> Type:
    return op.operands[0].type.with_shape(())


def _item_shape(op: Operation, known: Known) -> Shape:
    """For the ops that take a list first and the shape of its items last."""
    stated = known.as_shape(op.operands[-1])
    return merge_shapes(_held_shape(op.operands[0]), stated, "the shapes of the items")


shape_rule("tf.TensorListGetItem")(_item_shape)


@shape_rule("tf.TensorListPopBack")
def _pop(op: Operation, known: Known) -> list[Inferred]:
    return [_same_list(op, known), _item_shape(op, known)]


@shape_rule("tf.TensorListStack")
def _stack(op: Operation, known: Known) -> Shape:
    count = attribute(op, "num_elements")
    return _stacked(count if count >= 0 else None, _item_shape(op, known))


@shape_rule("tf.TensorListGather")
def _gather_items(op: Operation, known: Known) -> Shape:
    return _stacked(_length(op.operands[1]), _item_shape(op, known))


@shape_rule("tf.TensorListConcat", "tf.TensorListConcatV2")
def _concatenate_items(op: Operation, known: Known) -> list[Inferred]:
    item = _held_shape(op.operands[0])
    return [_stacked(None, item[1:] if item else None), (None,)]
