"""Matching expressions of HLO ops against trees."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from tfbridge.ir import Operation, Value
from tfbridge.legalize.raising.reading import COMMUTATIVE, is_filled, keyword, mnemonic

Tree: TypeAlias = "str | float | tuple[Tree, ...]"
"""A name, which binds a value; a number, for a constant full of it; or (op, operand, ...)."""


def match(value: Value, tree: Tree, **bound: Value) -> dict[str, Value] | None:
    """The bindings under which `value` is that expression. A comparison goes by its direction."""
    return next(_matches([value], [tree], bound), None)


def _matches(
    values: Sequence[Value], trees: Sequence[Tree], bound: dict[str, Value]
) -> Iterator[dict[str, Value]]:
    if not trees:
        yield bound
        return
    (value, *rest), (tree, *later) = values, trees
    if isinstance(tree, str):
        if bound.get(tree, value) is value:
            yield from _matches(rest, later, bound | {tree: value})
    elif not isinstance(tree, tuple):
        if is_filled(value, tree):
            yield from _matches(rest, later, bound)
    elif (op := value.op) and _operator(op) == tree[0] and len(op.operands) == len(tree) - 1:
        for step in (1, -1) if tree[0] in COMMUTATIVE else (1,):
            yield from _matches([*op.operands[::step], *rest], [*tree[1:], *later], bound)


def _operator(op: Operation) -> str:
    if mnemonic(op) != "compare":
        return mnemonic(op)
    is_total = keyword(op, "compare_type") == "TOTALORDER"
    return "" if is_total else keyword(op, "comparison_direction")
