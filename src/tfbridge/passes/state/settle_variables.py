"""Normalization of variables, which prepares them for promotion to arguments."""

from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import ANONYMOUS
from tfbridge.dialects.tf.spelling import spell_shape
from tfbridge.dialects.tf.variables import (
    ASSIGN,
    HANDLE,
    IS_INITIALIZED,
    LOCAL,
    READ,
    assign,
    fold_containers,
    local_variable,
    named_variable,
    read,
    require,
    shaped_like,
)
from tfbridge.ir import Builder, Dim, Operation, Value, function_pass
from tfbridge.passes.state.variables.handles import forward_handles
from tfbridge.passes.state.variables.open_shapes import forget_variable_shapes

INITIALIZED = "tfbridge/initialized/"
"""Followed by a variable's name: a variable, kept by the runtime, that says if that has a value."""


@function_pass("tfbridge-settle-variables")
def settle_variables(function: Operation) -> None:
    """Gives each variable one handle, and spells out what TensorFlow checks as it runs.

    A variable may change its shape, unless an assignment validates it. Whether one is initialized
    becomes the value of another variable.
    """
    _share_handles(function)
    forward_handles(function)
    _validate_shapes(function)
    for op in function.walk(HANDLE, LOCAL):
        if any(user.name == IS_INITIALIZED for user in op.users):
            _track_initialization(op)
    forget_variable_shapes(function)


def _share_handles(function: Operation) -> None:
    """Keeps one handle for each name, at the top. An anonymous variable becomes a local one."""
    fold_containers(function)
    b, by_name = Builder.at_start(function.body), dict[str, Operation]()
    for op in function.walk(HANDLE):
        if (name := op.attributes["shared_name"]) == ANONYMOUS:
            continue
        if (first := by_name.setdefault(name, op)) is not op:
            op.replace(first.results)
            continue
        if op is b.anchor:
            b.anchor = op.next
        b.insert(op)
    for op in function.walk(HANDLE):
        if op.attributes["shared_name"] == ANONYMOUS:
            op.replace_with(LOCAL, ())


def _validate_shapes(function: Operation) -> None:
    """Before any other access the variable may have no value, and its declared shape stands in."""
    has_value: set[Value] = set()
    for op in function.walk(READ, ASSIGN):
        handle = op.operands[0]
        if op.attributes.pop("validate_shape", False):
            b, value = Builder.before(op), op.operands[1]
            if handle in has_value:
                old = b.value(READ, [handle], value.type.with_shape(None))
                op.set_operand(1, shaped_like(b, value, old))
            elif (held := tf.subtype(handle.type)) and held.shape is not None:
                _require_shape_if_set(b, handle, value, held.shape)
        has_value.add(handle)


def _require_shape_if_set(b: Builder, handle: Value, value: Value, shape: Sequence[Dim]) -> None:
    """Where the shape fits, all of this folds away."""
    rank, zero = len(shape), tf.constant(b, 0)
    axes = [axis for axis, size in enumerate(shape) if size is not None]
    fits = tf.build(b, "Equal", tf.build(b, "Rank", value), tf.constant(b, rank))
    if axes:
        sizes = [tf.build(b, "Shape", value), tf.constant(b, [-1] * rank)]
        found = tf.build(
            b, "GatherV2", tf.build(b, "ConcatV2", sizes, zero), tf.constant(b, axes), zero
        )
        same = tf.build(b, "Equal", found, tf.constant(b, [shape[axis] for axis in axes]))
        fits = tf.build(b, "LogicalAnd", fits, tf.build(b, "All", same, zero))
    is_set = tf.build(b, IS_INITIALIZED, handle) if handle.defined_by(HANDLE, LOCAL) else None
    is_unset = tf.build(b, "LogicalNot", is_set) if is_set else fits
    holds = tf.build(b, "Select", fits, fits, is_unset)
    require(
        b, holds, f"the variable has the shape {spell_shape(tuple(shape))}, and is given another"
    )


def _track_initialization(variable: Operation) -> None:
    b = Builder.after(variable)
    if variable.name == LOCAL:
        at_first = tf.constant(b, False)
    else:
        name = INITIALIZED + variable.attributes["shared_name"]
        at_first = read(b, named_variable(b, name, calls.PREDICATE))
    assign(b, flag := local_variable(b, calls.PREDICATE), at_first)
    for user in variable.users:
        b = Builder.before(user)
        if user.name == ASSIGN:
            assign(b, flag, tf.constant(b, True))
        elif user.name == IS_INITIALIZED:
            user.replace([read(b, flag)])
