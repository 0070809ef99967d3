"""Dropping the arithmetic on open shapes that a graph does round its products."""

from functools import reduce

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.building import size_along
from tfbridge.dialects.tf.windows import is_nhwc
from tfbridge.ir import Builder, Operation, Value, erase_dead_ops, function_pass
from tfbridge.microkernels import formulas
from tfbridge.passes.cpu.sizes import INFERRED, Size, Sizes, SymbolicShapes, product


@function_pass("tfbridge-simplify-open-shapes")
def simplify_open_shapes(function: Operation) -> None:
    """Drops the reshapes that flatten a tensor for a product and restore it afterwards.

    That is how `tensordot` and dense layers are spelled. Every other size is then spelled from
    the sizes that it is made of, so that equal ones are worked out once, and hinder no fusion.
    """
    shapes = SymbolicShapes()
    for op in function.walk():
        shapes.visit(op)
        if op.name == "tf.Reshape" and (plain := _without_reshapes(op, shapes)):
            op.result.replace_uses(plain)
    erase_dead_ops(function)
    shapes = SymbolicShapes(function)
    for op in function.walk():
        if len(op.results) == 1 and (sizes := shapes.contents(op.result)) and not op.spec.constant:
            users = [each for each in op.users if not _computes_sizes(each, shapes)]
            if users:
                spelled = _spelled(Builder.before(op), sizes, op.result, shapes)
                op.result.replace_uses(spelled, where=users.__contains__)
    erase_dead_ops(function)


def _computes_sizes(op: Operation, shapes: SymbolicShapes) -> bool:
    return len(op.results) == 1 and shapes.contents(op.result) is not None


def _without_reshapes(reshape: Operation, shapes: SymbolicShapes) -> Value | None:
    y, wanted = reshape.operands[0], shapes.contents(reshape.operands[1])
    if not wanted:
        return None
    if shapes.shape(y) == wanted:
        return y
    addition = y.defined_by("tf.BiasAdd", *traits.ADDITION) if y.use_count == 1 else None
    if addition:
        y, bias = addition.operands
        is_bias = bias.type.shape in ((wanted[-1].factor,), (1, wanted[-1].factor))
        if not is_bias or not is_nhwc(addition):
            return None
    if (matmul := y.defined_by("tf.MatMul")) is None or y.use_count != 1 or len(wanted) < 2:
        return None
    rows, matrix = matmul.operands
    transposes_x, transposes_y = (tf.attribute(matmul, f"transpose_{each}") for each in "ab")
    if transposes_x or not matrix.type.is_static or matrix.type.rank != 2:
        return None
    depth, outputs = map(Size, matrix.type.dims[:: -1 if transposes_y else 1])
    if wanted[-1] != outputs or matrix.type.dtype.kind != "f":
        return None
    if (x := _unflattened(rows, (*wanted[:-1], depth), reshape, shapes)) is None:
        return None
    b = Builder(reshape.block, reshape, matmul.location)
    made = [tf.build_op(b, "BatchMatMulV2", x, matrix, adj_y=transposes_y)]
    if addition:
        made.append(tf.build_op(b, "AddV2", made[0].result, addition.operands[1]))
    for op in made:
        shapes.visit(op)
    return made[-1].result


def _unflattened(
    rows: Value, wanted: Sizes, user: Operation, shapes: SymbolicShapes
) -> Value | None:
    """A value that has the elements of `rows` in the shape `wanted`, and that `user` can see."""
    if (flatten := rows.defined_by("tf.Reshape")) is None or not wanted[-1].factor:
        return None
    source, flat = flatten.operands
    if shapes.contents(flat) not in ((INFERRED, wanted[-1]), (product(wanted[:-1]), wanted[-1])):
        return None
    others = (
        op.result
        for op, number in source.uses
        if (op.name, number) == ("tf.Reshape", 0)
        and op.parent is user.parent
        and op.is_before(user)
    )
    return next((each for each in (source, *others) if shapes.shape(each) == wanted), None)


def _successor(
    value: Value, symbol: int, before: Value, shapes: SymbolicShapes
) -> tuple[Value, int] | None:
    """A later value and axis of that size, if `value` may vanish inside a fused op."""
    assert before.op is not None
    users = [each for each in value.users if each.name != "tf.Shape"]
    end = value.block.ancestor_of(before.op)
    fusible = {*formulas.OPS, *(["tf.BatchMatMulV2"] if value.defined_by("tf.Softmax") else [])}
    if value.op is None or end is None or any(each.name not in fusible for each in users):
        return None
    earlier = [x for x in users if x.parent is end.parent and x.is_before(end)]
    size = Size(1, (symbol,))
    alike = [each for each in earlier if size in (shapes.shape(each.result) or ())]
    if not alike:
        return None
    last = reduce(lambda x, y: y if x.is_before(y) else x, alike).result
    return last, (shapes.shape(last) or ()).index(size)


def _spelled(b: Builder, sizes: Sizes, like: Value, shapes: SymbolicShapes) -> Value:
    element = like.type.element

    def measured(symbol: int) -> Value:
        value, axis = shapes.symbols[symbol]
        while later := _successor(value, symbol, like, shapes):
            value, axis = later
        shapes.symbols[symbol] = value, axis
        return size_along(b, value, axis, element)

    def scalar(size: Size) -> Value:
        factors = list(map(measured, size.symbols))
        if size.factor != 1 or not factors:
            factors.append(tf.constant(b, size.factor, element))
        return reduce(lambda x, y: tf.build(b, "Mul", x, y), factors)

    if like.type.rank == 0:
        return scalar(sizes[0])
    if not any(each.symbols for each in sizes):
        return tf.constant(b, [each.factor for each in sizes], element)
    return tf.build(b, "Pack", list(map(scalar, sizes)))
