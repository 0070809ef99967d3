"""Stateful random ops. They draw from XLA's generator, which takes no seed."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.ir import OpaqueAttribute, Operation, TensorType, Value, i64, numeric_type
from tfbridge.legalize.dynamic import dynamic_lowering
from tfbridge.passes.state.seed_random_ops import draw_with_key

_DISTRIBUTIONS = {"tf.RandomUniform": "UNIFORM", "tf.RandomStandardNormal": "NORMAL"}
_U64 = numeric_type(np.dtype(np.uint64))


def _rng(b: HloBuilder, name: str, bounds: Sequence[Value], shape: Value) -> Value:
    type = bounds[0].type.with_shape(tuple(tf.constant_ints(shape) or [None] * shape.type.size))
    distribution = OpaqueAttribute(f"#stablehlo<rng_distribution {name}>")
    return b.hlo("rng", [*bounds, b.convert(shape, i64)], type, rng_distribution=distribution)


@dynamic_lowering(*_DISTRIBUTIONS)
def _draw(b: HloBuilder, op: Operation, shape: Value) -> Sequence[Value]:
    if shape.type.rank != 1 or not shape.type.is_static:
        raise Declined("needs to know the rank of its result")
    bounds = [b.scalar(bound, op.result.type.element) for bound in (0, 1)]
    return [_rng(b, _DISTRIBUTIONS[op.name], bounds, shape)]


def make_stateless(op: Operation) -> None:
    """For the distributions that StableHLO lacks: a stateless op, whose key is random."""
    if op.name not in _DISTRIBUTIONS:
        b = HloBuilder.before(op)
        bounds = [b.scalar(bound, _U64) for bound in (0, np.iinfo(np.int64).max)]
        key, counter = (
            _rng(b, "UNIFORM", bounds, b.constant(words, TensorType((1,), i64))) for words in (1, 2)
        )
        op.replace([draw_with_key(b, op, key, counter)[0]])
