"""Normalization of a SavedModel's functions, so that their arguments do not alias."""

from tfbridge.dialects import tf_saved_model
from tfbridge.ir import Operation, Value, function_pass
from tfbridge.passes.state.editing import drop_arguments


@function_pass("tf-saved-model-dedup-bound-input-binding-pass")
def dedup_bound_input_binding(function: Operation) -> None:
    """Merges the arguments that are bound to the same global tensor or asset."""
    first: dict[Operation, Value] = {}
    repeats = set()
    for number, symbol in tf_saved_model.bound_inputs(function).items():
        argument = function.body.arguments[number]
        if first.setdefault(symbol, argument) is not argument:
            argument.replace_uses(first[symbol])
            repeats.add(number)
    if repeats:
        drop_arguments(function.body, repeats)
