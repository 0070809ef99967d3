import itertools

import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import f32, i32, normal

ALIGNMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


@cases("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor", "ResizeArea")
def resizes(op, rng):
    for alignment, dtype in zip(
        ALIGNMENTS[: 2 if op == "ResizeArea" else 3], ("uint8", "float64", "float32"), strict=False
    ):
        size = i32([rng.integers(1, 7), rng.integers(6, 20)])
        yield dict(images=normal(rng, (2, 7, 5, 3), dtype), size=size, **alignment)
    yield dict(images=normal(rng, (0, 2, 2, 1)), size=i32([3, 3]))
    yield dict(images=normal(rng, (1, 2, 2, 1)), size=i32([0, 3]))


@cases("ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad")
def resize_gradients(op, rng):
    for alignment in ALIGNMENTS:
        old = normal(rng, (2, 7, 5, 3))
        source = {"size": i32([7, 5])} if "Nearest" in op else {"original_image": old}
        gradient = normal(rng, (2, rng.integers(1, 7), rng.integers(6, 20), 3))
        yield dict(grads=gradient, **source, **alignment)
    if "Nearest" in op:
        yield dict(grads=normal(rng, (1, 5, 4, 2), "int32"), size=i32([2, 2]))


@cases("ScaleAndTranslate")
def filtered_resizes(op, rng):
    filters = "box gaussian keyscubic lanczos1 lanczos3 lanczos5 mitchellcubic triangle"
    for number, name in enumerate(filters.split()):
        placement = dict(size=i32([4, 11]), scale=f32([4 / 13, 2.1]), translation=f32([0, 1.3]))
        images = normal(rng, (1, 13, 5, 2))
        yield dict(placement, images=images, kernel_type=name, antialias=number % 3 != 2)


def boxes_of(rng, last):
    boxes = np.vstack(
        [rng.uniform(-0.2, 1.2, (4, 4)), [[0, 0, 1, 1], [0.1, 0.3, 1, 1], [1, 1, 0, 0]]]
    )
    return dict(boxes=f32(boxes), box_ind=i32([0, 1, 1, 0, 1, 0, last]))


@cases("CropAndResize")
def crops(op, rng):
    for size, method, dtype, last in [
        ([7, 14], "bilinear", "float32", 1),
        ([1, 4], "nearest", "uint8", 1),
        ([2, 2], "bilinear", "float32", 2),
    ]:
        image = normal(rng, (2, 8, 11, 2), dtype)
        yield dict(
            boxes_of(rng, last),
            image=image,
            crop_size=i32(size),
            method=method,
            extrapolation_value=9.0,
        )
    yield dict(
        image=normal(rng, (1, 2, 2, 1)),
        boxes=normal(rng, (0, 4)),
        box_ind=i32([]),
        crop_size=i32([2, 3]),
    )


@cases("CropAndResizeGradImage", "CropAndResizeGradBoxes")
def crop_gradients(op, rng):
    image = normal(rng, (2, 8, 11, 2))
    source = dict(image=image) if "Boxes" in op else dict(image_size=i32(image.shape), T="float32")
    for size in [(3, 5), (1, 2)]:
        yield dict(boxes_of(rng, 1), grads=normal(rng, (7, *size, 2)), **source)


@cases("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def warps(op, rng):
    fill = {"fill_value": f32(3)} if op.endswith("3") else {}
    for number, mode in enumerate(["CONSTANT", "REFLECT", "WRAP", "NEAREST", "CONSTANT"]):
        spread = [1, 1, 5, 1, 1, 5, 0.01, 0.01]
        yield dict(
            images=normal(rng, (2, 5, 6, 2), "uint8" if number == 4 else "float32"),
            transforms=f32(normal(rng, (1 + number % 2, 8)) * spread),
            output_shape=i32([7, 8]),
            interpolation="NEAREST" if number > 2 else "BILINEAR",
            fill_mode=mode,
            **fill,
        )


@cases("RGBToHSV", "HSVToRGB", "AdjustHue", "AdjustSaturation", "AdjustContrastv2")
def colours(op, rng):
    amount = {
        "AdjustHue": "delta",
        "AdjustSaturation": "scale",
        "AdjustContrastv2": "contrast_factor",
    }
    greys_and_primaries = f32(list(np.ndindex(2, 2, 2))).reshape(2, 4, 3)
    for images, value in [
        (f32(rng.random((2, 3, 4, 3))), 1.7 if op != "AdjustHue" else 0.7),
        (greys_and_primaries, -0.3),
        (normal(rng, (0, 2, 3)), 1),
        *([(normal(rng, (2, 2, 4)), 1)] if op in amount else []),
    ]:
        yield dict(images=images, **({amount[op]: f32(value)} if op in amount else {}))


@cases("NonMaxSuppressionV4")
def suppressions(op, rng):
    for count, limit, overlap in [(30, 40, 0.2), (30, 3, 0.0), (0, 2, 0.5), (3, 2, 1.5)]:
        yield dict(
            boxes=f32(rng.random((count, 4))),
            scores=f32(rng.integers(0, 9, count)),
            max_output_size=i32(limit),
            iou_threshold=f32(overlap),
            score_threshold=f32(1),
            pad_to_max_output_size=True,
        )


@cases("FusedPadConv2D", "FusedResizeAndPadConv2D")
def padded_convolutions(op, rng):
    for mode, padding, corners in [("REFLECT", "VALID", False), ("SYMMETRIC", "SAME", True)]:
        resizing = dict(size=i32([7, 6]), resize_align_corners=corners) if "Resize" in op else {}
        yield dict(
            # TensorFlow must know the rank, and takes every image for the first.
            input=normal(rng, (1, 5, 4, 2)).tolist(),
            paddings=[[0, 0], [1, 2], [2, 1], [0, 0]],
            filter=normal(rng, (3, 2, 2, 3)),
            mode=mode,
            strides=[1, 2, 2, 1],
            padding=padding,
            **resizing,
        )


@cases("ScaleAndTranslateGrad")
def scaling_gradients(op, rng):
    for antialias in (False, True):
        images = dict(grads=normal(rng, (2, 4, 9, 2)), original_image=normal(rng, (2, 8, 6, 2)))
        yield dict(images, scale=f32([0.5, 1.5]), translation=f32([0, 1]), antialias=antialias)


@cases("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def outlines(op, rng):
    for channels, count, colours, dtype in [
        (3, 40, (3, 4), "float32"),
        (4, 12, (0, 4), "float16"),
        (1, 3, (2, 1), "float32"),
        (1, 3, (0, 1), "float32"),
        (3, 0, (2, 3), "float32"),
        (3, 2, (2, 2), "float32"),
        (2, 2, (2, 3), "float32"),
    ]:
        corners = rng.uniform(-0.3, 1, (2, count, 2))
        boxes = f32(np.dstack([corners, corners + rng.uniform(-0.1, 0.7, corners.shape)]))
        palette = dict(colors=normal(rng, colours)) if op.endswith("V2") else {}
        yield dict(images=normal(rng, (2, 19, 14, channels), dtype), boxes=boxes, **palette)


@cases("ExtractGlimpse", "ExtractGlimpseV2")
def glimpses(op, rng):
    images, zeros = normal(rng, (9, 7, 6, 2)), dict(uniform_noise=False, noise="zero")
    for centered, normalized in itertools.product((False, True), repeat=2):
        offsets = normal(rng, (9, 2)) * (0.7 if normalized else 4)
        placement = dict(offsets=offsets, centered=centered, normalized=normalized)
        yield dict(input=images, size=i32([3, 4]), **placement, **zeros)
    for size in [9, 8], [0, 2], [-1, 2]:
        yield dict(input=images, size=i32(size), offsets=offsets, **zeros)
    for noise in {}, dict(uniform_noise=False, noise="gaussian"):
        yield dict(input=np.ones_like(images), size=i32([3, 4]), offsets=offsets, **noise)
