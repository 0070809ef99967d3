"""Each compound op on a variable, as reads, plain ops and assignments."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION
from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.replacing import derive
from tfbridge.dialects.tf.slicing import MASKS
from tfbridge.dialects.tf.variables import assign, read, require
from tfbridge.ir import Builder, Hook, Operation, Rewriter, Value, i64
from tfbridge.passes.state.variables.optimizers import optimizer
from tfbridge.passes.state.variables.slots import Slot, for_each_row
from tfbridge.passes.state.variables.terms import Term

_rule = Hook[Callable[[Builder, Operation, bool], Sequence[Value] | None]]()
"""Gives what replaces the results, or None to leave the op. The flag asks for checks."""

_CHECK_THEIR_RATES = (
    "tf.ResourceApplyProximalAdagrad",
    "tf.ResourceSparseApplyFtrl",
    "tf.ResourceSparseApplyFtrlV2",
    "tf.ResourceSparseApplyProximalAdagrad",
)
_SCATTERS = ("Update", "Add", "Sub", "Min", "Max")


def decompose(ops: Iterable[Operation], strict: bool) -> None:
    for op in ops:
        if (rule := _rule.get(op.name)) and (
            results := rule(b := Rewriter(op), op, strict)
        ) is not None:
            for made in b.created:
                if made.spec.pure and not made.spec.constant:
                    made.attributes |= calls.stored_attributes(op, OUTSIDE_COMPILATION)
            op.replace(results)


@_rule("tf.AssignAddVariableOp", "tf.AssignSubVariableOp")
def _accumulate(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    step = Term(b, op.operands[1])
    slot = Slot(op.operands[0], step, strict)
    (slot.add if op.name == "tf.AssignAddVariableOp" else slot.subtract)(step)
    return ()


@_rule(*(f"tf.Resource{kind}Apply{name}" for kind in ("", "Sparse") for name in optimizer.names()))
def _apply_optimizer(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    name, operands = op.name.partition("Apply")[2], tf.named_operands(op)
    formula, indices = optimizer.get(name), operands.pop("indices", None)
    assert formula is not None
    flags = ("use_nesterov", "update_slots", "multiply_linear_by_lr")
    options = {f: tf.attribute(op, f) for f in flags if f in formula.__annotations__}
    gradient = operands.get("grad") or operands["delta"]
    rates = [key for key, value in operands.items() if not tf.is_resource(value.type)]
    rates = [key for key in rates if key not in ("grad", "delta")]
    for key in rates if strict else ():
        operands[key] = tf.build(b, "EnsureShape", operands[key], shape=tf.ShapeAttr(()))
    if strict and op.name in _CHECK_THEIR_RATES:
        _check_rates(b, operands, divides_by_lr=not options.get("multiply_linear_by_lr"))

    def update(row: Value | None, grad: Term) -> None:
        arguments = [
            Slot(value, grad, strict, row)
            if tf.is_resource(value.type)
            else (Term(grad.b, value) if key in rates else grad)
            for key, value in operands.items()
        ]
        formula(*arguments, **options)

    if indices is None:
        update(None, Term(b, gradient))
    else:
        indices = tf.build(b, "EnsureShape", indices, shape=tf.ShapeAttr((None,)))
        rows = tf.build(b, "GatherV2", tf.build(b, "Shape", gradient), *[tf.constant(b, 0)] * 2)
        agree = tf.build(b, "Equal", rows, tf.build(b, "Size", indices))
        require(b, agree, "needs one row of the gradient for each index, but got", rows)
        for_each_row(b, indices, gradient, update)
    return ()


def _check_rates(b: Builder, operands: Mapping[str, Value], divides_by_lr: bool) -> None:
    for key in ("lr", "l1", "l2", "l2_shrinkage", "lr_power"):
        if key not in operands:
            continue
        rate = Term(b, operands[key])
        if key == "lr_power":
            require(b, (rate <= 0).value, "needs an lr_power of 0 or less")
        elif key == "lr" and divides_by_lr:
            require(b, (rate > 0).value, "needs an lr above 0")
        else:
            require(b, (rate >= 0).value, f"needs an {key} of 0 or more")


@_rule("tf.ResourceGather")
def _gather(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    (handle, indices), batch_dims = op.operands, tf.attribute(op, "batch_dims")
    axis = tf.constant(b, batch_dims, i64)
    operands = [read(b, handle, op.result.type.element), indices, axis]
    return [b.value("tf.GatherV2", operands, op.result.type, batch_dims=batch_dims)]


@_rule("tf.ResourceGatherNd")
def _gather_nd(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    handle, indices = op.operands
    return derive(b, op, "tf.GatherNd", [read(b, handle, op.result.type.element), indices]).results


def _row_updates(b: Builder, old: Value, indices: Value, updates: Value, start: Value) -> Value:
    """One row for each index, in the shape `start` + that of a row. A scalar is repeated."""
    zero = tf.constant(b, 0)
    row = tf.build(b, "Slice", tf.build(b, "Shape", old), tf.constant(b, [1]), tf.constant(b, [-1]))
    shape = tf.build(b, "ConcatV2", [tf.build(b, "Shape", indices), row], zero)
    whole = tf.build(b, "BroadcastTo", updates, shape)
    is_scalar = Term(b, tf.build(b, "Rank", updates)).apply("Equal", 0)
    is_whole = tf.build(b, "Equal", tf.build(b, "Size", updates), tf.build(b, "Size", whole))
    require(b, (is_scalar | Term(b, is_whole)).value, "needs a scalar, or a row for each index")
    return tf.build(b, "Reshape", whole, tf.build(b, "ConcatV2", [start, row], zero))


def _flat_updates(b: Builder, op: Operation, old: Value) -> tuple[Value, Value]:
    """A vector of indices, and a row for each."""
    _, indices, updates = op.operands
    count = tf.build(b, "Pack", [tf.build(b, "Size", indices)])
    return tf.build(b, "Reshape", indices, count), _row_updates(b, old, indices, updates, count)


@_rule(*(f"tf.ResourceScatter{kind}" for kind in _SCATTERS))
def _scatter(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    handle, indices, updates = op.operands
    old = read(b, handle, updates.type.element)
    if strict:
        indices, updates = _flat_updates(b, op, old)
    rows = tf.build(b, "ExpandDims", indices, tf.constant(b, -1))
    name = op.name.replace("Resource", "Tensor")
    assign(b, handle, b.value(name, [old, rows, updates], old.type, bad_indices_policy=""))
    return ()


@_rule("tf.ResourceScatterMul", "tf.ResourceScatterDiv")
def _scatter_in_turn(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    handle, _, updates = op.operands

    def update(row: Value, factor: Term) -> None:
        slot = Slot(handle, factor, False, row)
        slot.assign(slot.read().apply(op.name.removeprefix("tf.ResourceScatter"), factor))

    for_each_row(b, *_flat_updates(b, op, read(b, handle, updates.type.element)), update)
    return ()


@_rule(*(f"tf.ResourceScatterNd{kind}" for kind in _SCATTERS), "tf.ResourceStridedSliceAssign")
def _update_part(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    handle, *rest = op.operands
    old = read(b, handle, rest[-1].type.element)
    name = op.name.replace("ResourceScatterNd", "TensorScatter")
    name = name.replace("ResourceStridedSliceAssign", "TensorStridedSliceUpdate")
    kept = calls.stored_attributes(op, "bad_indices_policy", *MASKS)
    assign(b, handle, b.value(name, [old, *rest], old.type, **kept))
    return ()


@_rule("tf.VariableShape")
def _variable_shape(b: Builder, op: Operation, strict: bool) -> Sequence[Value] | None:
    if tf.subtype(op.operands[0].type) is None:
        return None
    return [b.value("tf.Shape", [read(b, op.operands[0])], op.result.type)]


@_rule("tf.ResourceCountUpTo")
def _count_up_to(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    handle, limit = op.operands[0], tf.attribute(op, "limit")
    count = Term(b, read(b, handle, op.result.type.element))
    require(b, (count < limit).value, f"has reached its limit of {limit}")
    assign(b, handle, (count + 1).value)
    return [count.value]


@_rule("tf._ReadVariablesOp")
def _read_several(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    pairs = zip(op.operands, op.result_types, strict=True)
    return [read(b, handle, type.element) for handle, type in pairs]


@_rule("tf.ReadVariableXlaSplitND")
def _read_split(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    whole = read(b, op.operands[0], op.results[0].type.element)
    kept = calls.stored_attributes(op, "num_splits", "paddings")
    return derive(b, op, "tf.XlaSplitND", [whole], **kept).results


@_rule("tf.AssignVariableXlaConcatND")
def _assign_joined(b: Builder, op: Operation, strict: bool) -> Sequence[Value]:
    handle, *parts = op.operands
    kept = calls.stored_attributes(op, "num_concats", "paddings")
    joined = derive(b, op, "tf.XlaConcatND", parts, [parts[0].type.with_shape(None)], **kept)
    assign(b, handle, joined.result)
    return ()
