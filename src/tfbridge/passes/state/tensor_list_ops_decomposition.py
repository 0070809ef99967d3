from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Builder, Hook, Operation, Value, module_pass
from tfbridge.passes.state.containers import buffers
from tfbridge.passes.state.containers.checked_lists import decompose_with_checks
from tfbridge.passes.state.containers.decomposition import Decomposition, Parts, Rule

_rule = Hook[Rule]()


@module_pass("tf-tensor-list-ops-decomposition")
def tensor_list_ops_decomposition(module: Operation, *, strict: bool = False) -> None:
    """Models each bounded tensor list in @main as a dense buffer and a length.

    `strict` is for compiling, once calls are inlined and control flow has regions. It derives
    element shapes and bounds from how each list is used, inferring shapes as it goes, and checks
    every index and length when the program runs. Lists of strings, and those that other ops
    take, stay as they are.
    """
    if strict:
        decompose_with_checks(module)
    else:
        _Lists(module).run_on_main(module)


class _Lists(Decomposition):
    noun, suffix = "tensor list", "_tensorlist_decomposed"
    is_value = True

    def rule(self, op: Operation) -> Rule | None:
        is_on_lists = op.name not in ("tf.AddN", "tf.ZerosLike") or tf.is_variant(op.result.type)
        return _rule.get(op.name) if is_on_lists else None

    def size(self, op: Operation) -> Value:
        return self.parts_of(op).extras[0]

    def buffer(self, op: Operation) -> Value:
        self.parts_of(op)
        return op.operands[0]

    def new(self, buffer: Value, size: Value, is_fixed: bool = False) -> Sequence[Value]:
        self.parts[buffer] = Parts([size], is_fixed)
        return [buffer]

    def updated(self, op: Operation, buffer: Value) -> Sequence[Value]:
        return self.new(buffer, self.size(op), self.parts_of(op).is_fixed)

    def check_resizable(self, op: Operation) -> None:
        if self.parts_of(op).is_fixed:
            raise op.error("changes the length of a list of fixed size", "use the option strict")


@_rule("tf.EmptyTensorList", "tf.TensorListReserve")
def _create(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    shape, count = op.operands
    item = tf.subtype(op.result.type)
    if item is not None and not item.is_static:
        item = item.with_shape(Known().as_shape(shape))
    item = buffers.static_item(op, item)
    buffer = buffers.zeros(b, buffers.buffer_type(buffers.constant_capacity(op, count), item))
    if op.name == "tf.EmptyTensorList":
        return lists.new(buffer, buffers.vector(b, 0))
    return lists.new(buffer, tf.reshape(b, count, [1]), is_fixed=True)


@_rule("tf.TensorListFromTensor")
def _from_tensor(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    count = buffers.static_item(op, op.operands[0].type).dims[0]
    return lists.new(buffers.copy(b, op.operands[0]), buffers.vector(b, count), is_fixed=True)


@_rule("tf.TensorListPushBack")
def _push(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    lists.check_resizable(op)
    buffer = buffers.set_row(b, op.operands[0], lists.size(op), op.operands[1])
    return lists.new(buffer, buffers.step(b, "tf.AddV2", lists.size(op)))


@_rule("tf.TensorListPopBack")
def _pop(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    lists.check_resizable(op)
    buffer, size = buffers.copy(b, op.operands[0]), buffers.step(b, "tf.Sub", lists.size(op))
    return [*lists.new(buffer, size), buffers.get_row(b, buffer, size)]


@_rule("tf.TensorListGetItem")
def _get(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    return [buffers.get_row(b, lists.buffer(op), tf.reshape(b, op.operands[1], [1]))]


@_rule("tf.TensorListSetItem")
def _set(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    if tf.attribute(op, "resize_if_index_out_of_bounds"):
        raise op.error("may grow its list, which a buffer cannot", "use the option strict")
    index = tf.reshape(b, op.operands[1], [1])
    return lists.updated(op, buffers.set_row(b, lists.buffer(op), index, op.operands[2]))


@_rule("tf.TensorListLength")
def _length(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    if lists.parts_of(op).is_fixed:
        return [tf.constant(b, op.operands[0].type.dims[0])]
    return [tf.reshape(b, lists.size(op), ())]


@_rule("tf.TensorListElementShape")
def _element_shape(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    return [tf.constant(b, lists.buffer(op).type.dims[1:], op.result.type.element)]


@_rule("tf.TensorListStack")
def _stack(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    return [lists.buffer(op)]


@_rule("tf.TensorListGather")
def _gather(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    return [buffers.gather(b, lists.buffer(op), op.operands[1])]


@_rule("tf.TensorListScatterIntoExistingList")
def _scatter(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value]:
    _, items, indices = op.operands
    return lists.updated(op, buffers.scatter(b, lists.buffer(op), indices, items))


@_rule("tf.AddN", "tf.ZerosLike")
def _on_buffers(lists: _Lists, b: Builder, op: Operation) -> Sequence[Value] | None:
    if op.operands[0] not in lists.parts:
        return None
    return lists.updated(op, b.value(op.name, op.operands, op.operands[0].type))
