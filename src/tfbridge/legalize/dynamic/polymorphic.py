"""Lowering an op with open sizes by tracing its kernel on symbols, as an export does.

Each class of sizes gets a symbol. Code before the kernel's broadcasts the operands, gives the
symbols their values, and asserts all that the trace took for granted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid, OpFunction
from tfbridge.ir import Operation, Value
from tfbridge.legalize.dynamic import sizes
from tfbridge.legalize.dynamic.constraints import Operands, SizeClass, Slot, size_classes, tightened
from tfbridge.legalize.dynamic.sizes import Size

if TYPE_CHECKING:
    from tfbridge.kernels.tracing import Traced


def lower_by_kernel(
    b: HloBuilder, op: Operation, kernel: OpFunction, values: Sequence[Value], operands: Operands
) -> list[Value]:
    def traced_with(classes: Sequence[SizeClass]) -> Traced:
        return _trace(op, kernel, operands, classes)

    def suffice(classes: Sequence[SizeClass]) -> bool:
        try:
            traced_with(classes)
        except Invalid:
            return False
        return True

    classes = size_classes(op, operands)
    try:
        traced = traced_with(classes)
    except Invalid as fault:
        if (tighter := tightened(classes, operands, suffice)) is None:
            raise Declined(f"with open sizes, {fault}") from None
        classes, traced = tighter, traced_with(tighter)
    actual = [
        sizes.entries_of(b, value) if number in operands.entries else sizes.shape_of(b, value)
        for number, value in enumerate(values)
    ]
    wanted: list[list[Size]] = [list(each) for each in actual]
    arguments = []
    for each in classes:
        members = [actual[number][position] for number, position in each.slots]
        size = _agreed_size(b, op, each, members)
        if each.step:
            arguments.append(_symbol_value(b, op, each, sizes.as_value(b, size)))
        for number, position in each.slots:
            if each.broadcasts or not each.step:
                wanted[number][position] = size
    for slot, (source, offset, divisor, extra) in operands.quotients.items():
        known = operands.size(source)
        whole = sizes.as_value(
            b, actual[source.operand][source.position] if known is None else known
        )
        size = b.add(b.divide(b.add(whole, offset), divisor), extra)
        _assert_size(b, op, slot, actual[slot.operand][slot.position], size)
    for number, value in enumerate(values):
        if number not in operands.constants and number not in operands.entries:
            is_ready = wanted[number] == actual[number]
            arguments.append(value if is_ready else sizes.broadcast_to(b, value, wanted[number]))
    return traced.splice(b, arguments)


def _trace(
    op: Operation, kernel: OpFunction, operands: Operands, classes: Sequence[SizeClass]
) -> Traced:
    from tfbridge.kernels.tracing import Symbolic, trace

    symbols = [f"s{number}" for number, each in enumerate(classes) if each.step]
    spelled = {
        slot: f"{each.step}*s{number}+{each.least}-{each.step}" if each.step else str(each.least)
        for number, each in enumerate(classes)
        for slot in each.slots
    }
    for slot, (source, offset, divisor, extra) in operands.quotients.items():
        whole = spelled.get(source, operands.size(source))
        spelled[slot] = f"floordiv({whole} + {offset}, {divisor}) + {extra}"
    shapes = [
        tuple(spelled.get(Slot(number, at), str(size)) for at, size in enumerate(known))
        for number, known in enumerate(map(operands.sizes, range(len(operands.types))))
    ]
    symbolic = Symbolic(tuple(symbols), tuple(shapes), frozenset(operands.entries))
    return trace(op, kernel, operands.types, operands.constants, symbolic)


def _agreed_size(b: HloBuilder, op: Operation, tied: SizeClass, members: Sequence[Size]) -> Size:
    if tied.broadcasts:
        return sizes.broadcast_size(b, members) if tied.step else tied.least
    size = members[0] if tied.step else tied.least
    for slot, member in zip(tied.slots, members, strict=True):
        if member is not size:
            _assert_size(b, op, slot, member, size)
    return size


def _assert_size(b: HloBuilder, op: Operation, slot: Slot, actual: Size, wanted: Size) -> None:
    message = f"'{op.name}' needs {_named(slot)} to be {{0}}, but it is {{1}}"
    sizes.assert_shapes(b, b.compare("EQ", actual, wanted), message, wanted, actual)


def _symbol_value(b: HloBuilder, op: Operation, tied: SizeClass, size: Value) -> Value:
    """JAX's symbols start at 1. Only some kernels are known to work at 0 as well."""
    lowered_for = f"'{op.name}' was lowered for {_named(tied.slots[0])} being"
    if tied.least != 1 or op.name not in traits.UNIFORM_WHEN_EMPTY:
        message = f"{lowered_for} {tied.least} or more, but it is {{0}}"
        sizes.assert_shapes(b, b.compare("GE", size, tied.least), message, size)
    if tied.least != tied.step:
        size = b.add(size, tied.step - tied.least)
    if tied.step == 1:
        return size
    is_whole = b.compare("EQ", b.binary("remainder", size, tied.step), 0)
    sizes.assert_shapes(b, is_whole, f"{lowered_for} {tied.least} plus a multiple of {tied.step}")
    return b.divide(size, tied.step)


def _named(slot: Slot) -> str:
    return f"size {slot.position} of operand {slot.operand}"
