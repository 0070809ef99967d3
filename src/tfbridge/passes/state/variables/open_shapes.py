"""Taking the shapes out of the types of variables, since an assignment may change them."""

from tfbridge.dialects import func, tf, tf_executor
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.variables import HANDLE, LOCAL, READ, handle_type
from tfbridge.ir import Builder, Operation, Type, Value, symbol_name, symbol_table

_LENIENT_DIALECTS = ("tf", "tf_device", "tf_executor", "tfbridge")


def forget_variable_shapes(scope: Operation) -> None:
    for op in scope.walk(HANDLE, LOCAL, READ):
        if op.name == READ:
            _widen(op.result, op.result.type.with_shape(None))
        elif held := tf.subtype(op.result.type):
            _widen(op.result, handle_type(held.with_shape(None)))


def _widen(first: Value, type: Type) -> None:
    """Islands, graphs and functions hand the new type on. Other dialects get the old one."""
    pending = [first]
    while pending:
        value = pending.pop()
        if (old := value.type) is type:
            continue
        value.type = type
        for user in list(value.users):
            holder = user.parent_op
            assert holder is not None
            if user.name in (tf_executor.YIELD, tf_executor.FETCH):
                pairs = zip(user.operands, holder.results, strict=False)
                pending += [result for operand, result in pairs if operand is value]
            elif user.name == func.RETURN and _has_free_results(holder):
                func.refresh_type(holder)
            elif user.spec.dialect not in _LENIENT_DIALECTS:
                cast = calls.cast(Builder.before(user), value, old)
                user.set_operands([cast if each is value else each for each in user.operands])


def _has_free_results(function: Operation) -> bool:
    """Whether no other return, and no `func.call`, repeats their types."""
    callees = (op.attributes["callee"].name for op in symbol_table(function).walk(func.CALL))
    return len(function.regions[0].blocks) == 1 and symbol_name(function) not in callees
