"""Partial conversion: a function that a rewrite refuses stays as it was."""

from collections.abc import Callable

from tfbridge.ir import CompileError, Operation


def convert_or_keep(function: Operation, convert: Callable[[Operation], None]) -> None:
    """`convert` changes only the function that it is given. Its refusal becomes a remark."""
    region, attributes = function.regions[0], dict(function.attributes)
    original = region.clone()
    try:
        convert(function)
    except CompileError as refusal:
        region.take()
        for block in list(original.blocks):
            region.append(block)
        function.attributes = attributes
        function.remark(f"is left as it is: {refusal.diagnostics[0].message}")
