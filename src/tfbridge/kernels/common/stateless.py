"""The stateless random ops, for either library's generator.

`tfbridge-seed-random-ops` rewrites the stateful ones to these.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Const, as_results
from tfbridge.kernels.common.expectations import Tensor, expect, expect_rank, expect_shape
from tfbridge.kernels.common.operands import DType, Ints, count, sizes
from tfbridge.kernels.common.philox import Philox
from tfbridge.kernels.common.registry import Register, check, namespace
from tfbridge.kernels.common.sampling import PHILOX


def register_sampler(
    kernel: Register, philox: type[Philox], draw: Callable[..., Any], seeded: str, keyed: str = ""
) -> None:
    """Makes `draw(generator, shape, dtype, *parameters)` the kernel of two ops.

    The one that is `seeded` gives only the first result. The other takes a key and a counter.
    """

    def from_seed(shape: Const, seed: Tensor, *parameters: Tensor, dtype: DType) -> Tensor:
        return as_results(draw(philox.from_seed(seed), sizes(shape), dtype, *parameters))[0]

    def from_state(shape: Const, *rest: Tensor, dtype: DType) -> Any:
        return draw(philox.from_state(*rest[:3]), sizes(shape), dtype, *rest[3:])

    kernel(seeded)(from_seed)
    kernel(keyed or f"{seeded}V2")(from_state)


def _integers(generator: Philox, shape: Ints, dtype: DType) -> Tensor:
    return generator.bits(shape, dtype).astype(dtype, copy=False)


def _between(generator: Philox, shape: Ints, dtype: DType, low: Tensor, high: Tensor) -> Tensor:
    expect_shape(low, (), "minval")
    expect_shape(high, (), "maxval")
    if (bits := generator.bits(shape, dtype)).size != 0:
        check(low < high, "needs a maxval above its minval, {}", low)
    return low + (bits % (high - low).astype(bits.dtype)).astype(dtype)


def register_stateless_ops(
    kernel: Register, philox: type[Philox], search_rows: Callable[[Tensor, Tensor], Tensor]
) -> None:
    """`search_rows` counts, row by row, the sorted entries that are at most each value."""
    register_sampler(kernel, philox, philox.normal, "StatelessRandomNormal")
    register_sampler(kernel, philox, philox.uniform, "StatelessRandomUniform")
    register_sampler(kernel, philox, philox.truncated_normal, "StatelessTruncatedNormal")
    register_sampler(kernel, philox, _integers, "StatelessRandomUniformFullInt")
    register_sampler(kernel, philox, _between, "StatelessRandomUniformInt")

    def algorithm() -> Tensor:
        return np.array(PHILOX, np.int32)

    def key_and_counter(seed: Tensor) -> list[Tensor]:
        state, xp = philox.from_seed(seed), namespace(seed)
        return [xp.stack([state.key]), xp.stack([state.low, state.high])]

    def multinomial(generator: Philox, logits: Tensor, samples: Const, dtype: DType) -> Tensor:
        """A class whose logit is not finite is never drawn. The stream is one CPU thread's."""
        expect_rank(logits, 2, "logits")
        expect(logits.shape[1] != 0, "needs at least one class")
        shape, xp = (logits.shape[0], count(samples, "num_samples")), namespace(logits)
        is_finite = xp.isfinite(logits := logits.astype(np.float64))
        peak = xp.max(logits, 1, keepdims=True, where=is_finite, initial=-np.inf)
        totals = xp.cumsum(xp.where(is_finite, xp.exp(logits - peak), 0), 1)
        points = generator.uniform(shape, logits.dtype) * totals[:, -1:]
        return search_rows(totals, points).astype(dtype)

    def seeded(logits: Tensor, samples: Const, seed: Tensor, *, output_dtype: DType) -> Tensor:
        return multinomial(philox.from_seed(seed), logits, samples, output_dtype)

    def keyed(
        logits: Tensor, key: Tensor, counter: Tensor, alg: Tensor, samples: Const, *, dtype: DType
    ) -> Tensor:
        return multinomial(philox.from_state(key, counter, alg), logits, samples, dtype)

    kernel("StatelessRandomGetAlg")(algorithm)
    kernel("StatelessRandomGetKeyCounter")(key_and_counter)
    kernel("StatelessRandomGetKeyCounterAlg")(lambda seed: [*key_and_counter(seed), algorithm()])
    kernel("StatelessMultinomial")(seeded)
    kernel("_StatelessMultinomialV2")(keyed)
