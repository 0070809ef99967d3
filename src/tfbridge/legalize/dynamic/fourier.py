"""Real Fourier transforms of too short a signal. The CPU kernel refuses it; the op pads it."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.ir import Builder, Operation


def pad_short_signal(op: Operation) -> None:
    x, lengths = op.operands[0], tf.constant_ints(op.operands[1])
    if not lengths or x.type.shape is None or len(x.type.shape) < len(lengths):
        return
    if op.name in traits.INVERSE_REAL_FFT:
        lengths[-1] = lengths[-1] // 2 + 1
    wanted = [*[0] * (len(x.type.shape) - len(lengths)), *lengths]
    pairs = zip(x.type.shape, wanted, strict=True)
    missing = [max(length - size, 0) if size else 0 for size, length in pairs]
    if any(missing):
        b = Builder.before(op)
        op.set_operand(0, tf.build(b, "Pad", x, tf.constant(b, [[0, each] for each in missing])))
