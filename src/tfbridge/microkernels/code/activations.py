"""A layer's activations, on vectors in registers. NaN stays NaN, as in TensorFlow."""

from collections.abc import Callable

from tfbridge.microkernels.code.emitter import Term
from tfbridge.microkernels.code.functions import logistic_divisor
from tfbridge.microkernels.interface import Activation

ACTIVATIONS: dict[Activation, Callable[[Term, Term], Term]] = {
    Activation.RELU: lambda x, _: x.at_least(0.0),
    Activation.RELU6: lambda x, _: x.at_least(0.0).at_most(6.0),
    Activation.LEAKY_RELU: lambda x, slope: (x > 0.0).select(x, x * slope),
    Activation.SWISH: lambda x, _: x / logistic_divisor(x),
}
"""Each takes the value and the slope."""
