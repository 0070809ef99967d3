"""Simplifying conditionals."""

import numpy as np

from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.building import constant, partitioned_call
from tfbridge.dialects.tf.dimensions import check_inferred, checks
from tfbridge.dialects.tf.evaluation import constant_array
from tfbridge.dialects.tf.forwarding import is_outside
from tfbridge.dialects.tf.inference import shape_rule
from tfbridge.dialects.tf.ops.common_rules import scalars
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.dialects.tf.types import HandleType, zero_array
from tfbridge.ir import Operation, Rewrite, Rewriter, SymbolRef, canonicalizer, symbol_name
from tfbridge.ir.region_flow import drop_yielded

shape_rule("tf.ToBool")(scalars)
checks("tf.ToBool")(check_inferred)


@canonicalizer("tf.ToBool")
def _simplify_to_bool(op: Operation, b: Rewriter) -> Rewrite:
    (x,) = op.operands
    if x.type is op.result.type:
        return x
    if x.type.rank == 0 and not isinstance(x.type.element, HandleType):
        zero = constant(b, zero_array(x.type.dtype), x.type.element)
        return in_place_of(op, b, "tf.NotEqual", [x, zero], incompatible_shape_error=True)
    if x.type.shape and (x.type.is_static or 0 in x.type.shape):
        return calls.cast(b, constant(b, np.asarray(0 not in x.type.shape)), op.result.type)
    return b.decline("whether its operand is empty is not known")


def _constant_branch(op: Operation) -> int | None:
    selector = constant_array(op.operands[0])
    return None if selector is None else calls.chosen_branch(op, selector)


@canonicalizer(*calls.CONDITIONALS)
def _call_constant_branch(op: Operation, b: Rewriter) -> Rewrite:
    if (number := _constant_branch(op)) is None:
        return None
    target = SymbolRef(symbol_name(calls.branch_functions(op)[number]))
    stateful = not calls.is_stateless(op)
    call = partitioned_call(b, target, op.operands[1:], op.result_types, stateful=stateful)
    calls.copy_placement(op, call)
    return call.results


@canonicalizer(*calls.CONDITIONAL_REGIONS)
def _inline_constant_branch(op: Operation, b: Rewriter) -> Rewrite:
    number = _constant_branch(op)
    return None if number is None else calls.inline_branch(b, op, number)


@canonicalizer(*calls.CONDITIONAL_REGIONS)
def _drop_common_results(op: Operation, b: Rewriter) -> Rewrite:
    """What every branch yields comes from outside, and needs no conditional."""
    ends = [region.entry.terminator for region in op.regions]
    common = set()
    for result, value in zip(op.results, ends[0].operands, strict=True):
        if is_outside(op, value) and all(end.operands[result.index] is value for end in ends):
            result.replace_uses(calls.cast(b, value, result.type))
            common.add(result)
    drop_yielded(op, common)
    return True if common else None


@canonicalizer("tf.If", "tf.Case", "tf.While")
def _drop_output_shapes(op: Operation, b: Rewriter) -> Rewrite:
    """The result types say it all, and stay true."""
    return None if op.attributes.pop("output_shapes", None) is None else True
