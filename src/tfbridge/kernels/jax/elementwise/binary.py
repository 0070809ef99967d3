"""Elementwise functions of several operands: arithmetic, comparison, bits and selection."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.ops.selection import selected_shape
from tfbridge.kernels.common.arithmetic import quotient, shift_count
from tfbridge.kernels.common.expectations import expect_one_shape, expect_shape_in
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax.operands import broadcast, is_float, is_integer
from tfbridge.kernels.jax_registry import check, kernel

Binary = Callable[[jax.Array, jax.Array], jax.Array]


def register_binary(op_type: str, formula: Binary) -> None:
    """The formula sees operands of one shape."""

    @kernel(op_type)
    def apply(x: jax.Array, y: jax.Array) -> jax.Array:
        return formula(*broadcast(x, y))


def _divisor(y: jax.Array) -> jax.Array:
    if is_integer(y):
        check(y != 0, "divides an integer by zero")
    return y


def _exact_quotient(x: jax.Array, y: jax.Array) -> jax.Array:
    """Rounded to the operands' type, since XLA may keep more bits, and the floor could differ."""
    limits, exact = jnp.finfo(x.dtype), quotient(widened(x), widened(y))
    if limits.bits < 32:
        exact = lax.reduce_precision(exact, 8, limits.nmant)
    return jnp.asarray(exact, x.dtype)


def _truncate_div(x: jax.Array, y: jax.Array) -> jax.Array:
    if is_float(x):
        return jnp.trunc(_exact_quotient(x, y))
    return lax.div(x, _divisor(y))


def _floor_div(x: jax.Array, y: jax.Array) -> jax.Array:
    if not is_integer(x):
        return lax.floor(_exact_quotient(x, y))
    whole = lax.div(x, _divisor(y))
    return jnp.where((whole * y != x) & ((x < 0) != (y < 0)), whole - 1, whole)


def _floor_mod(x: jax.Array, y: jax.Array) -> jax.Array:
    rest = lax.rem(x, _divisor(y))
    return jnp.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _pow(x: jax.Array, y: jax.Array) -> jax.Array:
    if not is_integer(x):
        return lax.pow(x, y)
    check(y >= 0, "raises an integer to the negative power {}", y)

    def square(_: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        product, base, bits = state
        return jnp.where(bits & 1, product * base, product), base * base, bits >> 1

    power: jax.Array = lax.fori_loop(0, 8 * y.dtype.itemsize, square, (jnp.ones_like(x), x, y))[0]
    return power


def _zero_where(is_zero: jax.Array, formula: Binary, x: jax.Array, y: jax.Array) -> jax.Array:
    """`y` is replaced there too, so that no NaN reaches a gradient."""
    value = formula(widened(x), jnp.where(is_zero, 1, widened(y)))
    return jnp.where(is_zero, 0, value).astype(x.dtype)


def _div_no_nan(x: jax.Array, y: jax.Array) -> jax.Array:
    is_zero = (y == 0) | (x * y.conj() == 0) if jnp.iscomplexobj(x) else y == 0
    return _zero_where(is_zero, lax.div, x, y)


_FUNCTIONS: dict[str, Binary] = {
    "Add": jnp.add,
    "AddV2": jnp.add,
    "Atan2": lax.atan2,
    "BitwiseAnd": lax.bitwise_and,
    "BitwiseOr": lax.bitwise_or,
    "BitwiseXor": lax.bitwise_xor,
    "Div": lambda x, y: lax.div(x, _divisor(y)),
    "DivNoNan": _div_no_nan,
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "Greater": lax.gt,
    "GreaterEqual": lax.ge,
    "LeftShift": lambda x, y: x << shift_count(y),
    "Less": lax.lt,
    "LessEqual": lax.le,
    "LogicalAnd": lax.bitwise_and,
    "LogicalOr": lax.bitwise_or,
    "Maximum": lax.max,
    "Minimum": lax.min,
    "Mod": lambda x, y: lax.rem(x, _divisor(y)),
    "Mul": jnp.multiply,
    "MulNoNan": lambda x, y: jnp.where(y == 0, 0, x * y),
    "NextAfter": lax.nextafter,
    "Pow": _pow,
    "RealDiv": lambda x, y: lax.div(x, _divisor(y)),
    "RiscAdd": jnp.add,
    "RightShift": lambda x, y: x >> shift_count(y),
    "SquaredDifference": lambda x, y: (x - y) * (x - y).conj(),
    "Sub": lax.sub,
    "TruncateDiv": _truncate_div,
    "TruncateMod": lambda x, y: lax.rem(x, _divisor(y)),
    "Xdivy": lambda x, y: _zero_where(x == 0, lax.div, x, y),
    "Xlog1py": lambda x, y: _zero_where(x == 0, lambda x, y: x * lax.log1p(y), x, y),
    "Xlogy": lambda x, y: _zero_where(x == 0, lambda x, y: x * lax.log(y), x, y),
}

for _name, _function in _FUNCTIONS.items():
    register_binary(_name, _function)


@kernel("Equal")
def equal(x: jax.Array, y: jax.Array, *, incompatible_shape_error: bool) -> jax.Array:
    try:
        return lax.eq(*broadcast(x, y))
    except Invalid:
        # Open sizes with different names may yet be equal.
        if incompatible_shape_error or any(map(jax.export.is_symbolic_dim, x.shape + y.shape)):
            raise
        return jnp.asarray(False)


@kernel("NotEqual")
def not_equal(x: jax.Array, y: jax.Array, *, incompatible_shape_error: bool) -> jax.Array:
    return ~equal(x, y, incompatible_shape_error=incompatible_shape_error)


@kernel("ApproximateEqual")
def approximate_equal(x: jax.Array, y: jax.Array, *, tolerance: float) -> jax.Array:
    expect_one_shape([x, y])
    distance = jnp.abs(x - y)
    return distance <= jnp.asarray(tolerance).astype(distance.dtype)


@kernel("AddN", "AccumulateNV2", ignores=["shape"])
def add_n(inputs: Sequence[jax.Array]) -> jax.Array:
    expect_one_shape(inputs)
    return functools.reduce(lax.add, map(widened, inputs)).astype(inputs[0].dtype)


@kernel("ClipByValue")
def clip_by_value(x: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """A NaN in `x` stays, and one in a bound does not bind."""
    expect_shape_in(low, "clip_value_min", (), x.shape)
    expect_shape_in(high, "clip_value_max", (), x.shape)
    if jnp.iscomplexobj(x):
        real = clip_by_value(x.real, low.real, high.real)
        return lax.complex(real, clip_by_value(x.imag, low.imag, high.imag))
    x = jnp.where(high < x, high, x)
    return jnp.where(x < low, low, x)


@kernel("Select")
def select(condition: jax.Array, then: jax.Array, otherwise: jax.Array) -> jax.Array:
    """A vector condition chooses whole rows."""
    selected_shape(condition.shape, then.shape, otherwise.shape)
    return jnp.where(lax.expand_dims(condition, range(condition.ndim, then.ndim)), then, otherwise)


@kernel("SelectV2")
def select_v2(condition: jax.Array, then: jax.Array, otherwise: jax.Array) -> jax.Array:
    return lax.select(*broadcast(condition, then, otherwise))
