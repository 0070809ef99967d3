from collections.abc import Iterator, Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf.variables import assign, held_by, local_variable, read
from tfbridge.ir import Builder, Hook, Operation, TensorType, Type, Value, f32, module_pass
from tfbridge.passes.state import editing
from tfbridge.passes.state.containers import buffers
from tfbridge.passes.state.containers.decomposition import Decomposition, Parts, Rule, handle_uses
from tfbridge.passes.state.containers.list_variables import arrays_to_lists

_rule = Hook[Rule]()
_GRADIENT = "tf.TensorArrayGradV3"


@module_pass("tf-tensor-array-ops-decomposition")
def tensor_array_ops_decomposition(module: Operation, *, strict: bool = False) -> None:
    """Models each fixed-size TensorArray in @main, and its gradients, as buffer variables.

    `strict` is for compiling, after inlining and before shapes are known. An array then becomes a
    variable that holds a tensor list, which may grow and keeps TensorFlow's checks of indices.
    """
    if strict:
        arrays_to_lists(module)
    else:
        _Arrays(module).run_on_main(module)


class _Arrays(Decomposition):
    noun, suffix = "TensorArray", "_tensorarray_decomposed"

    def rule(self, op: Operation) -> Rule | None:
        return _rule.get(op.name)

    def passed_parts(self, op: Operation, number: int, value: Value) -> Parts:
        """The gradients that the functions ask for, which are made here if they are new."""
        arguments = [function.body.arguments[number] for function in editing.functions_of(op)]
        known = self.parts.get(arguments[0])
        users = (user for each in arguments for user in handle_uses(each) if user.name == _GRADIENT)
        sources = known.sources if known else sorted({u.attributes["source"] for u in users})
        gradients = [self.gradient(op, value, source) for source in sources]
        return Parts(gradients, sources=sources, accumulates=self.parts[value].accumulates)

    def gradient(self, user: Operation, array: Value, source: str) -> Value:
        parts = self.parts[array]
        if source not in parts.sources:
            b = Builder.before(array.block.ancestor_of(user) or user)
            parts.sources.append(source)
            parts.extras.append(_new_variable(b, held_by(array)))
        return parts.extras[parts.sources.index(source)]

    def contents(self, b: Builder, op: Operation) -> Value:
        self.parts_of(op)
        return read(b, op.operands[0])


def _new_variable(b: Builder, type: Type) -> Value:
    empty = buffers.zeros(b, type)
    variable = local_variable(b, type)
    assign(b, variable, empty)
    return variable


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
    item = buffers.static_item(op, next((t for t in _item_types(op) if t.is_static), None))
    capacity = buffers.constant_capacity(op, op.operands[0])
    if tf.attribute(op, "dynamic_size"):
        raise op.error("may grow, which a buffer cannot", "use the option strict")
    variable = _new_variable(b, buffers.buffer_type(capacity, item))
    arrays.parts[variable] = Parts([])
    return [variable, tf.constant(b, 0, f32)]


@_rule(_GRADIENT)
def _gradient(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    arrays.parts_of(op)
    variable = arrays.gradient(op, op.operands[0], op.attributes["source"])
    arrays.parts.setdefault(variable, Parts([])).accumulates = True
    return [variable, op.operands[1]]


@_rule("tf.TensorArrayReadV3")
def _read(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    buffer = arrays.contents(b, op)
    return [buffers.get_row(b, buffer, tf.reshape(b, op.operands[1], [1]))]


@_rule("tf.TensorArrayWriteV3")
def _write(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    array, index, item, flow = op.operands
    buffer, index = arrays.contents(b, op), tf.reshape(b, index, [1])
    if arrays.parts[array].accumulates:
        old = buffers.rows(b, buffer, buffers.corner(b, buffer, index), 1)
        item = buffers.add(b, buffers.as_row(b, buffer, item), old)
    assign(b, array, buffers.set_row(b, buffer, index, item))
    return [flow]


@_rule("tf.TensorArrayGatherV3")
def _gather(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    return [buffers.gather(b, arrays.contents(b, op), op.operands[1])]


@_rule("tf.TensorArrayScatterV3")
def _scatter(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    """Items are added, which serves for a gradient and for a first write alike."""
    array, indices, items, flow = op.operands
    buffer = arrays.contents(b, op)
    capacity, *item_dims = buffer.type.dims
    if tf.constant_ints(indices) == list(range(capacity)):
        assign(b, array, buffers.add(b, buffer, items))
        return [flow]
    if not indices.type.is_static:
        raise op.error("needs a known number of indices", "run tf-shape-inference first")
    row_type = buffer.type.with_shape((1, *item_dims))
    row_size = buffers.vector(b, *row_type.dims)
    for position in range(indices.type.size):
        index = buffers.rows(b, indices, buffers.vector(b, position), 1)
        old = buffers.rows(b, buffer, buffers.corner(b, buffer, index), 1)
        start = buffers.vector(b, position, *[0] * len(item_dims))
        new = b.value("tf.Slice", [items, start, row_size], row_type)
        buffer = buffers.set_row(b, buffer, index, buffers.add(b, old, new))
    assign(b, array, buffer)
    return [flow]


@_rule("tf.TensorArrayConcatV3")
def _concat(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    buffer = arrays.contents(b, op)
    if buffer.type.rank == 1:
        raise op.error("cannot join scalars")
    return buffers.joined_rows(b, buffer)


@_rule("tf.TensorArraySplitV3")
def _split(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    array, whole, lengths, flow = op.operands
    arrays.parts_of(op)
    if len(set(tf.constant_ints(lengths) or ())) > 1:
        raise op.error("makes pieces of different lengths, which a buffer cannot hold")
    pieces = tf.reshape(b, whole, held_by(array).dims)
    assign(b, array, buffers.add(b, read(b, array), pieces))
    return [flow]


@_rule("tf.TensorArraySizeV3")
def _size(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    arrays.parts_of(op)
    return [tf.constant(b, held_by(op.operands[0]).dims[0])]


@_rule("tf.TensorArrayCloseV3")
def _close(arrays: _Arrays, b: Builder, op: Operation) -> Sequence[Value]:
    return []
