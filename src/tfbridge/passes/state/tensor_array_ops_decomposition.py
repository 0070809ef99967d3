"""Lowering of TensorArrays, which XLA does not have."""

from collections.abc import Iterator, Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.variables import assign, held_by, require
from tfbridge.ir import (
    Builder,
    Hook,
    Operation,
    TensorType,
    Type,
    Value,
    f32,
    i32,
    i64,
    module_pass,
)
from tfbridge.passes.state import editing
from tfbridge.passes.state.containers import buffers
from tfbridge.passes.state.containers.decomposition import Parts, Rule, handle_uses
from tfbridge.passes.state.containers.list_variables import ListVariables, list_type, shape_operand
from tfbridge.passes.state.variables.terms import Term

_rule = Hook[Rule]()
_GRADIENT = "tf.TensorArrayGradV3"


@module_pass("tf-tensor-array-ops-decomposition")
def tensor_array_ops_decomposition(module: Operation, *, strict: bool = False) -> None:
    """Models each fixed-size TensorArray in @main, and its gradients, as buffer variables.

    `strict` is for compiling, after inlining and before shapes are known. It stops halfway, at a
    variable that holds a tensor list, which may grow and keeps TensorFlow's checks of indices.
    """
    _Arrays(module, strict).run_on_roots()


class _Arrays(ListVariables):
    """The decomposition of TensorArrays.

    The extras of an array are the variables of its gradients.
    """

    rules, makers = _rule, ["tf.TensorArrayV3"]
    noun, suffix = "TensorArray", "_tensorarray_decomposed"

    def passed_parts(self, op: Operation, number: int, value: Value) -> Parts:
        """The gradients that the functions ask for, which are made here if they are new."""
        arguments = [function.body.arguments[number] for function in editing.functions_of(op)]
        known = self.parts.get(arguments[0])
        users = (user for each in arguments for user in handle_uses(each) if user.name == _GRADIENT)
        sources = known.sources if known else sorted({u.attributes["source"] for u in users})
        gradients = [self.gradient(op, value, source) for source in sources]
        return Parts(gradients, sources=sources, accumulates=self.parts[value].accumulates)

    def gradient(self, user: Operation, array: Value, source: str) -> Value:
        """It starts as the array did. A list that both start from gives it the array's shapes."""
        parts = self.parts[array]
        if source not in parts.sources:
            b = Builder.before(array.block.ancestor_of(user) or user)
            first_write = array.op.next if self.strict and array.op else None
            empty = first_write.operands[1] if first_write else buffers.zeros(b, held_by(array))
            parts.sources.append(source)
            parts.extras.append(self.create(b, empty))
        return parts.extras[parts.sources.index(source)]

    def query(self, b: Builder, op: Operation, name: str, *operands: Value) -> Sequence[Value]:
        return self.list_op(b, name, [self.contents(b, op), *operands], *op.result_types)

    def length(self, b: Builder, op: Operation) -> Term:
        (length,) = self.list_op(b, lists.LENGTH, [self.contents(b, op)], TensorType((), i32))
        return Term(b, length)

    def update(self, b: Builder, op: Operation, name: str, *operands: Value, **flags: bool) -> None:
        old = self.contents(b, op)
        assign(b, op.operands[0], *self.list_op(b, name, [old, *operands], old.type, **flags))


def _item_types(array: Operation) -> Iterator[Type]:
    """Whatever says something of the items."""
    element = array.attributes["dtype"]
    yield TensorType(tf.attribute(array, "element_shape").shape, element)
    for user in handle_uses(array.results[0]):
        if user.name == "tf.TensorArrayWriteV3":
            yield user.operands[2].type
        elif user.name == "tf.TensorArraySplitV3":
            shape, lengths = user.operands[1].type.shape, tf.constant_ints(user.operands[2])
            if shape and lengths:
                yield TensorType((lengths[0], *shape[1:]), element)
        elif user.name in ("tf.TensorArrayScatterV3", "tf.TensorArrayGatherV3"):
            is_gather = user.name == "tf.TensorArrayGatherV3"
            if shape := (user.result if is_gather else user.operands[2]).type.shape:
                yield TensorType(shape[1:], element)
            if is_gather:
                yield TensorType(tf.attribute(user, "element_shape").shape, element)


@_rule("tf.TensorArrayV3")
def _create(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    shape = arrays.item_shape(op, _item_types(op), tf.attribute(op, "element_shape").shape)
    if (grows := tf.attribute(op, "dynamic_size")) and not arrays.strict:
        raise op.error("may grow, which a buffer cannot", "use the option strict")
    operands, type = [shape_operand(b, shape), op.operands[0]], list_type(op.attributes["dtype"])
    variable = arrays.create(b, *arrays.list_op(b, lists.RESERVE, operands, type))
    arrays.parts[variable].grows = grows
    return [variable, tf.constant(b, 0, f32)]


@_rule(_GRADIENT)
def _gradient(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    """It has the array's length when it is asked for."""
    grows = arrays.parts_of(op).grows
    variable = arrays.gradient(op, op.operands[0], op.attributes["source"])
    arrays.parts.setdefault(variable, Parts([])).accumulates = True
    if grows:
        length = arrays.length(b, op).value
        op.set_operand(0, variable)  # The update is to be of the gradient.
        arrays.update(b, op, lists.RESIZE, length)
    return [variable, op.operands[1]]


@_rule("tf.TensorArrayReadV3")
def _read(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    return arrays.query(b, op, lists.GET, op.operands[1], shape_operand(b))


@_rule("tf.TensorArrayWriteV3")
def _write(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    (array, index, item, flow), parts = op.operands, arrays.parts_of(op)
    old = arrays.contents(b, op)
    if parts.accumulates:
        operands = [old, index, tf.build(b, "Shape", item)]
        item = buffers.add(b, item, *arrays.list_op(b, lists.GET, operands, item.type))
    growth = {"resize_if_index_out_of_bounds": parts.grows}
    assign(b, array, *arrays.list_op(b, lists.SET, [old, index, item], old.type, **growth))
    return [flow]


@_rule("tf.TensorArrayGatherV3")
def _gather(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    shape = shape_operand(b, tf.attribute(op, "element_shape").shape)
    return arrays.query(b, op, lists.GATHER, op.operands[1], shape)


@_rule("tf.TensorArrayScatterV3")
def _scatter(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    (array, indices, items, flow), parts = op.operands, arrays.parts_of(op)
    if arrays.strict and not parts.grows:
        last = Term(b, tf.build(b, "Max", indices, tf.constant(b, 0)))
        fits = last < arrays.length(b, op)
        require(b, fits.value, "writes element", last.value, "of a TensorArray that ends before it")
    if parts.accumulates:
        # As a dense sum, so that a repeated index counts again.
        sums = tf.build(b, "UnsortedSegmentSum", items, indices, arrays.length(b, op).value)
        (dense,) = arrays.list_op(b, lists.FROM_TENSOR, [sums, shape_operand(b)], held_by(array))
        arrays.update(b, op, "tf.AddN", dense)
    else:
        marks = {} if parts.grows else {lists.NEVER_GROWS: True}
        arrays.update(b, op, lists.SCATTER_INTO, items, indices, **marks)
    return [flow]


@_rule("tf.TensorArrayConcatV3")
def _concat(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    rest = tf.attribute(op, "element_shape_except0").shape
    shape = shape_operand(b, None if rest is None else (None, *rest))
    return arrays.query(b, op, "tf.TensorListConcatV2", shape, tf.constant(b, [], i64))


@_rule("tf.TensorArraySplitV3")
def _split(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    (array, whole, lengths, flow), parts = op.operands, arrays.parts_of(op)
    if arrays.strict:
        count = Term(b, tf.build(b, "Size", lengths))
        fits = count.apply("GreaterEqual" if parts.grows else "Equal", arrays.length(b, op))
        require(b, fits.value, "makes", count.value, "pieces for a TensorArray of another size")
    (pieces,) = arrays.list_op(b, lists.SPLIT, [whole, shape_operand(b), lengths], held_by(array))
    if parts.accumulates:
        arrays.update(b, op, "tf.AddN", pieces)
    else:
        assign(b, array, pieces)
    return [flow]


@_rule("tf.TensorArraySizeV3")
def _size(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    return [arrays.length(b, op).value]


@_rule("tf.TensorArrayCloseV3")
def _close(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    return []
