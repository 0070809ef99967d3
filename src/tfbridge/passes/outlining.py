"""What the passes share that turn a region into a function."""

import itertools
from collections.abc import Sequence

from tfbridge.dialects import func
from tfbridge.ir import Builder, Operation, Region, Value, symbol_table


def region_as_function(region: Region, name: str, captured: Sequence[Value]) -> Operation:
    """Moves the region's one block into a detached private function.

    That takes the block's arguments, and then one in place of each of the `captured` values.
    """
    assert region.parent is not None
    block = region.entry
    arguments = {value: block.add_argument(value.type, value.location) for value in captured}
    for op in block.walk():
        op.remap_operands(arguments)
    block.end_with(func.RETURN)
    function = func.new_function(name, (), private=True, location=region.parent.location)
    function.regions[0].blocks.clear()
    function.regions[0].append(block)
    func.refresh_type(function)
    return function


def copy_constants_into(region: Region, constants: Sequence[Value]) -> None:
    """Gives the region its own copy of each, so that it need not capture them."""
    copies = {
        value: Builder.at_start(region.entry).clone(value.op).result
        for value in constants
        if value.op is not None
    }
    for op in region.walk() if copies else ():
        op.remap_operands(copies)


class FreeNames:
    """Settles clashes as MLIR's symbol table does, with one counter for all names."""

    def __init__(self) -> None:
        self._suffixes = itertools.count()

    def like(self, stem: str, origin: Operation) -> str:
        table, name = symbol_table(origin).body, stem
        while table.symbol(name) is not None:
            name = f"{stem}_{next(self._suffixes)}"
        return name
