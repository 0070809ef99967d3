"""What the kernels can do for the passes below them: find shapes, and evaluate ops."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.evaluation import FALLBACK_EVALUATOR, HAS_LOWERING
from tfbridge.dialects.tf.inference import FALLBACK_SHAPE_RULE, Known
from tfbridge.ir import Array, Operation, Type
from tfbridge.kernels.compiled_kernel import CompiledKernel
from tfbridge.kernels.jax_registry import find_kernel
from tfbridge.legalize.devices import host_calls  # noqa: F401
from tfbridge.legalize.native import native_lowerings
from tfbridge.legalize.structure import structural_lowering


def can_lower(name: str) -> bool:
    """Whether ops of this name have a lowering of any kind."""
    return bool(structural_lowering.get(name) or name in native_lowerings() or find_kernel(name))


def constant_operands(op: Operation) -> list[int]:
    """The numbers of the operands whose values the op's lowering must know."""
    tiers = native_lowerings().get(op.name), find_kernel(op.name)
    return sorted({number for tier in tiers if tier for number in tier.constant_operands(op)})


def types_from_kernel(op: Operation, known: Known) -> list[Type] | None:
    if not all(type.is_static and type.dtype != object for type in op.operand_types):
        return None
    if op.spec.dialect != "tf" or not (kernel := find_kernel(op.name)):
        return None
    from tfbridge.kernels.tracing import trace

    constants = {}
    for number in kernel.constant_operands(op):
        if (array := known.value(op.operands[number])) is None:
            return None
        constants[number] = array
    traced = trace(op, kernel, op.operand_types, constants).result_types
    return [old.with_shape(new.shape) for old, new in zip(op.result_types, traced, strict=True)]


def evaluate_by_kernel(op: Operation, operands: Sequence[Array]) -> list[Array] | None:
    """None if the op has no kernel, or would fail."""
    kernel = find_kernel(op.name)
    try:
        return CompiledKernel(op, kernel)(*operands) if kernel else None
    except Invalid:
        return None


@contextlib.contextmanager
def kernel_services() -> Iterator[None]:
    """Lends these services to the passes that run inside."""
    with (
        FALLBACK_EVALUATOR.provided(evaluate_by_kernel),
        FALLBACK_SHAPE_RULE.provided(types_from_kernel),
        HAS_LOWERING.provided(can_lower),
    ):
        yield
