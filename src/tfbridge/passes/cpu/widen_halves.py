"""Arithmetic on 16-bit floats, as float32 that is rounded after each op."""

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf, tfbridge
from tfbridge.dialects.tf import traits
from tfbridge.ir import Builder, Operation, Value, bf16, erase_dead_ops, f16, f32, function_pass
from tfbridge.microkernels import formulas
from tfbridge.passes.cpu.estimates import LEAST_PRODUCTS, is_worth_microkernels
from tfbridge.passes.cpu.layers import LINEAR_OPS

_HALVES = (f16, bf16)
_ROUNDED = {
    *LINEAR_OPS,
    *traits.TRANSPOSED_CONVOLUTION,
    *traits.POOL,
    *formulas.OPS,
    *traits.BATCH_NORM,
}


@function_pass("tfbridge-widen-halves")
def widen_halves(function: Operation, *, least_work: int = LEAST_PRODUCTS) -> None:
    """Computes float16 and bfloat16 layers in float32, so that the microkernels can take them.

    Each result is still rounded to its type, by a `tfbridge.round`. Weights are widened once, when
    they are prepared. `least-work` is as in `tfbridge-form-layers`.
    """
    ops = [op for op in function.walk(*traits.EXACT, *_ROUNDED, "tf.Cast") if _is_on_halves(op)]
    if not ops or not is_worth_microkernels(function, least_work):
        return
    fixed, wide = FixedValues(function), dict[Value, Value]()
    for op in [op for op in ops if op.results[0] not in fixed]:
        if op.name == "tf.Cast":
            _widen_cast(op, wide)
        elif op.name not in traits.EXACT or any(each in wide for each in op.operands):
            _widen(op, wide)
    erase_dead_ops(function)


def _is_on_halves(op: Operation) -> bool:
    types = (*op.operand_types, *op.result_types)
    return any(each.element in _HALVES for each in types) and bool(op.results[0].type.rank)


def _widen_cast(op: Operation, wide: dict[Value, Value]) -> None:
    (x,), y = op.operands, op.result
    if y.type.element is f32 and x in wide:
        y.replace_uses(wide[x])
    elif x.type.element is f32 and not tf.attribute(op, "Truncate"):
        wide[y] = Builder.before(op).value(tfbridge.ROUND, [x], x.type, to=y.type.element)


def _widen(op: Operation, wide: dict[Value, Value]) -> None:
    """The narrow results are casts, which stay only where some other op needs them."""
    b = Builder.before(op)
    op.set_operands([wide.get(each) or _widened(b, each) for each in op.operands])
    b = Builder.after(op)
    for result in (each for each in op.results if each.type.element in _HALVES):
        narrow, users = result.type, result.users
        result.type = narrow.with_element(f32)
        rounded = result
        if op.name not in traits.EXACT:
            rounded = b.value(tfbridge.ROUND, [result], result.type, to=narrow.element)
        wide[cast := b.value("tf.Cast", [rounded], narrow)] = rounded
        result.replace_uses(cast, users.__contains__)


def _widened(b: Builder, x: Value) -> Value:
    if x.type.element not in _HALVES:
        return x
    if x.type.rank == 0 and (number := tf.constant_array(x)) is not None:
        return tf.constant(b, float(number), f32)
    return b.value("tf.Cast", [x], x.type.with_element(f32))
