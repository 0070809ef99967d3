import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import f32, i32, normal


def slid(size, taps, stride, padding):
    return -(-(size if padding == "SAME" else size - taps + 1) // stride)


def convolutions(op, rng):
    """The shapes of input, filter and output, a type, and attributes."""
    rank, depthwise = 3 if "3D" in op else 2, op.startswith("Depthwise")
    for batch, padding, stride, dtype in [
        (2, "SAME", 2, "float32"),
        (1, "VALID", 3, "float64"),
        (0, "SAME", 1, "float32"),
    ]:
        sizes, taps = rng.integers(4, 8, rank).tolist(), rng.integers(1, 4, rank).tolist()
        outputs = [slid(*pair, stride, padding) for pair in zip(sizes, taps, strict=True)]
        shapes = (batch, *sizes, 3), (*taps, 3, 2), (batch, *outputs, 6 if depthwise else 2)
        yield shapes, dtype, dict(strides=[1, *[stride] * rank, 1], padding=padding)
    if rank == 2:
        shapes = (1, 4, 5, 2), (2, 3, 2, 1), (1, 6, 6, 2 if depthwise else 1)
        pads = [0, 0, 1, 2, 3, 0, 0, 0]
        yield shapes, "float32", dict(strides=[1] * 4, padding="EXPLICIT", explicit_paddings=pads)


@cases("Conv", "Conv2D", "Conv3D", "DepthwiseConv2dNative")
def forward(op, rng):
    for (x, filters, _), dtype, attributes in convolutions(op, rng):
        yield dict(input=normal(rng, x, dtype), filter=normal(rng, filters, dtype), **attributes)


@cases("Conv2D")
def grouped_and_dilated(op, rng):
    for filters, dtype, rate in [
        ((2, 2, 2, 6), "float32", 1),
        ((2, 3, 4, 2), "int32", 2),
        ((1, 1, 3, 2), "float32", 1),
        ((9, 1, 4, 1), "float32", 1),
    ]:
        operands = dict(input=normal(rng, (2, 6, 7, 4), dtype), filter=normal(rng, filters, dtype))
        yield dict(operands, strides=[1, 1, 2, 1], padding="VALID", dilations=[1, rate, 1, 1])


@cases("Conv")
def several_batch_axes(op, rng):
    x, filters = normal(rng, (2, 3, 4, 5, 2)), normal(rng, (2, 2, 2, 3))
    yield dict(input=x, filter=filters, strides=[1, 2, 1, 1], padding="SAME", batch_dims=2)


@cases("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
@cases("Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter")
@cases("Conv3DBackpropInput", "Conv3DBackpropFilter")
def backward(op, rng):
    for shapes, dtype, attributes in convolutions(op, rng):
        x, filters, gradient = (normal(rng, shape, dtype) for shape in shapes)
        if x.size == 0 and op == "DepthwiseConv2dNativeBackpropFilter":
            continue  # TensorFlow leaves the result unwritten.
        if op in ("Conv3DBackpropInput", "Conv3DBackpropFilter"):
            operands = dict(input=x, filter=filters)
        elif "Input" in op:
            operands = dict(input_sizes=i32(x.shape), filter=filters)
        else:
            operands = dict(input=x, filter_sizes=i32(filters.shape))
        yield dict(operands, out_backprop=gradient, **attributes)
        if gradient.shape[0] == 2:
            yield dict(operands, out_backprop=gradient[:, 1:], **attributes)


@cases("Conv2DBackpropInput")
def backward_of_integers(op, rng):
    operands = dict(
        filter=normal(rng, (2, 2, 3, 2), "int32"), out_backprop=normal(rng, (1, 4, 2, 2), "int32")
    )
    yield dict(operands, input_sizes=i32([4, 4]), strides=[1, 1, 2, 1], padding="SAME")


def pools(op, rng):
    """An input with ties, the output's shape, and attributes."""
    rank = 3 if "3D" in op else 2
    for batch, padding, dtype in [
        (2, "SAME", "float32"),
        (1, "VALID", "float32" if rank == 3 else "float64"),
        (0, "SAME", "float32"),
    ]:
        sizes, taps, steps = (
            rng.integers(*span, rank).tolist() for span in [(4, 8), (2, 4), (1, 4)]
        )
        outputs = [slid(*each, padding) for each in zip(sizes, taps, steps, strict=True)]
        window = dict(ksize=[1, *taps, 1], strides=[1, *steps, 1])
        if op.endswith("V2"):
            window = {name: i32(each) for name, each in window.items()}
        if batch == 0 and op in ("MaxPoolWithArgmax", "MaxPool3DGradGrad"):
            continue  # TensorFlow's kernels cannot take an empty batch.
        x = normal(rng, (batch, *sizes, 2), "int32").astype(dtype)
        yield x, (batch, *outputs, 2), dict(window, padding=padding)


@cases("AvgPool", "AvgPool3D", "MaxPool", "MaxPoolV2", "MaxPool3D", "MaxPoolWithArgmax")
def pooling(op, rng):
    for x, _, attributes in pools(op, rng):
        yield {"value" if op == "AvgPool" else "input": x, **attributes}


@cases("MaxPoolWithArgmax")
def argmax_across_channels(op, rng):
    window = [1, 1, 1, 3]
    yield dict(input=normal(rng, (1, 2, 2, 3)), ksize=window, strides=window, padding="VALID")


@cases("MaxPool", "MaxPoolWithArgmax")
def pooling_of_nan(op, rng):
    rows = f32([[np.nan, 1], [1, np.nan], [np.nan, np.nan], [-np.inf, -np.inf]])
    x = np.tile(rows[None, :, :, None], 9)
    yield dict(input=x, ksize=[1, 1, 2, 1], strides=[1] * 4, padding="VALID")


@cases("MaxPool")
def pooling_corners(op, rng):
    x, pads = normal(rng, (1, 3, 4, 4), "int8"), [0, 0, 1, 0, 1, 1, 0, 0]
    yield dict(input=x, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")
    yield dict(
        input=x, ksize=[1, 2, 2, 1], strides=[1] * 4, padding="EXPLICIT", explicit_paddings=pads
    )
    yield dict(input=x, ksize=[1, 6, 1, 1], strides=[1] * 4, padding="VALID")


@cases("AvgPoolGrad", "AvgPool3DGrad")
def average_gradients(op, rng):
    for x, pooled, attributes in pools(op, rng):
        yield dict(orig_input_shape=i32(x.shape), grad=normal(rng, pooled, x.dtype), **attributes)


def max_pooled(x, pooled, ksize, strides, padding):
    result = np.empty(pooled, x.dtype)
    for place in np.ndindex(pooled):
        window = []
        for at, size, count, taps, step in zip(place, x.shape, pooled, ksize, strides, strict=True):
            start = at * step - max((count - 1) * step + taps - size, 0) // 2
            window.append(slice(max(start, 0), start + taps))
        result[place] = x[tuple(window)].max()
    return result


@cases("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad")
@cases("MaxPoolGradGrad", "MaxPoolGradGradV2", "MaxPool3DGradGrad")
def max_gradients(op, rng):
    for x, pooled, attributes in pools(op, rng):
        gradient = normal(rng, x.shape if "GradGrad" in op else pooled, x.dtype)
        y = max_pooled(x, pooled, **attributes)
        yield dict(orig_input=x, orig_output=y, grad=gradient, **attributes)


@cases("MaxPoolGradWithArgmax")
def argmax_gradients(op, rng):
    x, window = normal(rng, (2, 4, 4, 1)), [1, 2, 2, 1]
    for batched in (False, True):
        argmax = rng.integers(0, 16, (2, 2, 2, 1)) + batched * np.reshape([0, 16], (2, 1, 1, 1))
        gradient = normal(rng, argmax.shape)
        yield dict(
            input=x,
            grad=gradient,
            argmax=argmax,
            ksize=window,
            strides=window,
            padding="VALID",
            include_batch_in_index=batched,
        )


@cases("ExtractImagePatches")
def image_patches(op, rng):
    for batch, padding, dtype in [
        (2, "SAME", "complex64"),
        (1, "VALID", "int16"),
        (0, "SAME", "float32"),
    ]:
        images = normal(rng, (batch, 6, 7, 2), dtype)
        yield dict(
            images=images,
            ksizes=[1, 2, 3, 1],
            strides=[1, 3, 2, 1],
            rates=[1, 2, 1, 1],
            padding=padding,
        )


@cases("ExtractVolumePatches")
def volume_patches(op, rng):
    for padding in ("SAME", "VALID"):
        x = normal(rng, (2, 4, 5, 3, 2))
        yield dict(input=x, ksizes=[1, 2, 3, 2, 1], strides=[1, 1, 2, 2, 1], padding=padding)


@cases("Dilation2D", "Dilation2DBackpropInput", "Dilation2DBackpropFilter")
def dilations(op, rng):
    for padding, dtype, depth in [
        ("SAME", "float32", 2),
        ("VALID", "int32", 2),
        ("SAME", "float32", 3),
    ]:
        operands = dict(
            input=normal(rng, (2, 6, 7, 2), dtype), filter=normal(rng, (2, 3, depth), dtype)
        )
        if op != "Dilation2D":
            shape = (2, slid(6, 3, 1, padding), slid(7, 3, 2, padding), 2)
            operands["out_backprop"] = normal(rng, shape, dtype)
        yield dict(operands, strides=[1, 1, 2, 1], rates=[1, 2, 1, 1], padding=padding)
