"""Names for values and blocks, chosen as MLIR's printer chooses them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tfbridge.ir.attributes import to_bytes
from tfbridge.ir.core import Block, Operation, Region, Value
from tfbridge.ir.registry import Hook

result_names = Hook[Callable[[Operation], Mapping[int, str]]]()
"""Suggested names by result number. Each starts a group that runs to the next."""
argument_names = Hook[Callable[[Operation, Region], Mapping[int, str]]]()
"""Suggested names, by number, for the arguments of the entry block of one of an op's regions."""

_ILLEGAL = re.compile(rb"[^A-Za-z0-9$._\-]")


@dataclass
class _Counters:
    """The next numbers for values, for arguments, and for names that clash."""

    value: int = 0
    argument: int = 0
    conflict: int = 0


class Names:
    """The printed names of values and blocks.

    A region's values are named before those of inner regions, whose siblings reuse names.
    """

    def __init__(self, root: Operation, generic: bool) -> None:
        self.values: dict[Value, str] = {}
        self.blocks: dict[Block, str] = {}
        self.definitions: dict[Operation, str] = {}
        """What stands before the `=` of each op with results."""
        self._generic = generic
        self._counters = _Counters()
        self._taken: dict[str, None] = {}
        self._name_results(root)
        for region in reversed(root.regions):
            self._name_region(root, region)

    def _name_region(self, holder: Operation, region: Region) -> None:
        outer_counters, outer_names = replace(self._counters), len(self._taken)
        suggest = None if self._generic else argument_names.get(holder.name)
        suggested = suggest(holder, region) if suggest and region.blocks else {}
        for number, name in suggested.items():
            self.values[region.entry.arguments[number]] = self._unique(name)
        holders = []
        for number, block in enumerate(region.blocks):
            self.blocks[block] = f"^bb{number}"
            for argument in block.arguments:
                if argument not in self.values:
                    self.values[argument] = self._numbered() if number else self._entry_argument()
            for op in block:
                self._name_results(op)
                if op.regions:
                    holders.append(op)
        for op in reversed(holders):
            for inner in reversed(op.regions):
                self._name_region(op, inner)
        while len(self._taken) > outer_names:
            self._taken.popitem()
        if not self._generic:
            self._counters = outer_counters

    def _name_results(self, op: Operation) -> None:
        if not op.results:
            return
        suggest = None if self._generic else result_names.get(op.name)
        starts = {n: self._unique(name) for n, name in suggest(op).items()} if suggest else {}
        if 0 not in starts:
            starts[0] = self._numbered()
        if len(op.results) == 1:
            self.definitions[op] = self.values[op.results[0]] = starts[0]
            return
        groups, bounds = [], sorted(starts)
        for start, end in zip(bounds, [*bounds[1:], len(op.results)], strict=True):
            name, several = starts[start], end - start > 1
            groups.append(f"{name}:{end - start}" if several else name)
            for offset, result in enumerate(op.results[start:end]):
                self.values[result] = f"{name}#{offset}" if several else name
        self.definitions[op] = ", ".join(groups)

    def _numbered(self) -> str:
        self._counters.value += 1
        return f"%{self._counters.value - 1}"

    def _entry_argument(self) -> str:
        self._counters.argument += 1
        return self._unique(f"arg{self._counters.argument - 1}")

    def _unique(self, suggestion: str) -> str:
        if not suggestion:
            return self._numbered()
        name = stem = _legal(suggestion)
        while name in self._taken:
            name = f"{stem}_{self._counters.conflict}"
            self._counters.conflict += 1
        self._taken[name] = None
        return f"%{name}"


def _legal(name: str) -> str:
    if name.isascii() and name.isidentifier():
        return name
    data = to_bytes(name.replace(" ", "_"))
    legal = _ILLEGAL.sub(lambda match: b"%X" % match[0][0], data).decode()
    return f"_{legal}" if legal[0].isdigit() else legal
