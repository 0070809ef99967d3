"""Checks that IR is well formed: structure, each op's own rules, then dominance."""

from collections.abc import Callable

from tfbridge.errors import plural
from tfbridge.ir.core import Block, Operation, Value
from tfbridge.ir.diagnostics import error_at, for_each
from tfbridge.ir.dominance import Dominance
from tfbridge.ir.registry import MultiHook, find_dialect

verifier = MultiHook[Callable[[Operation], None]]()
"""Raises `op.error(...)`. Runs before the ops inside are verified, but after its block's shape."""
region_verifier = MultiHook[Callable[[Operation], None]]()
"""Runs after the ops inside are verified."""
attribute_verifier = MultiHook[Callable[[Operation, str], None]]()
"""Checks an attribute whose name has a dialect's prefix, on any op. Keyed by that name."""


def verify(root: Operation) -> None:
    """Raises a `CompileError` with the first fault of each function."""
    _verify_op(root)
    if not root.spec.isolated:
        _verify_uses(root)


def _verify_op(op: Operation) -> None:
    _verify_structure(op)
    for check in verifier.all(op.name):
        check(op)
    for name in op.attributes:
        if "." in name:
            find_dialect(name.partition(".")[0])  # Loading it registers its checks.
            for check_attribute in attribute_verifier.all(name):
                check_attribute(op, name)
    if not op.regions:
        return
    inner = [each for region in op.regions for block in region.blocks for each in block]
    if op.spec.symbol_table:
        _verify_unique_symbols(inner)
        for_each(inner, _verify_op)
    else:
        for each in inner:
            _verify_op(each)
    for check in region_verifier.all(op.name):
        check(op)
    if op.spec.isolated:
        _verify_uses(op)


def _verify_structure(op: Operation) -> None:
    spec = op.spec
    for noun, wanted, actual in (
        ("operand", spec.operands, len(op.operands)),
        ("result", spec.results, len(op.results)),
        ("region", spec.regions, len(op.regions)),
    ):
        if wanted is not None and wanted != actual:
            raise op.error(f"takes {plural(wanted, noun)}, but has {actual}")
    if spec.parents and (op.parent_op is None or op.parent_op.name not in spec.parents):
        raise op.error(f"belongs directly inside {' or '.join(map(repr, spec.parents))}")
    if (spec.terminator or op.successors) and op.next is not None:
        raise op.error("ends a block, but other ops follow it")
    for target in op.successors:
        if target.parent is None or target.parent is not op.block.parent:
            raise op.error("branches to a block of another region")
        if target is target.parent.entry:
            raise op.error("branches to the entry block of its region")
    for number, region in enumerate(op.regions):
        if len(region.blocks) > 1 and (spec.single_block or spec.graph_regions):
            raise op.error(f"allows one block in region {number}, but has {len(region.blocks)}")
        if len(region.blocks) > 1 or (spec.registered and not spec.no_terminator):
            for block in region.blocks:
                _verify_terminated(op, block)


def _verify_terminated(op: Operation, block: Block) -> None:
    if block.last is None:
        raise op.error("has an empty block, which needs a terminator at least")
    if block.last.spec.registered and not block.last.spec.terminator:
        for each in block:  # As in MLIR, a fault of an op comes first.
            _verify_op(each)
        raise error_at(
            block.last.location,
            f"a block of '{op.name}' ends with '{block.last.name}', which is not a terminator",
        )


def _verify_unique_symbols(ops: list[Operation]) -> None:
    seen: set[str] = set()
    for op in ops:
        if isinstance(name := op.attributes.get("sym_name"), str):
            if name in seen:
                raise op.error(f"defines the symbol @{name} a second time", "rename one of them")
            seen.add(name)


def _verify_uses(scope: Operation) -> None:
    dominance = Dominance()
    own_blocks: set[Block] = set()

    def check(user: Operation, number: int, value: Value) -> None:
        if not dominance.is_visible(value, user):
            raise user.error(f"uses operand {number} at a point where it may not be defined")
        if scope.spec.isolated and value.block not in own_blocks:
            raise user.error(f"uses a value from outside the enclosing '{scope.name}'")

    def visit(holder: Operation) -> None:
        blocks = [block for region in holder.regions for block in region.blocks]
        own_blocks.update(blocks)
        for block in blocks:
            defined: set[Value] = set(block.arguments)
            for op in block:
                for number, value in enumerate(op.operands):
                    if value not in defined:
                        check(op, number, value)
                if op.regions and not op.spec.isolated:
                    visit(op)
                defined.update(op.results)

    visit(scope)
