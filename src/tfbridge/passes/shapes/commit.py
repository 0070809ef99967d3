"""Making a module valid again, once the types of its values have been refined."""

from collections.abc import Container

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, lists
from tfbridge.dialects.tf.forwarding import CASTS, WRAPPERS, is_identity
from tfbridge.ir import UNIT, Builder, Operation, Type, Value
from tfbridge.passes.shapes.propagation import Propagation


def commit(inferred: Propagation) -> None:
    module, types = inferred.module, inferred.types
    if not (types.originals or inferred.taken_branches or inferred.speculation.varying):
        return
    for loop in inferred.speculation.varying:
        loop.attributes["shape_invariant"] = UNIT
    direct_calls = [(op, calls.function_of(op, "callee")) for op in module.walk(func.CALL)]
    for call, function in direct_calls:
        for result, type in zip(call.results, inferred.returned_types(function), strict=True):
            types.assign(result, type)
    returns = {f: inferred.refinable_return(f) for f in func.functions(module)}
    promised = {end: end.operand_types for end in returns.values() if end is not None}
    for value, original in types.originals.items():
        _shield_users(value, original, inferred.faults, promised)
    for end, returned in promised.items():
        _return_exact_types(end, returned)
    for function in returns:
        func.refresh_type(function)
    for call, function in direct_calls:
        inputs = func.function_type(function).inputs
        call.set_operands(calls.cast_all(Builder.before(call), call.operands, inputs))
    _keep_declared_element_shapes(inferred)
    for op, number in inferred.taken_branches.items():
        op.replace(calls.inline_branch(Builder.before(op), op, number))


def _takes_any_shape(user: Operation) -> bool:
    if user.name == "tf_device.return":
        return user.parent_op is not None and user.parent_op.name in WRAPPERS
    return user.spec.dialect in ("tf", "tf_executor") or user.name == func.CALL


def _shield_users(
    value: Value, original: Type, faults: Container[Operation], returns: Container[Operation]
) -> None:
    """Those that cannot take the new type get the old one, by a cast."""
    users = value.users
    wary = {user for user in users if user in faults or not _takes_any_shape(user)}
    if users and len(wary) == len(users) and value.defined_by(*CASTS):
        value.type = original
        return
    wary = {user for user in wary if user not in returns}
    if wary and value.type is not original:
        b = Builder.after(value.op) if value.op else Builder.at_start(value.block, value.location)
        if (holder := value.block.parent_op) and holder.name == "tf_executor.graph":
            # Only islands hold plain ops there.
            for user in wary:
                _cast_for(user, value, original)
        else:
            value.replace_uses(calls.cast(b, value, original), wary.__contains__)


def _cast_for(user: Operation, value: Value, type: Type) -> None:
    if user.spec.dialect != "tf_executor":
        cast = calls.cast(Builder.before(user), value, type)
        user.set_operands([cast if operand is value else operand for operand in user.operands])


def _return_exact_types(end: Operation, types: list[Type]) -> None:
    """Looks past the casts that only hide what is known."""
    for number, (value, type) in enumerate(zip(end.operands, types, strict=True)):
        cast = value.defined_by(*CASTS)
        if cast is None or value.type is type:
            continue
        source = cast.operands[0]
        if not (is_identity(cast) and source.type is type):
            b, truncates = Builder(end.block, end, cast.location), cast.attributes.get("Truncate")
            source = b.value("tf.Cast", [source], type, Truncate=bool(truncates))
        end.set_operand(number, source)
        cast.erase_if_unused()


def _keep_declared_element_shapes(inferred: Propagation) -> None:
    """A list answers with the shape that it was made with, not with what its type now says."""
    for container in inferred.speculation.items:
        declared = container.declared_shape
        for query in container.named(lists.ELEMENT_SHAPE):
            assert declared is not None
            own = query.result.type
            type = tf.refine(own, own.with_shape(declared.type.shape))
            query.replace([calls.cast(Builder.before(query), declared, type or own)])
