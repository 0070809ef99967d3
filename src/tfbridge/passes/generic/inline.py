"""MLIR's inliner, for the calls of `func` and `tf`."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tfbridge.analysis.call_graph import CallGraph
from tfbridge.dialects import cf, func, tf
from tfbridge.dialects.builtin import MODULE
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.devices import parse_device
from tfbridge.dialects.tf.names import NO_INLINE
from tfbridge.ir import (
    Builder,
    Operation,
    Region,
    TensorType,
    Type,
    Value,
    is_effect_free,
    module_pass,
    symbol_uses,
)
from tfbridge.ir.locations import called_from
from tfbridge.ir.pass_manager import PassManager, parse_pipeline
from tfbridge.ir.registry import find_dialect

# Forty functions that each call the next twice would make a trillion.
MAX_INLINED_OPS = 5_000_000
_MULTI_DEVICE = "_lower_as_multi_device_function"


@module_pass("inline")
def inline(
    module: Operation,
    *,
    default_pipeline: str = "canonicalize",
    max_iterations: int = 4,
    force: bool = False,
) -> None:
    """Replaces calls by the callee's body, and drops private functions that are left unused.

    `default-pipeline` simplifies each function before and after. Recursive functions stay. So do,
    unless `force` is set, those marked `tf._noinline`, and those that would have to be copied
    although an op in them may keep state of its own. Ops that are not placed take the device
    of the partitioned call that they replace.
    """
    steps = parse_pipeline(default_pipeline)

    def simplify(functions: Iterable[Operation]) -> None:
        for function in functions if steps else ():
            PassManager(verify_each=False).run(function, steps)

    for scope in (*module.walk(MODULE), module):
        simplify(func.functions(scope))
        # Simplifying may reveal calls, such as the branch that a constant picks.
        for _ in range(max(max_iterations, 1)):
            changed = _Inliner(scope, force).run()
            simplify(changed)
            if not changed or not steps:
                break


class _Inliner:
    """One round of inlining.

    Works from callers to callees, so that an op moves once however deep it lay.
    """

    def __init__(self, module: Operation, force: bool) -> None:
        self._module = module
        self._force = force
        self._graph = graph = CallGraph(module)
        self._uses = Counter({function: len(users) for function, users in graph.users.items()})
        self._inlinable = {each for each in graph.bottom_up if self._may_inline(each)}
        self._copyable: set[Operation] = set()
        for function in graph.bottom_up:
            if function in self._inlinable and (force or self._may_copy(function)):
                self._copyable.add(function)
        self._refuse_explosion()

    def _refuse_explosion(self) -> None:
        sizes: dict[Operation | None, int] = {}
        for function in self._graph.bottom_up if self._copyable else ():
            size = sum(sizes.get(calls.callee(op), 1) for op in function.walk())
            if size > MAX_INLINED_OPS:
                raise function.error(f"would have over {MAX_INLINED_OPS:,} ops once inlined")
            if function in self._copyable:
                sizes[function] = size

    def run(self) -> list[Operation]:
        """Returns the functions that grew."""
        changed = []
        for function in self._graph.top_down:
            if function.parent is None or not func.has_body(function):
                continue
            if _is_private(function) and not self._uses[function]:
                self._count_references(function, -1)
                function.erase()
            elif self._inline_calls_in(function):
                changed.append(function)
        return changed

    def _may_inline(self, function: Operation) -> bool:
        if not func.has_body(function) or function in self._graph.recursive:
            return False
        if not self._graph.users[function]:
            return False
        if self._force:
            return True
        if function.attributes.get(NO_INLINE) is True or "no_inline" in function.attributes:
            return False
        return all(op.spec.registered or find_dialect(op.spec.dialect) for op in function.walk())

    def _may_copy(self, function: Operation) -> bool:
        for op in function.walk():
            target = calls.callee(op)
            absorbed = target is not None and target in self._inlinable and self._is_last(target)
            if not (target in self._copyable if absorbed else _may_duplicate(op)):
                return False
        return True

    def _is_last(self, function: Operation) -> bool:
        return _is_private(function) and self._uses[function] == 1

    def _count_references(self, scope: Operation, change: int) -> None:
        for _, reference in symbol_uses(scope):
            if target := self._module.body.symbol(reference.name):
                self._uses[target] += change

    def _inline_calls_in(self, function: Operation) -> bool:
        pending = list(function.walk(*calls.PLAIN_CALLS))[::-1]
        changed = False
        while pending:
            call = pending.pop()
            target = calls.callee(call)
            if target is None or target not in self._inlinable or not self._fits(call, target):
                continue
            if (body := self._take_body(target)) is not None:
                self._count_references(call, -1)
                pending += reversed(list(body.walk(*calls.PLAIN_CALLS)))
                _splice(call, body, func.function_type(target).results)
                changed = True
        return changed

    def _fits(self, call: Operation, target: Operation) -> bool:
        holder, signature = call.parent_op, func.function_type(target)
        assert holder is not None
        if len(target.regions[0].blocks) > 1 and holder.name != func.FUNC:
            return False
        if not self._force and ("no_inline" in call.attributes or not holder.spec.registered):
            return False
        takes_operands = _castable(call.operand_types, signature.inputs)
        return takes_operands and _castable(signature.results, call.result_types)

    def _take_body(self, target: Operation) -> Region | None:
        if self._is_last(target):
            body = target.regions[0].take()
            target.erase()
            return body
        if target not in self._copyable:
            return None
        self._count_references(target, +1)
        return target.regions[0].clone()


def _is_private(function: Operation) -> bool:
    return function.attributes.get("sym_visibility") == "private"


def _may_duplicate(op: Operation) -> bool:
    """Two copies of a random op, say, would each start its stream from the beginning."""
    if op.spec.dialect != "tf":
        return True
    definition = tf.op_def(op.name)
    if definition is None or definition.has_trait("CannotDuplicate"):
        return False
    if is_effect_free(op):
        return True
    return bool(op.attributes.get("is_stateless", definition.declaration is not None))


def _castable(sources: Sequence[Type], targets: Sequence[Type]) -> bool:
    return len(sources) == len(targets) and all(
        source is target or (isinstance(source, TensorType) and isinstance(target, TensorType))
        for source, target in zip(sources, targets, strict=True)
    )


def _splice(call: Operation, body: Region, result_types: Sequence[Type]) -> None:
    for op in body.walk():
        op.location = called_from(op.location, call.location)
    _inherit_device(call, body)
    b = Builder.before(call)
    arguments = calls.cast_all(b, call.operands, body.entry.argument_types)
    if len(body.blocks) == 1:
        results = b.inline_block(body.entry, arguments)
    else:
        results = _splice_blocks(call, body, arguments, result_types)
    call.replace(calls.cast_all(Builder.before(call), results, call.result_types))


def _inherit_device(call: Operation, body: Region) -> None:
    """Where a call may span devices, it supplies what the device names of its ops leave open."""
    spans_devices = (
        call.name in calls.PARTITIONED_CALLS or call.attributes.get(_MULTI_DEVICE) is True
    )
    device = call.attributes.get("device")
    if not spans_devices or not isinstance(device, str) or (outer := parse_device(device)) is None:
        return
    for op in body.walk():
        if op.spec.dialect != call.spec.dialect:
            continue
        if not (own := op.attributes.get("device")):
            op.attributes["device"] = device
        elif isinstance(own, str) and (inner := parse_device(own)) is not None:
            op.attributes["device"] = str(inner.completed_by(outer))


def _splice_blocks(
    call: Operation, body: Region, arguments: Sequence[Value], result_types: Sequence[Type]
) -> list[Value]:
    """Cuts the block before `call`, and has each return branch to the second part."""
    head, region = call.block, call.block.parent
    assert region is not None
    tail = head.split_before(call, result_types)
    for block in body.blocks:
        if (end := block.terminator).name == func.RETURN:
            cf.branch(Builder.before(end), tail, end.operands)
            end.erase()
    entry, *others = body.blocks
    Builder.at_end(head).move_block(entry, arguments)
    for position, block in enumerate(others, region.blocks.index(tail)):
        region.insert(position, block)
    return list(tail.arguments)
