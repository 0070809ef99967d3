"""From the ops of a fusion to a vector program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfbridge.ir import Operation, Value, i1
from tfbridge.microkernels.bytecode import (
    FIRST_INPUT,
    MOST_LANES,
    ROW_REDUCTIONS,
    Instruction,
    Opcode,
)
from tfbridge.microkernels.formulas import (
    Node,
    column_ranges,
    data_operands,
    formula_of,
    scalar_of,
)
from tfbridge.microkernels.interface import FLOAT_BYTES, WORD

# In multiply-adds, for each element.
_SIMPLE_COST, _FUNCTION_COST = 2, 24


class View(NamedTuple):
    """What one load reads: an input, or some of its columns."""

    input: int
    columns: range | None
    whole_width: int | None


class Output(NamedTuple):
    """A result of a vector program, and the operands that decide its shape."""

    is_wide: bool
    views: frozenset[int]
    """Those that it is computed from. Its own shape is what they broadcast to."""
    wide_views: frozenset[int]
    """Those of them that it depends on other than through a reduction."""


class Program(NamedTuple):
    """Equal fusions give equal programs, which share their plans."""

    code: bytes
    registers: int
    cost: int
    """In multiply-adds, for each element."""
    is_boolean: tuple[bool, ...]
    """For each input."""
    views: tuple[View, ...]
    outputs: tuple[Output, ...]
    reduced: frozenset[frozenset[int]]
    """For each reduction, the `wide_views` of its operand."""


def assemble(
    ops: Sequence[Operation], inputs: Sequence[Value], outputs: Sequence[Value]
) -> Program:
    """Each of `ops` is a constant, has a formula, or cuts an input into columns."""
    views: dict[Node, View] = {}
    narrow: set[Node] = set()
    nodes: dict[Value, Node] = {}

    def load(value: Value, view: View) -> None:
        nodes[value] = node = Node(Opcode.LOAD)
        views[node] = view
        if (value.type.shape or (1,))[-1] == 1:
            narrow.add(node)

    for number, value in enumerate(inputs):
        load(value, View(number, None, None))
    for op in ops:
        if cut := column_ranges(op):
            whole, parts = cut
            for result, part in zip(op.results, parts, strict=True):
                load(result, View(inputs.index(whole), part, (whole.type.shape or (0,))[-1]))
        elif formula := formula_of(op):
            nodes[op.result] = formula(*(nodes.get(x) or scalar_of(x) for x in data_operands(op)))
        elif not op.spec.constant:
            raise op.error("cannot be part of a fusion")
    order = _in_order([nodes[each] for each in outputs])
    has_reductions = any(node.opcode in ROW_REDUCTIONS for node in order)
    is_boolean = tuple(each.type.element is i1 for each in inputs)
    assembler = _Assembler(views, narrow if has_reductions else set(), is_boolean)
    return assembler.program(order, [nodes[each] for each in outputs])


def _operands(node: Node) -> list[Node]:
    return [each for each in node.operands if isinstance(each, Node)]


def _in_order(roots: Sequence[Node]) -> list[Node]:
    """Depth first, so that few values are live at once."""
    done: dict[Node, None] = {}
    pending = list(reversed(roots))
    while pending:
        if waiting := [each for each in _operands(pending[-1]) if each not in done]:
            pending += reversed(waiting)
        else:
            done[pending.pop()] = None
    return list(done)


class _Assembler:
    """Builds one vector program."""

    def __init__(
        self, views: dict[Node, View], narrow: set[Node], is_boolean: tuple[bool, ...]
    ) -> None:
        self._views, self._narrow, self._is_boolean = views, narrow, is_boolean
        self._loaded: list[View] = []
        self._facts: dict[Node, Output] = {}
        self._reduced: set[frozenset[int]] = set()
        self._spread: dict[Node, Node] = {}
        self._steps: list[tuple[Node, Sequence[Node | float], Instruction]] = []
        """Each node, its operands, and the rest of its instruction."""

    def program(self, order: Sequence[Node], outputs: Sequence[Node]) -> Program:
        first_output = FIRST_INPUT + len(self._is_boolean)
        for node in order:
            self._add(node)
            for number in (n for n, each in enumerate(outputs) if each is node):
                store = Instruction(
                    Opcode.STORE, self._facts[node].is_wide, y=first_output + number
                )
                self._steps.append((Node(Opcode.STORE), [node], store))
        code, registers = self._encoded()
        costs = (
            _FUNCTION_COST if step.opcode >= Opcode.SQRT else _SIMPLE_COST
            for _, _, step in self._steps
            if step.is_wide
        )
        return Program(
            code,
            registers,
            sum(costs),
            self._is_boolean,
            tuple(self._loaded),
            tuple(self._facts[each] for each in outputs),
            frozenset(self._reduced),
        )

    def _add(self, node: Node) -> None:
        if node.opcode is Opcode.LOAD:
            view, own, is_wide = (
                self._views[node],
                frozenset([len(self._loaded)]),
                node not in self._narrow,
            )
            self._loaded.append(view)
            self._facts[node] = Output(is_wide, own, own if is_wide else frozenset())
            first, is_boolean = (
                view.columns.start if view.columns else 0,
                self._is_boolean[view.input],
            )
            load = Instruction(Opcode.LOAD, is_wide, 0, FIRST_INPUT + view.input, first, is_boolean)
            self._steps.append((node, (), load))
            return
        facts = [self._facts[each] for each in _operands(node)]
        views = frozenset[int]().union(*(each.views for each in facts))
        wide_views = frozenset[int]().union(*(each.wide_views for each in facts))
        is_reduction = node.opcode in ROW_REDUCTIONS
        reads_wide = is_reduction or any(each.is_wide for each in facts)
        if is_reduction:
            self._reduced.add(wide_views)
        is_wide = reads_wide and not is_reduction
        self._facts[node] = Output(is_wide, views, wide_views if is_wide else frozenset())
        operands = [
            self._widened(x) if reads_wide and isinstance(x, Node) else x for x in node.operands
        ]
        self._steps.append((node, operands, Instruction(node.opcode, reads_wide)))

    def _widened(self, node: Node) -> Node:
        if self._facts[node].is_wide:
            return node
        if node not in self._spread:
            self._spread[node] = Node(Opcode.SPREAD)
            self._steps.append((self._spread[node], [node], Instruction(Opcode.SPREAD, True)))
        return self._spread[node]

    def _encoded(self) -> tuple[bytes, int]:
        """The code, and how many registers it needs. One is free after its value's last use."""
        last_use = {
            x: node for node, operands, _ in self._steps for x in operands if isinstance(x, Node)
        }
        code_bytes = (len(self._steps) + 1) * len(Instruction._fields) * WORD
        constants: list[float] = []
        registers: dict[Node, int] = {}
        free: list[int] = []
        count, instructions = 0, []
        for node, operands, instruction in self._steps:
            fields = {}
            for name, x in zip("xyz", operands, strict=False):
                if isinstance(x, Node):
                    fields[name] = registers[x]
                else:
                    fields[name] = -code_bytes - len(constants) * MOST_LANES * FLOAT_BYTES
                    constants.append(x)
            dead = {registers[x] for x in operands if isinstance(x, Node) and last_use[x] is node}
            # Spreading writes ahead of what it reads, so it cannot work in place.
            free += dead if node.opcode is not Opcode.SPREAD else ()
            if node.opcode is not Opcode.STORE:
                registers[node] = fields["result"] = free.pop() if free else count
                count = max(count, registers[node] + 1)
            free += dead if node.opcode is Opcode.SPREAD else ()
            instructions.append(instruction._replace(**fields))
        words = np.array([*instructions, Instruction(Opcode.END)], np.int64)
        return words.tobytes() + np.array(constants, np.float32).repeat(MOST_LANES).tobytes(), count
