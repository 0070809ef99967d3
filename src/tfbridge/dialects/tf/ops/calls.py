"""Ops that call one function."""

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.errors import plural
from tfbridge.ir import Operation, symbol_name, verifier


@verifier(*(name for name in calls.CALLS if name != func.CALL))
def _verify_call(op: Operation) -> None:
    target = calls.function_of(op, "f")
    given, wanted = len(calls.passed_operands(op)), len(func.function_type(target).inputs)
    if given != wanted:
        name = symbol_name(target)
        raise op.error(f"passes {plural(given, 'argument')}, but @{name} takes {wanted}")


@verifier("tf.BatchFunction")
def _verify_batch_function(op: Operation) -> None:
    calls.function_of(op, "f")
