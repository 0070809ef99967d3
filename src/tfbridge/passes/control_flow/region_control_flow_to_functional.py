"""Outlining of control flow, since a GraphDef has functions but no regions."""

import itertools
from collections import Counter
from collections.abc import Sequence

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls
from tfbridge.ir import (
    Attribute,
    Block,
    Builder,
    DenseArray,
    Operation,
    Region,
    SymbolRef,
    Value,
    i32,
    module_pass,
    symbol_table,
)
from tfbridge.passes.outlining import FreeNames, copy_constants_into, region_as_function

_ROLES = ("then", "else")


@module_pass("tf-region-control-flow-to-functional")
def region_control_flow_to_functional(module: Operation) -> None:
    """Turns the regions of conditionals, loops and generator datasets into functions.

    A region that only calls a function is replaced by that function.
    """
    outliner = _Outliner()
    converters = {
        calls.IF_REGION: _convert_if,
        calls.CASE_REGION: _convert_case,
        calls.WHILE_REGION: _convert_loop,
        calls.GENERATOR_REGION: _convert_generator,
    }
    for op in module.walk(*converters, post_order=True):
        selector = op.operands[0].defined_by("tf.ToBool") if op.name == calls.IF_REGION else None
        converted = converters[op.name](op, outliner)
        calls.copy_placement(op, converted)
        converted.attributes["_xla_propagate_compile_time_consts"] = True
        op.replace(converted.results[: len(op.results)])
        if selector is not None:
            selector.erase_if_unused()


class _Outliner:
    """Makes and names the functions for regions."""

    def __init__(self) -> None:
        self._stems: Counter[str] = Counter()
        self._names = FreeNames()

    def stem(self, op: Operation) -> str:
        """What the names of an op's functions start with."""
        return self.numbered(op.location.node_name or op.name)

    def numbered(self, name: str) -> str:
        """`name` the first time, and then `name1`, `name2`, ..."""
        self._stems[name] += 1
        return name if self._stems[name] == 1 else f"{name}{self._stems[name] - 1}"

    def outline(self, region: Region, name: str, captured: Sequence[Value]) -> SymbolRef:
        """Moves `region` into a function, which takes `captured` after the region's arguments."""
        assert region.parent is not None
        table, name = symbol_table(region.parent).body, self._names.like(name, region.parent)
        table.insert(region_as_function(region, name, captured), before=table.first)
        return SymbolRef(name)


def _captured_values(regions: Sequence[Region]) -> list[Value]:
    """What they use from outside, after each has been given its own copy of the constants."""
    for region in regions:
        constants = [v for v in region.captured_values() if v.op and v.op.spec.constant]
        copy_constants_into(region, constants)
    return list({value: None for region in regions for value in region.captured_values()})


def _lone_call(block: Block, is_condition: bool = False) -> tuple[SymbolRef, list[Value]] | None:
    """The callee and the arguments, if all that the block does is to cast those and call."""
    *ops, end = block.ops
    given = end.operands
    if is_condition and ops and ops[-1].name == "tf.ToBool" and ops[-1].result is given[0]:
        given = ops.pop().operands
    if not ops or (call := ops.pop()).name != func.CALL or call.results != tuple(given):
        return None
    sources: dict[Value, Value] = {}
    for cast in ops:
        if cast.name != "tf.Cast" or not tf.compatible(cast.operands[0].type, cast.result.type):
            return None
        sources[cast.result] = sources.get(cast.operands[0], cast.operands[0])
    return call.attributes["callee"], [sources.get(value, value) for value in call.operands]


def _forwarding_callee(block: Block, is_condition: bool = False) -> SymbolRef | None:
    """The function that a block only hands its own arguments to."""
    call = _lone_call(block, is_condition)
    return call[0] if call and call[1] == block.arguments else None


def _convert_if(op: Operation, outliner: _Outliner) -> Operation:
    first, second = (_lone_call(region.entry) for region in op.regions)
    if first and second and first[1] == second[1]:
        branches, passed = [first[0], second[0]], first[1]
    else:
        passed, branches = _captured_values(op.regions), []
        wished = [op.attributes.get(f"_{role}_func_name") for role in _ROLES]
        stem = "" if all(wished) else outliner.stem(op)
        for region, role, wish in zip(op.regions, _ROLES, wished, strict=True):
            name = outliner.numbered(wish) if wish else f"{stem}_{role}"
            branches.append(outliner.outline(region, name, passed))
    (condition,) = op.operands
    if to_bool := condition.defined_by("tf.ToBool"):
        (condition,) = to_bool.operands
    attributes = {
        "then_branch": branches[0],
        "else_branch": branches[1],
        "is_stateless": calls.is_stateless(op),
    }
    return Builder.before(op).create("tf.If", [condition, *passed], op.result_types, attributes)


def _convert_case(op: Operation, outliner: _Outliner) -> Operation:
    passed, stem = _captured_values(op.regions), outliner.stem(op)
    branches = tuple(
        outliner.outline(region, f"{stem}_branch{number}", passed)
        for number, region in enumerate(op.regions)
    )
    attributes = {"branches": branches, "is_stateless": calls.is_stateless(op)}
    b = Builder.before(op)
    return b.create("tf.Case", [*op.operands, *passed], op.result_types, attributes)


def _convert_loop(op: Operation, outliner: _Outliner) -> Operation:
    condition, body = (region.entry for region in op.regions)
    condition.terminator.set_operands(condition.terminator.operands[:1])
    functions = _forwarding_callee(condition, is_condition=True), _forwarding_callee(body)
    captured: list[Value] = []
    if None in functions:
        captured, stem = _captured_values(op.regions), outliner.stem(op)
        for value in captured:
            body.terminator.append_operand(value)
        functions = (
            outliner.outline(op.regions[0], f"{stem}_cond", captured),
            outliner.outline(op.regions[1], f"{stem}_body", captured),
        )
    attributes = {"cond": functions[0], "body": functions[1], **calls.loop_attributes(op)}
    types = [*op.result_types, *(value.type for value in captured)]
    return Builder.before(op).create("tf.While", [*op.operands, *captured], types, attributes)


def _convert_generator(op: Operation, outliner: _Outliner) -> Operation:
    attributes: dict[str, Attribute] = calls.stored_attributes(op, *calls.GENERATOR_ATTRIBUTES)
    groups, stem = list(tf.named_operands(op).values()), outliner.stem(op)
    for name, region, group in zip(calls.GENERATOR_FUNCTIONS, op.regions, groups, strict=True):
        attributes[name] = _forwarding_callee(region.entry)
        if attributes[name] is None:
            captured = _captured_values([region])
            group += captured
            role = name.removesuffix("_func")
            attributes[name] = outliner.outline(region, f"{stem}_{role}", captured)
    attributes["operandSegmentSizes"] = DenseArray(map(len, groups), i32)
    operands = itertools.chain.from_iterable(groups)
    return Builder.before(op).create(calls.GENERATOR, operands, op.result_types, attributes)
