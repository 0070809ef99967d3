"""What makes a conditional or a loop well formed, with functions or with regions."""

import itertools
from collections.abc import Sequence

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.agreement import Labelled, check_agree
from tfbridge.ir import Block, FunctionType, Operation, TensorType, Type, i1, i32, verifier

_YIELD_PARENTS = (*calls.REGION_CONTROL_FLOW, calls.GENERATOR_REGION)


def _check_tensors(op: Operation) -> None:
    for value in (*op.operands, *op.results):
        if not isinstance(value.type, TensorType):
            raise op.error(f"works on tensors, but has a value of type {value.type}")
    if "is_stateless" in op.spec.properties:
        op.required("is_stateless", bool)


def _check_selector(op: Operation) -> None:
    if not op.operands:
        raise op.error("needs an operand that picks the branch")
    if op.regions and len(op.operands) > 1:
        raise op.error("takes one operand; its regions use outer values directly")
    selector = op.operands[0].type
    if op.name == calls.IF_REGION and selector is not calls.PREDICATE:
        raise op.error(f"needs a {calls.PREDICATE} as its condition, not {selector}")
    is_case = op.name in (*calls.CASES, calls.CASE_REGION)
    if is_case and (selector.element is not i32 or selector.rank not in (0, None)):
        raise op.error(f"needs an i32 scalar as its branch index, not {selector}")


def _yielding_blocks(op: Operation) -> list[Block]:
    for number, region in enumerate(op.regions):
        end = region.entry.last if len(region.blocks) == 1 else None
        if end is None or end.name != calls.YIELD:
            raise op.error(f"needs one block that ends with '{calls.YIELD}' in region {number}")
    return [region.entry for region in op.regions]


@verifier(*calls.CONDITIONALS)
def _verify_conditional(op: Operation) -> None:
    _check_tensors(op)
    _check_selector(op)
    signatures = [func.function_type(function) for function in calls.branch_functions(op)]
    inputs: dict[tuple[Type, ...], Labelled] = {}
    for number, signature in enumerate(signatures):
        taken = inputs[signature.inputs] = f"the arguments of branch {number}", signature.inputs
        check_agree(op, ("its inputs", op.operand_types[1:]), taken)
        returned = f"the results of branch {number}", signature.results
        check_agree(op, ("its results", op.result_types), returned)
    for first, second in itertools.combinations(inputs.values(), 2):
        check_agree(op, first, second)


@verifier(*calls.CONDITIONAL_REGIONS)
def _verify_conditional_region(op: Operation) -> None:
    _check_tensors(op)
    _check_selector(op)
    if not op.regions:
        raise op.error("needs one branch or more")
    for number, block in enumerate(_yielding_blocks(op)):
        if block.arguments:
            raise op.error(f"has arguments on branch {number}, which takes none")
        yielded = f"what branch {number} yields", block.terminator.operand_types
        check_agree(op, ("its results", op.result_types), yielded)


def _check_loop(op: Operation, condition_inputs: Sequence[Type], body: FunctionType) -> None:
    inputs, results = ("its inputs", op.operand_types), ("its results", op.result_types)
    tested = "the condition's arguments", condition_inputs
    taken, returned = ("the body's arguments", body.inputs), ("the body's results", body.results)
    # Despite its name, this attribute marks the loops whose shapes may change.
    if "shape_invariant" in op.attributes:
        check_agree(op, inputs, results, lambda a, b: a.element.__class__ is b.element.__class__)
    else:
        check_agree(op, inputs, results)
    for pair in itertools.product((inputs, returned), (tested, taken)):
        check_agree(op, *pair)
    check_agree(op, results, returned)
    check_agree(op, tested, taken)


@verifier(*calls.WHILES)
def _verify_loop(op: Operation) -> None:
    _check_tensors(op)
    condition, body = map(func.function_type, calls.loop_functions(op))
    if len(condition.results) != 1:
        raise op.error(f"needs a condition with one result, but it has {len(condition.results)}")
    _check_loop(op, condition.inputs, body)


@verifier(calls.WHILE_REGION)
def _verify_loop_region(op: Operation) -> None:
    _check_tensors(op)
    condition, body = _yielding_blocks(op)
    yielded = condition.terminator.operands
    if not yielded or yielded[0].type.element is not i1 or yielded[0].type.rank != 0:
        raise op.error(f"needs a condition that yields a {calls.PREDICATE} first")
    if len(yielded) > 1 and list(yielded[1:]) != condition.arguments:
        raise op.error("has a condition that yields, after its answer, other than its arguments")
    signature = FunctionType(tuple(body.argument_types), tuple(body.terminator.operand_types))
    _check_loop(op, condition.argument_types, signature)


@verifier(calls.GENERATOR_REGION)
def _verify_generator_region(op: Operation) -> None:
    _yielding_blocks(op)


@verifier(calls.YIELD)
def _verify_yield(op: Operation) -> None:
    if op.parent_op is None or op.parent_op.name not in _YIELD_PARENTS:
        raise op.error(f"belongs directly inside {' or '.join(map(repr, _YIELD_PARENTS))}")
