"""Fusions for the general tier: ops that go over the same rows, in one pass over memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tfbridge
from tfbridge.dialects.tf import traits
from tfbridge.ir import Block, Builder, Dim, Operation, Region, Value, erase_dead_ops, function_pass
from tfbridge.microkernels import formulas
from tfbridge.microkernels.bytecode import FIRST_INPUT
from tfbridge.microkernels.interface import MOST_BUFFERS
from tfbridge.passes.cpu.estimates import loads_microkernels, usual_elements, usual_shape

_MOST_OPS = 40
# With fewer, NumPy does one op sooner than a kernel is called.
_LEAST_ELEMENTS_ALONE = 1 << 14


@function_pass("tfbridge-fuse-elementwise")
def fuse_elementwise(function: Operation, *, least_work: int = 1_000_000) -> None:
    """Gathers float32 elementwise ops and reductions of the last axis in `tfbridge.fusion` ops.

    So softmax, layer norm, GELU and the gates of a recurrent cell are each one op, however they are
    spelled. Slices of the last axis are read in place. A function that uses no microkernel yet is
    left, unless these ops are likely to give `least-work` elements.
    """
    fixed = FixedValues(function)
    ops = [
        op
        for op in function.walk(*formulas.OPS)
        if op.result.type.rank
        and op.block.parent_op
        and not op.block.parent_op.spec.graph_regions
        and not op.enclosing(tfbridge.FUSION)
        and op.result not in fixed
        and formulas.formula_of(op)
    ]
    is_needed = loads_microkernels(function) or any(op.name == tfbridge.ROUND for op in ops)
    if not is_needed and sum(map(usual_elements, ops)) < least_work:
        return
    groups: dict[Operation | None, _Group] = {}
    for op in ops:
        group = _grouped(op, groups)
        groups.update(dict.fromkeys(group.ops, group))
    for group in dict.fromkeys(groups.values()):
        if _is_worth_a_call(group.ops):
            _outline(group.ops)
    erase_dead_ops(function)


@dataclass(frozen=True, eq=False)
class _Group:
    """Ops that stand next to each other, in order."""

    ops: list[Operation]
    rows: tuple[Dim, ...]
    widths: frozenset[Dim]
    reduces: bool

    @classmethod
    def of(cls, op: Operation) -> _Group:
        reduces = op.name in formulas.ALONG_ROWS
        *rows, width = (op.operands[0] if reduces else op.result).type.shape or (1,)
        return cls([op], tuple(rows), frozenset([width]), reduces)

    def before(self, later: _Group) -> _Group | None:
        """Both as one, if their types promise one shape, but for the results of reductions."""
        ops, widths = self.ops + later.ops, self.widths | later.widths
        reduces = self.reduces or later.reduces
        fits = self.rows == later.rows and len(widths - {1} if reduces else widths) == 1
        return _Group(ops, self.rows, widths, reduces) if fits and len(ops) <= _MOST_OPS else None


def _grouped(op: Operation, groups: dict[Operation | None, _Group]) -> _Group:
    """Moves the groups that feed the op down to it, or else the op up to one of them."""
    feeding = {groups[x.op]: None for x in op.operands if x.op in groups and x.block is op.parent}
    latest_first = sorted(
        feeding, key=lambda group: sum(group.ops[0].is_before(each.ops[0]) for each in feeding)
    )
    whole = _Group.of(op)
    for group in latest_first:
        if (merged := group.before(whole)) and not _is_used_before(group.ops, merged.ops, op):
            for each in group.ops:
                each.move_before(whole.ops[0])
            whole = merged
    if len(whole.ops) == 1 and latest_first and (merged := latest_first[0].before(whole)):
        last = merged.ops[-2]
        if not any(x.op and x.block is op.parent and last.is_before(x.op) for x in op.operands):
            op.move_after(last)
            return merged
    return whole


def _is_used_before(ops: Sequence[Operation], inside: Sequence[Operation], end: Operation) -> bool:
    users = (end.block.ancestor_of(user) for op in ops for user in op.users)
    return any(user and user not in inside and user.is_before(end) for user in users)


def _is_worth_a_call(ops: Sequence[Operation]) -> bool:
    """Next to another kernel it always is, as both can then be replayed in one call."""
    op = ops[0]
    is_large = math.prod(usual_shape(op.operands[0])) >= _LEAST_ELEMENTS_ALONE
    sources = (x.op.operands[0] if x.op and x.op.name in traits.RESHAPE else x for x in op.operands)
    is_next = any(x.defined_by(*tfbridge.MICROKERNEL_OPS) for x in sources)
    return len(ops) > 1 or is_large or is_next or op.name in {*formulas.ALONG_ROWS, tfbridge.ROUND}


def _outline(ops: Sequence[Operation]) -> None:
    body, inner, inputs = Block(), dict[Value, Value](), list[Value]()
    b = Builder.at_end(body, ops[-1].location)

    def take(value: Value, as_constant: bool) -> None:
        if value in inner:
            return
        if as_constant and value.op:
            b.clone(value.op, inner)
        else:
            inputs.append(value)
            inner[value] = body.add_argument(value.type)

    def copy(op: Operation, data: Sequence[Value]) -> None:
        for operand in op.operands:
            take(operand, operand not in data or formulas.scalar_of(operand) is not None)
        b.clone(op, inner)

    for op in ops:
        for x in op.operands:
            if x.op and x not in inner and (cut := formulas.column_ranges(x.op)):
                is_of_input = cut[0] in inputs or cut[0] not in inner
                if is_of_input and not any(each in inner for each in x.op.results):
                    copy(x.op, cut[:1])
        copy(op, formulas.data_operands(op))
    outputs = [op.result for op in ops if any(user not in ops for user in op.users)]
    b.create(tfbridge.YIELD, [inner[each] for each in outputs])
    types = [each.type for each in outputs]
    fusion = Builder.after(ops[-1]).create(tfbridge.FUSION, inputs, types, regions=[Region(body)])
    if not outputs or FIRST_INPUT + len(inputs) + len(outputs) > MOST_BUFFERS:
        fusion.erase()
        return
    for output, result in zip(outputs, fusion.results, strict=True):
        output.replace_uses(result)
    for op in reversed(ops):
        op.erase()
