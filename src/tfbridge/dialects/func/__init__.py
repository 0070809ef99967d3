"""Functions and calls."""

from tfbridge.dialects.func import ops, syntax  # noqa: F401
from tfbridge.dialects.func.signatures import (
    CALL,
    FUNC,
    RETURN,
    add_argument,
    add_result,
    argument_attributes,
    erase_arguments,
    erase_results,
    function_type,
    functions,
    has_body,
    main_of,
    new_function,
    refresh_type,
    result_attributes,
    set_argument_attributes,
    set_result_attributes,
)

__all__ = [
    "CALL",
    "FUNC",
    "RETURN",
    "add_argument",
    "add_result",
    "argument_attributes",
    "erase_arguments",
    "erase_results",
    "function_type",
    "functions",
    "has_body",
    "main_of",
    "new_function",
    "refresh_type",
    "result_attributes",
    "set_argument_attributes",
    "set_result_attributes",
]
