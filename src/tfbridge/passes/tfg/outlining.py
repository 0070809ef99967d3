"""Turning a region that captures nothing into a function, or finding that one exists already."""

import itertools
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from tfbridge.dialects import tf, tfg
from tfbridge.dialects.func.signatures import Attributes
from tfbridge.ir import (
    UNIT,
    Block,
    Operation,
    Region,
    Value,
    attribute_key,
    region_successors,
    symbol_table,
)
from tfbridge.passes.outlining import FreeNames


def returned_values(block: Block) -> list[Value]:
    """What the function returns. A condition also forwards values, which its function cannot."""
    end = block.terminator
    if end.name == tfg.CONDITION:
        return [end.operands[0], *tfg.controls(end.operands)]
    return list(end.operands)


def _paired_arguments(block: Block) -> list[Value]:
    """A region's arguments in the order of a function's."""
    pairs = zip(tfg.data(block.arguments), tfg.controls(block.arguments), strict=True)
    return [each for pair in pairs for each in pair]


def computes_the_same(region: Region, function: Operation) -> bool:
    """Whether both have the same nodes in the same order, whatever their names and shapes."""
    counterparts: dict[Value, Value] = {}

    def correspond(ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
        return len(ours) == len(theirs) and all(
            counterparts.setdefault(one, other) is other and tf.compatible(one.type, other.type)
            for one, other in zip(ours, theirs, strict=True)
        )

    def alike(one: Operation, other: Operation) -> bool:
        keys = [attribute_key({**each.attributes, tfg.NAME: ""}) for each in (one, other)]
        return (
            one.name == other.name
            and not (one.regions or other.regions)
            and keys[0] == keys[1]
            and correspond(one.operands, other.operands)
            and correspond(one.results, other.results)
        )

    block, body = region.entry, function.body
    nodes, others = block.without_terminator, body.without_terminator
    return (
        correspond(_paired_arguments(block), body.arguments)
        and len(nodes) == len(others)
        and all(map(alike, nodes, others))
        and correspond(returned_values(block), body.terminator.operands)
    )


class Outliner:
    """Makes functions of `tfg` regions."""

    def __init__(self) -> None:
        self._function_names = FreeNames()

    def outline(
        self, op: Operation, number: int, preserved: tfg.RegionAttr, passed: Sequence[Value]
    ) -> str:
        """Empties a region of `op`, which is given `passed`, into a function. Returns its name."""
        region = op.regions[number]
        block, names = region.entry, _Names(region.entry, passed)
        returned = returned_values(block)
        values, tokens = tfg.data(returned), tfg.controls(returned)
        arguments = names.describe(passed, preserved.arguments)
        described = names.describe(values, preserved.results)
        results = [(value.type, each) for value, each in zip(values, described, strict=True)]
        end = block.terminator
        # As in TensorFlow, only a condition names a control after the argument that it belongs to.
        own = arguments if end.name == tfg.CONDITION else ()
        attributes = {tfg.CONTROL_ATTRIBUTES: names.describe_controls(tokens, own)}
        end.erase()
        block.append(tfg.new_op(tfg.RETURN, returned, (), attributes, location=end.location))
        order = _paired_arguments(block)
        block.set_arguments([block.arguments[argument.index] for argument in order])

        name = self._function_names.like(_stem(op, number, preserved), op)
        kept = {**preserved.attributes, "sym_name": name}
        function = tfg.new_function(kept, region.take(), arguments, results, op.location)
        symbol_table(op).body.append(function)
        return name


def _stem(op: Operation, number: int, preserved: tfg.RegionAttr) -> str:
    form = tfg.REGION_OPS[op.name]
    role = "" if form is tfg.CASE else f"{form.functions[number].removesuffix('_branch')}_"
    if not (original := preserved.function_name) or role == "cond_":
        return f"{form.kind.lower()}_{role}function{'' if role else f'_{number}'}"
    if not isinstance(node := op.attributes.get(tfg.NAME), str):
        return original
    return f"{original}_tfg_region_specialized_{re.sub('[^A-Za-z0-9]', '_', node)}_{number}"


class _Names:
    """Names a function's arguments and results after the nodes that their values come from."""

    def __init__(self, block: Block, passed: Sequence[Value]) -> None:
        self._sources: dict[Value, Value] = dict(zip(block.arguments, [*passed] * 2, strict=True))
        self._controls = tfg.controls(block.arguments)
        self._taken: set[str] = set()
        self._preserved: set[str] = set()
        self._suffixes: dict[str, Iterator[int]] = defaultdict(itertools.count)

    def describe(self, values: Sequence[Value], kept: Sequence[Attributes]) -> list[Attributes]:
        described: list[Attributes] = []
        for value, given in zip(values, itertools.chain(kept, itertools.repeat({})), strict=False):
            if isinstance(name := given.get(tfg.ARGUMENT_NAME), str):
                self._preserved.add(name)
            found = {} if name else self._unique(self._name_of(value), self._preserved)
            described.append({**given, **found, tfg.OUTLINED: UNIT})
        return described

    def describe_controls(
        self, tokens: Sequence[Value], arguments: Sequence[Attributes]
    ) -> tuple[Attributes, ...]:
        own = dict(zip(self._controls, arguments, strict=False))
        return tuple(
            self._unique(own.get(token, {}).get(tfg.ARGUMENT_NAME) or self._name_of(token))
            for token in tokens
        )

    def _name_of(self, value: Value) -> str | None:
        return _origin_name(self._sources.get(value, value))

    def _unique(self, stem: str | None, avoided: Container[str] = ()) -> Attributes:
        if not stem:
            return {}
        name = stem
        while name in self._taken or name in avoided:
            name = f"{stem}_{next(self._suffixes[stem])}"
        self._taken.add(name)
        return {tfg.ARGUMENT_NAME: name}


def _origin_name(value: Value) -> str | None:
    """Looks through the arguments of loops to the values that they start from."""
    while value.op is None and (holder := value.block.parent_op) is not None:
        if holder.name == tfg.FUNC:
            return tfg.argument_name(holder, value)
        edges = region_successors(holder)
        if not edges:
            return None
        # The counter of a ForRegion starts from the first operand.
        starts = [*holder.operands[: tfg.REGION_OPS.get(holder.name) is tfg.FOR], *edges[0].values]
        if value.index >= len(starts):
            return None
        value = starts[value.index]
    node = value.op.attributes.get(tfg.NAME) if value.op else None
    return f"{node}_tfg_result_{value.index}" if node else None
