"""Any graph of blocks as one loop, each turn of which runs the block that a counter names."""

import numpy as np

from tfbridge.dialects import arith, cf, scf, tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.types import zero_array
from tfbridge.dialects.tf.variables import LOCAL
from tfbridge.ir import Block, Builder, Operation, Region, TensorType, Type, Value, i32

_COUNTER = TensorType((), i32)
_DONE = -1


def build_state_machine(region: Region, last: Operation) -> None:
    """`last` is the region's only return. The loop carries all values that cross blocks."""
    entry, *blocks = region.blocks
    location = entry.terminator.location
    final = last.block
    blocks.remove(final)
    numbers = {block: number for number, block in enumerate(blocks)} | {final: _DONE}
    carried = [*final.arguments, *(each for block in blocks for each in _crossing(block))]

    def jump(block: Block, state: dict[Value, Value]) -> list[Value]:
        """Takes the place of the block's branch."""
        end, outcomes = block.terminator, []
        b = Builder.before(end)
        for target, values in cf.edges(end):
            passed = state | dict(zip(target.arguments, values, strict=True))
            outcomes.append(
                [tf.constant(b, numbers[target], i32), *map(passed.__getitem__, carried)]
            )
        if end.name == cf.COND_BR:
            ends = (Operation(scf.YIELD, each, location=b.location) for each in outcomes)
            chosen = b.create(scf.IF, end.operands[:1], types, regions=map(Region.holding, ends))
            outcomes[0] = list(chosen.results)
        end.erase()
        return outcomes[0]

    types = [_COUNTER, *(each.type for each in carried)]
    b = Builder.before(entry.terminator)
    initial = jump(entry, {each: _placeholder(b, each.type) for each in carried})
    stateful = {"is_stateless": False}
    attributes = {**stateful, "parallel_iterations": 1}
    loop, test, body = calls.new_loop(Builder.at_end(entry, location), initial, attributes, types)
    counter, *others = body.block.arguments
    current = dict(zip(carried, others, strict=True))
    cases = []
    for block in blocks:
        own = {each for each in carried if each.op is not None and each.block is block}
        state = current | {each: each for each in own}
        for op in block.walk():
            op.remap_operands(state)
        end = Operation(calls.YIELD, jump(block, state), location=location)
        cases.append(Region.holding(*block, end))
    step = body.create(calls.CASE_REGION, [counter], types, stateful, cases)
    body.create(calls.YIELD, step.results)
    goes_on = tf.build(test, "NotEqual", test.block.arguments[0], tf.constant(test, _DONE))
    test.create(calls.YIELD, [goes_on])
    for op in final:
        entry.append(op)
    for value, result in zip(carried, loop.results[1:], strict=True):
        value.replace_uses(result, lambda user: not loop.contains(user))
    region.blocks[:] = [entry]


def _crossing(block: Block) -> list[Value]:
    results = (each for op in block for each in op.results)
    leaves = (v for v in results if any(block.ancestor_of(user) is None for user in v.users))
    return [*block.arguments, *leaves]


def _placeholder(b: Builder, type: Type) -> Value:
    """Stands for a value until its block has run. Nothing reads it."""
    if not isinstance(type, TensorType):
        return arith.constant(b, 0, type)
    if tf.is_resource(type):
        return b.value(LOCAL, (), type)
    if tf.is_variant(type):
        return b.value("tf.OptionalNone", (), type)
    shape = [size or 0 for size in type.shape or ()]
    blank = np.full(shape, zero_array(type.dtype))
    return calls.cast(b, tf.constant(b, blank, type.element), type)
