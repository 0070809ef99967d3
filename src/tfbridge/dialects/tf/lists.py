"""The ops on tensor lists: their names, their kinds, and where they have the items."""

from tfbridge.dialects.tf.arguments import named_operands
from tfbridge.ir import Operation, Type, Value

EMPTY, RESERVE = "tf.EmptyTensorList", "tf.TensorListReserve"
FROM_TENSOR, SPLIT = "tf.TensorListFromTensor", "tf.TensorListSplit"
PUSH, POP = "tf.TensorListPushBack", "tf.TensorListPopBack"
GET, SET = "tf.TensorListGetItem", "tf.TensorListSetItem"
STACK, GATHER = "tf.TensorListStack", "tf.TensorListGather"
RESIZE, SCATTER_INTO = "tf.TensorListResize", "tf.TensorListScatterIntoExistingList"
LENGTH, ELEMENT_SHAPE = "tf.TensorListLength", "tf.TensorListElementShape"
APPEND, PLACEHOLDER = "tf.TensorListConcatLists", "tf.FakeParam"
SCATTERS = ("tf.TensorListScatter", "tf.TensorListScatterV2")
CONCATS = ("tf.TensorListConcat", "tf.TensorListConcatV2")

MAKERS = (EMPTY, RESERVE, FROM_TENSOR, SPLIT, *SCATTERS)
UPDATERS = (PUSH, POP, SET, RESIZE, SCATTER_INTO)
"""Their first result is a new version of their first operand."""
READERS = (GET, STACK, GATHER, LENGTH, ELEMENT_SHAPE, *CONCATS)

NEVER_GROWS = "_never_grows"
"""On a `SCATTER_INTO` whose indices have been checked to lie inside its list."""

# Where an op has items: among its operands or results, and under how many leading axes.
_WRITTEN = {
    PUSH: (1, 0),
    SET: (2, 0),
    SCATTER_INTO: (1, 1),
    **dict.fromkeys((FROM_TENSOR, *SCATTERS), (0, 1)),
}
_READ = {POP: (1, 0), GET: (0, 0), STACK: (0, 1), GATHER: (0, 1)}
WRITERS = tuple(_WRITTEN)


def item_of(op: Operation) -> tuple[Value, int] | None:
    """The items that `op` writes or reads, and how many leading axes count them."""
    if place := _WRITTEN.get(op.name):
        return op.operands[place[0]], place[1]
    if place := _READ.get(op.name):
        return op.results[place[0]], place[1]
    return None


def item_type(op: Operation) -> Type | None:
    """The type of each item that `op` writes or reads."""
    if (place := item_of(op)) is None:
        return None
    type = place[0].type
    return type.with_shape(None if type.shape is None else type.shape[place[1] :])


def declared_shape(op: Operation) -> Value | None:
    """The operand in which a list op states the shape of the items."""
    found: Value | None = named_operands(op).get("element_shape")
    return found


def may_grow_on_write(op: Operation) -> bool:
    """Whether it is a `SET` that lengthens its list to reach the index."""
    return bool(op.attributes.get("resize_if_index_out_of_bounds"))
