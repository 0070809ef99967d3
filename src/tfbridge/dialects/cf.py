"""Branches between the blocks of a region."""

from collections.abc import Sequence

from tfbridge.ir import (
    Attribute,
    Block,
    Builder,
    DenseArray,
    Dialect,
    Operation,
    Parser,
    Printer,
    Rewrite,
    Rewriter,
    Value,
    canonicalizer,
    constant_attribute,
    i1,
    i32,
    op_parser,
    op_printer,
    spell_types,
    verifier,
)

BR, COND_BR = "cf.br", "cf.cond_br"
_SIZES = "operandSegmentSizes"

Edge = tuple[Block, Sequence[Value]]
"""A block to go to, and the values for its arguments."""

dialect = Dialect("cf")
dialect.declare("br", results=0, terminator=True, pure=True)
dialect.declare("cond_br", results=0, terminator=True, pure=True, properties=_SIZES)


def branch(b: Builder, target: Block, arguments: Sequence[Value] = ()) -> Operation:
    return b.create(BR, arguments, successors=[target])


def conditional_branch(b: Builder, condition: Value, if_true: Edge, if_false: Edge) -> Operation:
    return b.create(
        COND_BR,
        [condition, *if_true[1], *if_false[1]],
        attributes=_sizes(if_true, if_false),
        successors=[if_true[0], if_false[0]],
    )


def _sizes(*targets: Edge) -> dict[str, Attribute]:
    return {_SIZES: DenseArray([1, *(len(values) for _, values in targets)], i32)}


def edges(op: Operation) -> list[Edge]:
    """Where a branch may go. For `cf.cond_br`, the true edge is the first."""
    if op.name == BR:
        return [(op.successors[0], list(op.operands))]
    split = 1 + op.attributes[_SIZES][1]
    return [(op.successors[0], op.operands[1:split]), (op.successors[1], op.operands[split:])]


def _parse_edge(p: Parser) -> Edge:
    return p.successor(), p.enclosed("(", p.typed_operands, ")") if p.peek("(") else []


@op_parser(BR)
def _parse_branch(p: Parser, name: str) -> Operation:
    target, values = _parse_edge(p)
    return Operation(name, values, (), p.optional_dictionary(), successors=[target])


@op_parser(COND_BR)
def _parse_conditional_branch(p: Parser, name: str) -> Operation:
    condition = p.resolve(p.use(), i1)
    p.expect(",")
    if_true = _parse_edge(p)
    p.expect(",")
    if_false = _parse_edge(p)
    return Operation(
        name,
        [condition, *if_true[1], *if_false[1]],
        attributes=p.optional_dictionary() | _sizes(if_true, if_false),
        successors=[if_true[0], if_false[0]],
    )


@op_printer(BR, COND_BR)
def _print_branch(p: Printer, op: Operation) -> None:
    parts = [p.name(op.operands[0])] if op.name == COND_BR else []
    for target, values in edges(op):
        parts.append(p.block_name(target) + (f"({p.typed_names(values)[1:]})" if values else ""))
    p.write(f" {', '.join(parts)}{p.dictionary(op.attributes, [_SIZES])}")


@verifier(BR, COND_BR)
def _verify_branch(op: Operation) -> None:
    if len(op.successors) != (1 if op.name == BR else 2):
        raise op.error(f"needs {'one successor' if op.name == BR else 'two successors'}")
    if op.name == COND_BR:
        match op.attributes.get(_SIZES):
            case (1, int(a), int(b)) if min(a, b) >= 0 and 1 + a + b == len(op.operands):
                if op.operands[0].type is not i1:
                    raise op.error(f"needs an i1 condition, not {op.operands[0].type}")
            case _:
                raise op.error(f"needs {_SIZES} that count its condition and each edge's values")
    for target, values in edges(op):
        if (given := [value.type for value in values]) != target.argument_types:
            wanted = spell_types(target.argument_types)
            raise op.error(f"passes ({spell_types(given)}) to a block that takes ({wanted})")


def _branches_to(target: Block) -> list[tuple[Operation, int]]:
    """Each (branch, successor number) that leads to `target`."""
    assert target.parent is not None
    ends = [block.terminator for block in target.parent.blocks]
    return [(end, n) for end in ends for n, each in enumerate(end.successors) if each is target]


def _only_branch(block: Block) -> Operation | None:
    """The `cf.br` of a block that just passes its arguments on."""
    end = block.terminator
    if end is not block.first or end.name != BR:
        return None
    return end if all(user is end for each in block.arguments for user in each.users) else None


def _shortcut(edge: Edge) -> Edge:
    """Where an edge ends up after blocks that only branch. Cycles of those are left alone."""
    target, values = edge
    seen = {target}
    while (onward := _only_branch(target)) is not None:
        passed: dict[Value, Value] = dict(zip(target.arguments, values, strict=True))
        target, values = onward.successors[0], [passed.get(v, v) for v in onward.operands]
        if target in seen:
            return edge
        seen.add(target)
    return target, values


@canonicalizer(BR)
def _merge_with_only_successor(op: Operation, b: Rewriter) -> Rewrite:
    target, block = op.successors[0], op.block
    if target is block or len(_branches_to(target)) > 1:
        return None
    b.move_block(target, op.operands)
    op.erase()
    assert block.parent is not None
    block.parent.blocks.remove(target)
    return True


@canonicalizer(BR, COND_BR)
def _skip_empty_blocks(op: Operation, b: Rewriter) -> Rewrite:
    targets = [_shortcut(edge) for edge in edges(op)]
    if tuple(block for block, _ in targets) == op.successors:
        return None
    if op.name == BR:
        branch(b, *targets[0])
    else:
        conditional_branch(b, op.operands[0], *targets)
    return ()


@canonicalizer(COND_BR)
def _take_known_edge(op: Operation, b: Rewriter) -> Rewrite:
    if_true, if_false = edges(op)
    outcome = True if if_true == if_false else _known_outcome(op)
    if outcome is None:
        return None
    branch(b, *(if_true if outcome else if_false))
    return ()


def _known_outcome(op: Operation) -> bool | None:
    """From a constant, or from the only way here having tested the same value."""
    if (known := constant_attribute(op.operands[0])) is not None:
        return bool(known)
    match _branches_to(op.block):
        case [(source, number)] if source.name == COND_BR and source.operands[0] is op.operands[0]:
            return number == 0
    return None
