"""The fused ops that TensorFlow's graph optimizer makes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Unpack

import jax
import jax.numpy as jnp

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.calling import Const, NotSupported
from tfbridge.kernels.common.expectations import expect_rank, expect_shape
from tfbridge.kernels.common.formulas.arrays import mirror_pad
from tfbridge.kernels.common.formulas.normalization import (
    BatchNorm,
    batch_norm_v3,
    bias_add,
    normalize,
)
from tfbridge.kernels.common.windows import Convolving, Sliding
from tfbridge.kernels.jax.images.resizing import resize_bilinear
from tfbridge.kernels.jax.matrices.products import matmul
from tfbridge.kernels.jax.networks import activations
from tfbridge.kernels.jax.networks.convolution import Convolve, convolve, convolve_depthwise
from tfbridge.kernels.jax.operands import Arrays
from tfbridge.kernels.jax_registry import find_kernel, kernel

_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "Elu": activations.elu,
    "GeluApproximate": partial(jax.nn.gelu, approximate=True),
    "GeluExact": partial(jax.nn.gelu, approximate=False),
    "Identity": lambda x: x,
    "Relu": activations.relu,
    "Relu6": activations.relu6,
    "Sigmoid": jax.nn.sigmoid,
    "Tanh": jnp.tanh,
    "_FusedHardSwish": jax.nn.hard_swish,
}
_ARGUMENT_COUNTS = {"Add": 1, "BiasAdd": 1, "FusedBatchNorm": 4}


def _activate(x: jax.Array, name: str) -> jax.Array:
    if name not in _ACTIVATIONS:
        raise NotSupported(f"does not support the fused step {name!r}")
    return _ACTIVATIONS[name](x)


def _finish(
    x: jax.Array,
    steps: Sequence[str],
    arguments: Sequence[jax.Array],
    epsilon: float,
    alpha: float,
    data_format: str = "NHWC",
) -> jax.Array:
    """Applies the steps in turn, each taking its own from the front of the arguments."""
    if sum(_ARGUMENT_COUNTS.get(step, 0) for step in steps) != len(arguments):
        raise Invalid(f"has {len(arguments)} extra operands, which do not fit {list(steps)}")
    rest = iter(arguments)
    for step in steps:
        if step == "BiasAdd":
            x = bias_add(x, next(rest), data_format=data_format)
        elif step == "Add":
            x = x + next(rest)
        elif step == "FusedBatchNorm":
            x = normalize(x, next(rest), next(rest), next(rest), next(rest), epsilon, data_format)
        elif step == "LeakyRelu":
            x = activations.leaky_relu(x, alpha=alpha)
        else:
            x = _activate(x, step)
    return x


def _fused_convolution(
    forward: Convolve,
    x: jax.Array,
    filters: jax.Array,
    arguments: Sequence[jax.Array],
    host_arguments: Sequence[jax.Array] = (),
    *,
    fused_ops: Sequence[str],
    epsilon: float,
    leakyrelu_alpha: float,
    filter_format: str = "HWIO",
    **conv: Unpack[Convolving],
) -> jax.Array:
    if host_arguments or filter_format not in ("HWIO", "OIHW"):
        raise NotSupported("is not supported in cuDNN's scaled or vectorized forms")
    if filter_format == "OIHW":
        expect_rank(filters, 4, "a filter")
        filters = filters.transpose(2, 3, 1, 0)
    y = forward(x, filters, **conv)
    return _finish(y, fused_ops, arguments, epsilon, leakyrelu_alpha, conv["data_format"])


_register = partial(kernel, ignores=["num_args"])
_register("_FusedConv2D", "_FusedConv3D")(partial(_fused_convolution, convolve))
_register("_FusedDepthwiseConv2dNative")(partial(_fused_convolution, convolve_depthwise))


@kernel("_FusedMatMul")
def fused_matmul(
    a: jax.Array,
    b: jax.Array,
    arguments: Sequence[jax.Array],
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: Sequence[str],
    epsilon: float,
    leakyrelu_alpha: float,
) -> jax.Array:
    y = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finish(y, fused_ops, arguments, epsilon, leakyrelu_alpha)


@kernel("_FusedBatchNormEx")
def fused_batch_norm(*operands: Any, activation_mode: str, **settings: Unpack[BatchNorm]) -> Arrays:
    """The operands are a batch normalization's, and then a list of side inputs."""
    y, *statistics = batch_norm_v3(*operands[:-1], **settings)
    for side_input in operands[-1]:
        expect_shape(side_input, y.shape, "a side input")
        y = y + side_input
    return _activate(y, activation_mode), *statistics


@kernel("_UnaryOpsComposition")
def compose(x: jax.Array, *, op_names: Sequence[str]) -> jax.Array:
    for name in op_names:
        if (step := find_kernel(f"tf.{name}")) is None:
            raise NotSupported(f"composes {name!r}, which has no kernel")
        x = step.function(x)
    return x


@kernel("FusedPadConv2D")
def pad_and_convolve(
    x: jax.Array, paddings: Const, filters: jax.Array, *, mode: str, **sliding: Unpack[Sliding]
) -> jax.Array:
    return convolve(mirror_pad(x, paddings, mode=mode), filters, data_format="NHWC", **sliding)


@kernel("FusedResizeAndPadConv2D")
def resize_pad_and_convolve(
    x: jax.Array,
    size: Const,
    paddings: Const,
    filters: jax.Array,
    *,
    resize_align_corners: bool,
    mode: str,
    **sliding: Unpack[Sliding],
) -> jax.Array:
    x = resize_bilinear(x, size, resize_align_corners)
    return pad_and_convolve(x, paddings, filters, mode=mode, **sliding)
