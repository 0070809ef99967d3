"""Raising of branches, and of control flow on scalars, to the `tf` dialect."""

from tfbridge.dialects import scf, tf
from tfbridge.dialects.tf import calls
from tfbridge.ir import Block, Builder, Operation, Value, function_pass
from tfbridge.passes.control_flow.scalars import scalars_to_tensors
from tfbridge.passes.control_flow.structural_analysis import structure_blocks

_STATEFUL = {"is_stateless": False}


@function_pass("tfbridge-raise-control-flow")
def raise_control_flow(function: Operation) -> None:
    """Rewrites `cf`, `scf`, `arith` and `tensor` ops as `tf` ops, in one block.

    Scalars become tensors of rank 0. Branches with no structured form become a loop over a Case.
    A loop whose condition hands new values to its body is rotated, since XLA has no such loop.
    """
    structure_blocks(function)
    scalars_to_tensors(function)
    for op in function.walk(scf.IF, scf.WHILE, calls.WHILE_REGION, post_order=True):
        if op.name == scf.IF:
            _convert_conditional(op)
        elif op.name == scf.WHILE or len(op.body.terminator.operands) > 1:
            _convert_loop(op)


def _convert_conditional(op: Operation) -> None:
    for region in op.regions:
        if region.blocks:
            region.entry.end_with(calls.YIELD)
        else:
            Builder.at_end(region.append(Block()), op.location).create(calls.YIELD)
    op.replace_with(calls.IF_REGION, op.operands, _STATEFUL, [each.take() for each in op.regions])


def _convert_loop(op: Operation) -> None:
    b, (test, body) = Builder.before(op), (region.entry for region in op.regions)
    attributes = calls.loop_attributes(op)
    sources = [_uncast(each) for each in test.terminator.operands[1:]]
    if all(each.op is None and each.block is test for each in sources):
        places, types = [each.index for each in sources], test.argument_types
        loop, condition, step = calls.new_loop(b, op.operands, attributes, types)
        condition.create(calls.YIELD, condition.inline_block(test, condition.block.arguments)[:1])
        forwarded = [step.block.arguments[n] for n in places]
        passed = calls.cast_all(step, forwarded, body.argument_types)
        step.create(calls.YIELD, step.inline_block(body, passed))
    else:
        # The loop carries the answer and the forwarded values, and tests at the end of each turn.
        initial = b.clone_block(test, calls.cast_all(b, op.operands, test.argument_types))
        places = list(range(1, len(initial)))
        loop, condition, step = calls.new_loop(b, initial, attributes)
        condition.create(calls.YIELD, condition.block.arguments[:1])
        passed = calls.cast_all(step, step.block.arguments[1:], body.argument_types)
        yielded = calls.cast_all(step, step.inline_block(body, passed), test.argument_types)
        step.create(calls.YIELD, step.inline_block(test, yielded))
    op.replace(calls.cast_all(b, [loop.results[n] for n in places], op.result_types))


def _uncast(value: Value) -> Value:
    """Looks through the casts that only change what is known of a shape."""
    while (cast := value.defined_by("tf.Cast")) is not None:
        source = cast.operands[0]
        if not tf.compatible(source.type, value.type):
            break
        value = source
    return value
