"""Conversion from functional control flow to a control flow graph in the `cf` dialect."""

from collections.abc import Sequence

from tfbridge.dialects import cf, func, tensor
from tfbridge.dialects.tf import calls
from tfbridge.ir import Block, Builder, Operation, Type, Value, function_pass, i1


@function_pass("tf-functional-control-flow-to-cfg")
def functional_control_flow_to_cfg(function: Operation) -> None:
    """Expands the If and While ops that lie directly in a function into blocks and branches."""
    # From the last, so that no op is moved to a new block twice.
    for op in reversed([op for block in function.regions[0].blocks for op in block]):
        if op.name in calls.IFS:
            _expand_conditional(op)
        elif op.name in calls.WHILES:
            _expand_loop(op)


def _expand_conditional(op: Operation) -> None:
    head = Builder.at_end(op.block, op.location)
    after = op.block.split_before(op, op.result_types)
    branches = []
    for function in calls.branch_functions(op):
        b = Builder.at_end(_block_before(after), op.location)
        _jump(b, after, calls.build_call(b, function, op.operands[1:]).results)
        branches.append(b.block)
    cf.conditional_branch(head, _truth(head, op.operands[0]), (branches[0], ()), (branches[1], ()))
    op.replace(after.arguments)


def _expand_loop(op: Operation) -> None:
    condition, body = calls.loop_functions(op)
    carried = func.function_type(body).inputs
    head = Builder.at_end(op.block, op.location)
    after = op.block.split_before(op, carried)
    test = _block_before(after, func.function_type(condition).inputs)
    step = _block_before(after, carried)
    _jump(head, test, op.operands)

    b = Builder.at_end(test, op.location)
    predicate = _truth(b, calls.build_call(b, condition, test.arguments).result)
    passed = calls.cast_all(b, test.arguments, carried)
    cf.conditional_branch(b, predicate, (step, passed), (after, passed))

    b = Builder.at_end(step, op.location)
    _jump(b, test, calls.build_call(b, body, step.arguments).results)
    op.replace(calls.cast_all(Builder.before(op), after.arguments, op.result_types))


def _block_before(block: Block, types: Sequence[Type] = ()) -> Block:
    assert block.parent is not None
    return block.parent.insert(block.parent.blocks.index(block), Block(types))


def _jump(b: Builder, target: Block, values: Sequence[Value]) -> None:
    cf.branch(b, target, calls.cast_all(b, values, target.argument_types))


def _truth(b: Builder, condition: Value) -> Value:
    return b.value(tensor.EXTRACT, [b.value("tf.ToBool", [condition], calls.PREDICATE)], i1)
