"""What the random kernels of NumPy and of JAX agree on: Philox's constants, and operand checks."""

from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.kernels.common.expectations import Tensor, expect, expect_rank, expect_shape
from tfbridge.kernels.common.operands import DType, count

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3
"""How ops number the algorithms."""
OTHER_ALGORITHM = "got the algorithm {}, but only Philox (1, or 3 for auto) is supported"
EMPTY_RANGE = "needs a maxval above its minval, {}"

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
SEEDING_KEY = 0x02461E29_3EC8F720
"""Under this key a stateless op scrambles its seed."""

STRIDE = 256
"""How much of the stream is set aside for a value, however little of it the value takes."""
TRUNCATION = 2.0
LEAST_UNIFORM = 1e-7
"""The Box-Muller transform takes the logarithm of nothing smaller."""


def width(dtype: DType) -> int:
    """How many 32-bit words make a value."""
    return 2 if dtype.itemsize == 8 else 1


def expect_state(key: Tensor, counter: Tensor, alg: Tensor) -> None:
    expect_shape(key, (1,), "a key")
    expect_rank(counter, 1, "a counter")
    expect_shape(alg, (), "alg")
    if counter.size < 2:
        raise NotSupported("needs a counter of two words: only Philox is supported")


def multinomial_shape(logits: Tensor, num_samples: Tensor) -> tuple[int, int]:
    expect_rank(logits, 2, "logits")
    expect(logits.shape[1] != 0, "needs at least one class")
    return logits.shape[0], count(num_samples, "num_samples")
