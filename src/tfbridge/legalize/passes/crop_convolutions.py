"""A workaround for a fault in XLA's CPU convolution."""

from tfbridge.dialects.stablehlo.builder import HloBuilder, pairs
from tfbridge.ir import Operation, function_pass
from tfbridge.legalize.raising.reading import convolution_orders, integers, padding_of


@function_pass("tfbridge-crop-convolutions")
def crop_convolutions(function: Operation) -> None:
    """Crops the input of a StableHLO convolution, in place of padding it by less than nothing.

    On the CPU, jaxlib 0.10 reads outside the input when padding is negative before and positive
    after. With a dilated input it is right.
    """
    for op in function.walk("stablehlo.convolution"):
        x = op.operands[0]
        axes = convolution_orders(op)[0][1:-1]
        padding = padding_of(op, len(axes))
        if not x.type.is_static or all(before >= 0 for before, _ in padding):
            continue
        # Nothing is read for an empty result, and a quantized type has no plain zero.
        if 0 in (op.result.type.shape or ()) or x.type.dtype == object:
            continue
        spacings = integers(op, "lhs_dilation", [1] * len(axes))
        edges = [(0, 0)] * len(x.type.dims)
        for number, (axis, spacing) in enumerate(zip(axes, spacings, strict=True)):
            if spacing == 1 and padding[number][0] < 0:
                edges[axis], padding[number] = padding[number], (0, 0)
        b = HloBuilder.before(op)
        cropped = b.pad(x, b.scalar(0, x.type.element), edges)
        # Or XLA would fold the padding back in.
        op.set_operand(0, b.hlo("optimization_barrier", [cropped], cropped.type))
        op.attributes["padding"] = pairs(padding)
