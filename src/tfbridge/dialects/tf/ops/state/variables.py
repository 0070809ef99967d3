"""Resource variables, and the reference variables of TensorFlow 1."""

from tfbridge.dialects.tf.arguments import all_attributes, attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_rank, checks, merged
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.array.gathering import gathered, gathered_nd
from tfbridge.dialects.tf.ops.array.measuring import check_shape_vector, shape_constant
from tfbridge.dialects.tf.ops.common_rules import (
    as_stated,
    held_shape,
    like_first_operand,
    scalars,
    stated_shape,
)
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.dialects.tf.types import HandleType, compatible, subtype
from tfbridge.ir import (
    DenseElements,
    Operation,
    Rewrite,
    Rewriter,
    Shape,
    Value,
    canonicalizer,
    folder,
)

_UPDATES = ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")

shape_rule("tf.VarHandleOp", "tf.VarIsInitializedOp", "tf.IsVariableInitialized")(scalars)
shape_rule("tf.CountUpTo", "tf.ResourceCountUpTo", "tf.MutexV2", "tf.MutexLock")(scalars)
shape_rule("tf.VariableV2", "tf.TemporaryVariable")(as_stated)
shape_rule(
    *("tf.AssignAdd", "tf.AssignSub", "tf.DestroyTemporaryVariable", "tf.RefIdentity"),
    *(f"tf.Scatter{kind}" for kind in _UPDATES),
    *(f"tf.ScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")),
    "tf.StridedSliceAssign",
)(like_first_operand)


def check_one_subtype(handle: Value) -> None:
    """For the ops that have no other place for the type of what they hold."""
    if subtype(handle.type) is None:
        raise Invalid(f"needs a result type that names the one tensor it holds, not {handle.type}")


@checks("tf.VarHandleOp")
def _check_handle(op: Operation) -> None:
    check_one_subtype(op.result)


@shape_rule("tf.ReadVariableOp")
def _read_rule(op: Operation, known: Known) -> Inferred:
    held = subtype(op.operands[0].type)
    if held is None or not compatible(held.element, op.result.type.element):
        return None
    return held if isinstance(held.element, HandleType) else held.shape


@canonicalizer("tf.ReadVariableOp")
def _read_through_cast(op: Operation, b: Rewriter) -> Rewrite:
    cast = op.operands[0].defined_by("tf.Cast")
    if cast is None or any(user.name != op.name for user in cast.users):
        return None
    return in_place_of(op, b, "tf.ReadVariableOp", cast.operands)


@canonicalizer("tf.VarIsInitializedOp")
def _drop_unused_test(op: Operation, b: Rewriter) -> Rewrite:
    if op.is_used:
        return None
    op.erase()
    return True


@checks("tf.VariableShape")
def _check_variable_shape(op: Operation) -> None:
    type = op.operands[0].type
    if type.is_static and type.size != 1:
        raise Invalid(f"measures one variable, but its operand holds {type.size} handles")
    held = type.element.subtypes if isinstance(type.element, HandleType) else ()
    if len(held) > 1:
        raise Invalid(f"measures one tensor, but its handle names {len(held)}")
    check_rank(op.result.type.shape, "a result", 1)
    if held:
        check_shape_vector(op, held[0], op.result)


@shape_rule("tf.VariableShape")
def _variable_shape_rule(op: Operation, known: Known) -> Shape:
    shape = held_shape(op.operands[0])
    return (None if shape is None else len(shape),)


@folder("tf.VariableShape", "tf.TensorListElementShape")
def _static_held_shape(op: Operation) -> DenseElements | None:
    return shape_constant(subtype(op.operands[0].type), op.result)


@shape_rule("tf.ResourceGather")
def _resource_gather_rule(op: Operation, known: Known) -> Shape:
    (handle, indices), batch_dims = op.operands, attribute(op, "batch_dims")
    if batch_dims < 0:
        return None
    return gathered(held_shape(handle), indices.type.shape, batch_dims, batch_dims)


@shape_rule("tf.ResourceGatherNd")
def _resource_gather_nd_rule(op: Operation, known: Known) -> Shape:
    return gathered_nd(held_shape(op.operands[0]), op.operands[1].type.shape)


@shape_rule("tf.Variable")
def _legacy_variable_rule(op: Operation, known: Known) -> Shape:
    """This old op cannot tell a scalar from an unknown shape."""
    return stated_shape(op) or None


@canonicalizer("tf.Variable")
def _variable_to_v2(op: Operation, b: Rewriter) -> Rewrite:
    return in_place_of(op, b, "tf.VariableV2", (), **all_attributes(op))


@shape_rule("tf.Assign")
def _assign_rule(op: Operation, known: Known) -> Shape:
    target, value = (operand.type.shape for operand in op.operands)
    return merged(value, target, "a value") if attribute(op, "validate_shape") else value
