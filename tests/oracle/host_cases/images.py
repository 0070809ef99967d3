"""Image files, and boxes."""

import io
import itertools

import numpy as np
import tensorflow as tf
from oracle.cases.drawing import f32, i32, operands, values
from oracle.host_cases import cases
from oracle.host_cases.text import each_of
from PIL import Image
from support.host import strings


def _picture(rng, mode="RGB"):
    noise = rng.integers(0, 256, (5, 7, 4), np.uint8)
    return Image.fromarray(noise).resize((37, 26), Image.Resampling.BICUBIC).convert(mode)


def _file(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return strings(buffer.getvalue())


def _animation(rng, kind, **options):
    frames = [_picture(rng) for _ in range(3)]
    return _file(frames[0], kind, save_all=True, append_images=frames[1:], **options)


@cases("DecodePng")
def png(op, rng):
    files = [_file(_picture(rng, mode), "PNG") for mode in ("1", "L", "LA", "RGB", "RGBA")]
    files += [_file(_picture(rng).quantize(9), "PNG", **each) for each in ({}, {"transparency": 2})]
    files.append(_file(Image.fromarray(rng.integers(0, 2**16, (3, 4), np.uint16)), "PNG"))
    for data, channels in itertools.product(files, [0, 1, 3, 4]):
        yield operands(op, data, channels=channels)
    for data in files[1], files[3], files[-1]:
        yield operands(op, data, dtype=tf.uint16)
    yield operands(op, strings(files[3].item()[:99]))
    yield operands(op, _file(_picture(rng), "JPEG"))
    yield operands(op, _file(_picture(rng), "GIF"))
    yield operands(op, _animation(rng, "GIF"))


@cases("DecodeJpeg")
def jpeg(op, rng):
    for mode, channels in itertools.product(["L", "RGB", "CMYK"], [0, 3]):
        yield operands(op, _file(_picture(rng, mode), "JPEG"), channels=channels)
    data = _file(_picture(rng), "JPEG", progressive=True)
    for choice in each_of(
        ratio=[1, 2, 8], fancy_upscaling=[True, False], dct_method=["", "INTEGER_ACCURATE"]
    ):
        yield operands(op, data, **choice)
    yield operands(op, data, channels=1)
    yield operands(op, strings(_file(_picture(rng), "JPEG").item()[:-99]))


@cases("DecodeAndCropJpeg")
def cropped_jpeg(op, rng):
    for window in [3, 5, 10, 20], [20, 0, 10, 5]:
        yield operands(op, _file(_picture(rng), "JPEG", subsampling=0), i32(window))


@cases("ExtractJpegShape")
def jpeg_shape(op, rng):
    for mode in "L", "RGB", "CMYK":
        yield operands(op, _file(_picture(rng, mode), "JPEG"))


@cases("DecodeGif")
def gif(op, rng):
    for data in _animation(rng, "GIF"), _file(_picture(rng), "PNG"), strings("GIF89a"):
        yield operands(op, data)
    yield operands(op, _file(_picture(rng).quantize(9), "GIF", transparency=2))


@cases("DecodeBmp")
def bmp(op, rng):
    for mode, channels in itertools.product(["L", "RGB", "RGBA"], [0, 3, 4]):
        yield operands(op, _file(_picture(rng, mode), "BMP"), channels=channels)


@cases("DecodeWebP")
def webp(op, rng):
    for mode in "RGB", "RGBA":
        yield operands(op, _file(_picture(rng, mode), "WEBP"))


@cases("DecodeImage")
def any_image(op, rng):
    files = [_file(_picture(rng), kind) for kind in ("PNG", "JPEG", "BMP")]
    yield operands(op, _file(_picture(rng), "WEBP"))
    for data in *files, _animation(rng, "GIF"), strings("text"):
        for dtype, expand in (tf.uint8, True), (tf.uint16, False), (tf.float32, False):
            yield operands(op, data, dtype=dtype, expand_animations=expand)


@cases("EncodeJpeg")
def encoding_jpeg(op, rng):
    yield operands(op, np.asarray(_picture(rng)))
    yield operands(op, np.asarray(_picture(rng)), quality=40, chroma_downsampling=False)
    yield operands(op, np.asarray(_picture(rng, "L"))[..., None], optimize_size=True)


@cases("EncodeJpegVariableQuality")
def encoding_jpeg_at_quality(op, rng):
    for quality in 30, 101:
        yield operands(op, np.asarray(_picture(rng)), i32(quality))


def _boxes(rng, *shape):
    corners = rng.random((*shape, 2))
    return f32(np.concatenate([corners, corners + rng.normal(0.2, 0.15, corners.shape)], axis=-1))


@cases(*(f"NonMaxSuppression{version}" for version in ("", "V2", "V3", "V4", "V5")))
def suppression(op, rng):
    for size, most, overlap, sigma in (
        (400, 300, 0.3, 0),
        (400, 20, 0, 0),
        (60, 70, 0.5, 0.4),
        (0, 2, 1, 0),
        (5, 2, 2, 0),
    ):
        boxes, scores = _boxes(rng, size), f32(rng.integers(0, 99, size) / 99)
        limits = [f32(overlap), f32(0.2), f32(sigma)][: {"3": 2, "4": 2, "5": 3}.get(op[-1], 1)]
        padding = {"pad_to_max_output_size": most > 50} if op[-1] in "45" else {}
        yield operands(
            op, boxes, scores, i32(most), *(limits if "V" in op else [overlap]), **padding
        )


@cases("NonMaxSuppressionV2")
def suppression_of_masked_scores(op, rng):
    yield operands(op, _boxes(rng, 3), f32([-np.inf, np.finfo("f").min, -1e38]), i32(3), f32(1))


@cases("NonMaxSuppressionV5")
def soft_suppression_of_logits(op, rng):
    for least, sigma in itertools.product([-np.inf, -1, 0], [0, 0.1, 0.5]):
        scores = f32(rng.integers(-8, 8, 60) / 4)
        yield operands(op, _boxes(rng, 60), scores, i32(50), f32(0.4), f32(least), f32(sigma))


@cases("NonMaxSuppressionWithOverlaps")
def suppression_by_undefined_overlaps(op, rng):
    for least in -9, 0:
        overlaps = f32(np.where(rng.random((50, 50)) < 0.05, np.nan, rng.random((50, 50))))
        yield operands(op, overlaps, values(rng, (50,)), i32(40), f32(0.95), f32(least))


@cases("CombinedNonMaxSuppression")
def suppression_of_ties_and_logits(op, rng):
    for levels, size, least in itertools.product([1, 5, 200], [3, 40, 300], [-np.inf, 0]):
        scores = f32(rng.integers(-levels, levels + 1, (2, size, 5)) * 2 / levels)
        limits = i32(rng.integers(1, 60)), i32(rng.integers(1, 200)), f32(0.3), f32(least)
        yield operands(op, _boxes(rng, 2, size, 1), scores, *limits)


@cases("NonMaxSuppressionWithOverlaps")
def suppression_by_overlaps(op, rng):
    yield operands(op, f32(rng.random((200, 200))), values(rng, (200,)), i32(50), f32(0.9), f32(-1))


@cases("CombinedNonMaxSuppression")
def suppression_by_class(op, rng):
    for choice in each_of(pad_per_class=[True, False], clip_boxes=[True, False]):
        for sets, per_class in (1, 4), (3, 30):
            limits = i32(per_class), i32(20), f32(0.3), f32(0.6)
            yield operands(
                op, _boxes(rng, 2, 40, sets), f32(rng.random((2, 40, 3))), *limits, **choice
            )
