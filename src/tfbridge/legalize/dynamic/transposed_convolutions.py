"""Transposed convolutions of images whose height or width is open.

The sizes of the result are an operand, and the gradient's follow from them by a division, which
symbols cannot state. So the kernel makes all that the gradient reaches, and that is then cropped.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf.calling import OpFunction
from tfbridge.dialects.tf.windows import Layout, Slide, slides
from tfbridge.ir import Operation, Value
from tfbridge.kernels.jax_registry import built_in_kernels
from tfbridge.legalize.dynamic import dynamic_lowering, sizes
from tfbridge.legalize.dynamic.constraints import Operands
from tfbridge.legalize.dynamic.polymorphic import lower_by_kernel
from tfbridge.legalize.dynamic.sizes import Size
from tfbridge.legalize.structure import most_precise


@dynamic_lowering("tf.Conv2DBackpropInput", "tf.Conv3DBackpropInputV2")
def _transposed(b: HloBuilder, op: Operation) -> Sequence[Value]:
    stated, filters, gradient = values = list(map(most_precise, op.operands))
    kernel = built_in_kernels()[op.name]
    options, shape = kernel.keywords(op), sizes.dims_of(gradient)
    layout = Layout.of(options["data_format"], len(options["data_format"]))
    is_vector = stated.type.shape == (layout.rank,) and tf.constant_array(stated) is None
    if not (
        is_vector and filters.type.is_static and len(shape) == filters.type.rank == layout.rank
    ):
        raise Declined("needs a static filter, and a size for each dimension")
    if None not in layout.pick(shape):
        raise Declined("has a gradient of known height and width")
    geometry = {key: each for key, each in options.items() if key != "data_format"}
    window = slides(layout, [0] * layout.rank, filters.type.dims[:-2], **geometry)
    declared = op.result.type.shape[layout.feature] if op.result.type.shape else None
    channels = declared or filters.type.dims[-2]

    def uncropped(_: Any, weights: Any, given: Any) -> Any:
        counts = zip(layout.pick(given.shape), window, strict=True)
        reach = [count * each.stride + each.span - 1 for count, each in counts]
        whole = np.array(layout.arrange(given.shape[0], reach, channels), object)
        unpadded = {key: each for key, each in options.items() if key != "explicit_paddings"}
        return kernel.function(whole, weights, given, **unpadded | {"padding": "VALID"})

    operands = Operands([each.type for each in values])
    [whole] = lower_by_kernel(b, op, OpFunction(uncropped, ignores=options), values, operands)
    wanted, counts = sizes.entries_of(b, stated), sizes.shape_of(b, gradient)
    rows = zip(layout.pick(wanted), layout.pick(counts), window, strict=True)
    starts = [_leading_padding(b, size, count, slide) for size, count, slide in rows]
    for axis, size in ((layout.batch, counts[layout.batch]), (layout.feature, channels)):
        message = f"'{op.name}' was lowered for size {axis} of its result being {{0}}, not {{1}}"
        sizes.assert_shapes(b, b.compare("EQ", wanted[axis], size), message, size, wanted[axis])
    lengths = layout.arrange(counts[layout.batch], layout.pick(wanted), channels)
    return [sizes.sliced(b, whole, layout.arrange(0, starts, 0), lengths)]


def _leading_padding(b: HloBuilder, size: Value, count: Size, slide: Slide) -> Size:
    """It also asserts that the window takes `count` places along `size`."""
    count, given = sizes.as_value(b, count), slide.given_padding
    unused = 1 if given is None else slide.span - sum(given)
    places = b.divide(b.add(size, slide.stride - unused), slide.stride)
    message = "a transposed convolution needs a gradient of size {0} for the size {1}, not {2}"
    sizes.assert_shapes(b, b.compare("EQ", places, count), message, places, size, count)
    if given is not None:
        return given[0]
    reach = b.add(b.multiply(count, slide.stride), slide.span - slide.stride)
    return b.divide(b.maximum(b.subtract(reach, size), 0), 2)
