"""Stacks and TensorArrays as variables that hold tensor lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.variables import LOCAL, assign, local_variable, read, require
from tfbridge.ir import Builder, Hook, Operation, Shape, TensorType, Type, Value, f32, i32, i64
from tfbridge.passes.state.variables.handles import forward_handles
from tfbridge.passes.state.variables.terms import Term


@dataclass
class _Array:
    variable: Value
    element: Type
    grows: bool = False
    accumulates: bool = False
    gradients: dict[str, "_Array"] = field(default_factory=dict)

    def item(self, b: Builder, name: str, *operands: Value) -> Value:
        return b.value(name, [read(b, self.variable), *operands], TensorType(None, self.element))

    def update(self, b: Builder, name: str, *operands: Value, **attributes: bool) -> None:
        old = read(b, self.variable)
        assign(b, self.variable, b.value(name, [old, *operands], old.type, **attributes))

    def length(self, b: Builder) -> Value:
        return tf.build(b, "TensorListLength", read(b, self.variable))


_stack_rule = Hook[Callable[[Builder, Operation, _Array], Sequence[Value]]]()
_array_rule = Hook[Callable[[Builder, Operation, _Array], Sequence[Value]]]()


def list_type(element: Type) -> Type:
    return TensorType((), tf.VariantType((TensorType(None, element),)))


def shape_operand(b: Builder, shape: Shape = None) -> Value:
    sizes = -1 if shape is None else [-1 if size is None else size for size in shape]
    return tf.constant(b, sizes, i32)


def _holding(b: Builder, contents: Value) -> Value:
    variable = local_variable(b, contents.type)
    assign(b, variable, contents)
    return variable


def _apply(
    function: Operation,
    rules: Hook[Callable[[Builder, Operation, _Array], Sequence[Value]]],
    arrays: dict[Value, _Array],
) -> None:
    for op in function.walk() if arrays else ():
        if rule := rules.get(op.name):
            if op.operands[0] not in arrays:
                raise op.error(
                    "works on a handle that cannot be traced to the op that made it",
                    "it must be the same one on every path, and not be fed",
                )
            op.replace(rule(Builder.before(op), op, arrays[op.operands[0]]))


# Stacks


def stacks_to_lists(module: Operation) -> None:
    for function in func.functions(module):
        stacks = {}
        for op in function.walk("tf.StackV2"):
            b, element = Builder.before(op), op.attributes["elem_type"]
            operands = [shape_operand(b), op.operands[0]]
            variable = _holding(b, b.value("tf.EmptyTensorList", operands, list_type(element)))
            stacks[variable] = _Array(variable, element)
            op.replace([variable])
        if stacks:
            forward_handles(function)
        _apply(function, _stack_rule, stacks)


@_stack_rule("tf.StackPushV2")
def _push(b: Builder, op: Operation, stack: _Array) -> Sequence[Value]:
    stack.update(b, "tf.TensorListPushBack", op.operands[1])
    return op.operands[1:]


@_stack_rule("tf.StackPopV2")
def _pop(b: Builder, op: Operation, stack: _Array) -> Sequence[Value]:
    old = read(b, stack.variable)
    pop = b.create("tf.TensorListPopBack", [old, shape_operand(b)], [old.type, op.result.type])
    assign(b, stack.variable, pop.results[0])
    return pop.results[1:]


@_stack_rule("tf.StackCloseV2")
@_array_rule("tf.TensorArrayCloseV3")
def _close(b: Builder, op: Operation, array: _Array) -> Sequence[Value]:
    return []


# TensorArrays


def arrays_to_lists(module: Operation) -> None:
    for function in func.functions(module):
        arrays = {each.variable: each for each in map(_create, function.walk("tf.TensorArrayV3"))}
        if not arrays:
            continue
        forward_handles(function)
        for op in function.walk("tf.TensorArrayGradV3"):
            if array := arrays.get(op.operands[0]):
                gradient = _gradient(op, array)
                arrays[gradient.variable] = gradient
        forward_handles(function)
        _apply(function, _array_rule, arrays)


def _create(op: Operation) -> _Array:
    b, element = Builder.before(op), op.attributes["dtype"]
    operands = [shape_operand(b, tf.attribute(op, "element_shape").shape), op.operands[0]]
    variable = _holding(b, b.value("tf.TensorListReserve", operands, list_type(element)))
    grows = tf.attribute(op, "dynamic_size")
    op.replace([variable, tf.constant(b, 0, f32)])
    return _Array(variable, element, grows)


def _gradient(op: Operation, array: _Array) -> _Array:
    """It starts as the array does, with zeros, and has the array's length when it is asked for."""
    if (source := op.attributes["source"]) not in array.gradients:
        creation = array.variable.defined_by(LOCAL)
        assert creation is not None and creation.next is not None
        variable = _holding(Builder.after(creation.next), creation.next.operands[1])
        array.gradients[source] = _Array(variable, array.element, accumulates=True)
    gradient = array.gradients[source]
    if array.grows:
        b = Builder.before(op)
        gradient.update(b, "tf.TensorListResize", array.length(b))
    op.replace([gradient.variable, op.operands[1]])
    return gradient


@_array_rule("tf.TensorArrayReadV3")
def _read(b: Builder, op: Operation, array: _Array) -> Sequence[Value]:
    return [array.item(b, "tf.TensorListGetItem", op.operands[1], shape_operand(b))]


@_array_rule("tf.TensorArrayWriteV3")
def _write(b: Builder, op: Operation, array: _Array) -> Sequence[Value]:
    _, index, item, flow = op.operands
    if array.accumulates:
        old = array.item(b, "tf.TensorListGetItem", index, tf.build(b, "Shape", item))
        item = tf.build(b, "AddV2", old, item)
    array.update(b, "tf.TensorListSetItem", index, item, resize_if_index_out_of_bounds=array.grows)
    return [flow]


@_array_rule("tf.TensorArrayGatherV3")
def _gather(b: Builder, op: Operation, array: _Array) -> Sequence[Value]:
    shape = shape_operand(b, tf.attribute(op, "element_shape").shape)
    return [array.item(b, "tf.TensorListGather", op.operands[1], shape)]


@_array_rule("tf.TensorArrayScatterV3")
def _scatter(b: Builder, op: Operation, array: _Array) -> Sequence[Value]:
    _, indices, items, flow = op.operands
    if not array.grows:
        last = Term(b, tf.build(b, "Max", indices, tf.constant(b, 0)))
        fits = last < Term(b, array.length(b))
        require(b, fits.value, "writes element", last.value, "of a TensorArray that ends before it")
    if array.accumulates:
        # As a dense sum, so that a repeated index counts again.
        sums = tf.build(b, "UnsortedSegmentSum", items, indices, array.length(b))
        _merge(b, array, "tf.TensorListFromTensor", sums, shape_operand(b))
    else:
        marks = {} if array.grows else {lists.NEVER_GROWS: True}
        array.update(b, lists.SCATTER_INTO, items, indices, **marks)
    return [flow]


def _merge(b: Builder, array: _Array, maker: str, *operands: Value) -> None:
    """Writes every item, from the list that `maker` makes."""
    contents = b.value(maker, operands, list_type(array.element))
    if array.accumulates:
        array.update(b, "tf.AddN", contents)
    else:
        assign(b, array.variable, contents)


@_array_rule("tf.TensorArraySplitV3")
def _split(b: Builder, op: Operation, array: _Array) -> Sequence[Value]:
    _, whole, lengths, flow = op.operands
    count = Term(b, tf.build(b, "Size", lengths))
    fits = count.apply("GreaterEqual" if array.grows else "Equal", Term(b, array.length(b)))
    require(b, fits.value, "makes", count.value, "pieces for a TensorArray of another size")
    _merge(b, array, "tf.TensorListSplit", whole, shape_operand(b), lengths)
    return [flow]


@_array_rule("tf.TensorArrayConcatV3")
def _concat(b: Builder, op: Operation, array: _Array) -> Sequence[Value]:
    rest = tf.attribute(op, "element_shape_except0").shape
    shape = shape_operand(b, None if rest is None else (None, *rest))
    operands = [read(b, array.variable), shape, tf.constant(b, [], i64)]
    return b.create("tf.TensorListConcatV2", operands, op.result_types).results


@_array_rule("tf.TensorArraySizeV3")
def _size(b: Builder, op: Operation, array: _Array) -> Sequence[Value]:
    return [array.length(b)]
