"""How a block uses its variables, and turning those uses into plain data flow."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import ANONYMOUS
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE, LOCAL, READ
from tfbridge.ir import Block, Builder, Operation, Type, Value


@dataclass
class Usage:
    """The reads and writes of one variable in a block."""

    accesses: list[Operation] = field(default_factory=list)
    """The reads and assignments directly in the block, in order."""
    escapes: bool = False
    """Whether any other op has the handle."""

    @property
    def writes(self) -> bool:
        return any(op.name == ASSIGN for op in self.accesses)

    @property
    def reads_initial_value(self) -> bool:
        return bool(self.accesses) and self.accesses[0].name == READ


def usage_in(block: Block, may_return: bool = False) -> dict[Value, Usage]:
    """For each handle, in the order of first use."""
    found: dict[Value, Usage] = {}
    for op in block.walk():
        if op.name in (READ, ASSIGN) and op.parent is block:
            found.setdefault(op.operands[0], Usage()).accesses.append(op)
        elif not (may_return and op is block.last):
            for operand in op.operands:
                if tf.is_resource(operand.type):
                    found.setdefault(operand, Usage()).escapes = True
    return found


def held_type(handle: Value, usages: Iterable[Usage], keeps_shape: bool) -> Type:
    """With `keeps_shape`, every access tells of the shape; without, only the handle does."""
    accesses = [op for usage in usages for op in usage.accesses]
    types = [op.result.type if op.name == READ else op.operands[1].type for op in accesses]
    declared = tf.subtype(handle.type) or types[0].with_shape(None)
    if not keeps_shape:
        return declared
    return functools.reduce(lambda known, type: tf.refine(known, type) or known, types, declared)


def replace_read(op: Operation, value: Value) -> None:
    """Only `tf` ops take any type that fits, so the others get the one they had."""
    rigid = {user for user in op.users if user.name in (func.CALL, func.RETURN)}
    if rigid and tf.compatible(value.type, op.result.type):
        exact = calls.cast(Builder.before(op), value, op.result.type)
        op.result.replace_uses(exact, rigid.__contains__)
    op.replace([value])


def run_accesses(accesses: Sequence[Operation], value: Value | None) -> Value | None:
    """Removes the accesses of a variable that starts with `value`, and returns its last value."""
    for op in accesses:
        if op.name == READ:
            assert value is not None
            replace_read(op, value)
        else:
            value = op.operands[1]
            op.erase()
    return value


def forward_stores(usages: Mapping[Value, Usage]) -> None:
    """Keeps the reads of each variable's first value, and its last assignment."""
    for usage in usages.values():
        writes = [number for number, op in enumerate(usage.accesses) if op.name == ASSIGN]
        if usage.escapes or not writes:
            continue
        before, last = usage.accesses[: writes[0]], usage.accesses[writes[-1]]
        run_accesses(usage.accesses[writes[0] : writes[-1]], None)
        run_accesses(usage.accesses[writes[-1] + 1 :], last.operands[1])
        usage.accesses = [*before, last]


def is_private(handle: Value) -> bool:
    """Whether nothing but this value can name the variable."""
    op = handle.defined_by(LOCAL, HANDLE)
    return op is not None and (op.name == LOCAL or op.attributes["shared_name"] == ANONYMOUS)


def drop_dead_variables(block: Block) -> None:
    """The private ones that nothing reads."""
    for op in block.ops:
        if op.results and is_private(op.results[0]) and all(u.name == ASSIGN for u in op.users):
            for dead in (*op.users, op):
                dead.erase()
