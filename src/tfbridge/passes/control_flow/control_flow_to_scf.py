"""Conversion from TensorFlow's region ops to MLIR's structured control flow dialect."""

from collections.abc import Sequence

from tfbridge.dialects import scf, tensor
from tfbridge.dialects.tf import calls
from tfbridge.ir import (
    Block,
    Builder,
    Operation,
    Rewrite,
    Rewriter,
    Type,
    apply_patterns,
    i1,
    module_pass,
    pattern_set,
)

_patterns = pattern_set()


@module_pass("convert-tf-control-flow-to-scf")
def convert_tf_control_flow_to_scf(module: Operation) -> None:
    """Rewrites IfRegion and WhileRegion as `scf.if` and `scf.while`."""
    apply_patterns(module, _patterns)


@_patterns(calls.IF_REGION)
def _convert_if(op: Operation, b: Rewriter) -> Rewrite:
    for region in op.regions:
        _end_with_yield(region.entry, op.result_types)
    condition = b.value(tensor.EXTRACT, op.operands, i1)
    regions = [region.take() for region in op.regions]
    return b.create(scf.IF, [condition], op.result_types, regions=regions).results


@_patterns(calls.WHILE_REGION)
def _convert_loop(op: Operation, b: Rewriter) -> Rewrite:
    """Along each edge `scf` wants equal types, where `tf` takes compatible ones."""
    condition, body = (region.entry for region in op.regions)
    end = condition.terminator
    inner = Builder.before(end)
    predicate = inner.value(tensor.EXTRACT, end.operands[:1], i1)
    passed = calls.cast_all(inner, condition.arguments, body.argument_types)
    condition.end_with(scf.CONDITION, [predicate, *passed])
    _end_with_yield(body, condition.argument_types)
    initial = calls.cast_all(b, op.operands, condition.argument_types)
    regions = [region.take() for region in op.regions]
    loop = b.create(scf.WHILE, initial, body.argument_types, regions=regions)
    return calls.cast_all(b, loop.results, op.result_types)


def _end_with_yield(block: Block, types: Sequence[Type]) -> None:
    b = Builder.before(block.terminator)
    block.end_with(scf.YIELD, calls.cast_all(b, block.terminator.operands, types))
