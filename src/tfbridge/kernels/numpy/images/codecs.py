"""Decoding and encoding images. As in TensorFlow, most decoders take any of the formats."""

import io
import re
import struct
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank, spell
from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy.images import gif, jpeg, png
from tfbridge.kernels.numpy.images.limits import check_size, damaged
from tfbridge.kernels.numpy.operands import expect_one_of, items, scalar
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel, object_array

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": png.SIGNATURE,
    "GIF": rb"GIF8",
    "BMP": rb"BM",
    "WEBP": rb"(?s)RIFF....WEBP",
}
_BYTES, _WORDS = np.dtype(np.uint8), np.dtype(np.uint16)
_PLAIN_JPEG = jpeg.Options()
_BMP_HEADER = struct.Struct("<10xi4xii2xh")
_WEBP_ANIMATION = re.compile(rb"(?s).{12}VP8X....(.)")
_CENTIMETRES_PER_INCH = 2.54


def _format_of(data: bytes, *allowed: str) -> str:
    for name in allowed:
        if re.match(_SIGNATURES[name], data):
            return name
    raise Invalid(f"needs an image in the format {' or '.join(allowed)}")


def _webp(data: bytes, channels: int, only_first: bool = False) -> Array:
    """By the format's own reader, so that no other plug-in of Pillow sees the data."""
    from PIL import ImageSequence, WebPImagePlugin

    is_animation = (flags := _WEBP_ANIMATION.match(data)) and flags[1][0] & 2
    try:
        with WebPImagePlugin.WebPImageFile(io.BytesIO(data)) as image:
            check_size(image.n_frames, image.height, image.width)
            mode = "RGBA" if is_animation else image.mode
            expect_one_of(channels, "channels", 0, len(mode))
            frames = [image] if only_first else ImageSequence.Iterator(image)
            return np.stack([np.asarray(frame.convert(mode)) for frame in frames])
    except (OSError, SyntaxError, ValueError, EOFError):
        raise damaged("WebP") from None


def _gif(data: bytes, channels: int, only_first: bool = False) -> Array:
    expect_one_of(channels, "channels", 0, 3)
    return gif.decode(data, only_first)


def _bmp(data: bytes, channels: int) -> Array:
    """TensorFlow reads neither palettes nor masks: the bytes are the pixels."""
    expect(len(data) >= _BMP_HEADER.size, "found its BMP image cut short")
    start, width, height, bits = _BMP_HEADER.unpack_from(data)
    expect_one_of(bits, "the bits of a pixel", 8, 24, 32)
    check_size(abs(height), width)
    expect_one_of(channels, "channels", *sorted({0, stored := bits // 8, 3, 4}))
    stride = (width * stored + 3) // 4 * 4
    expect(0 <= start <= len(data) - abs(height) * stride, "found its BMP image cut short")
    lines = np.frombuffer(data, np.uint8, abs(height) * stride, start).reshape(abs(height), stride)
    pixels = lines[:: -1 if height > 0 else 1, : width * stored].reshape(len(lines), width, stored)
    colours = pixels[..., [2, 1, 0] if stored > 1 else [0, 0, 0]]
    alpha = pixels[..., 3] if stored == 4 else np.full(pixels.shape[:2], 255, np.uint8)
    return np.dstack([colours, alpha])[..., : channels or stored]


def _still(
    data: bytes, channels: int, dtype: DType = _BYTES, options: jpeg.Options = _PLAIN_JPEG
) -> Array:
    name = _format_of(data, "JPEG", "PNG", "GIF", "WEBP")
    if name == "PNG":
        expect_one_of(channels, "channels", 0, 1, 2, 3, 4)
        return _scaled(png.decode(data, channels, _BYTES if dtype == _BYTES else _WORDS), dtype)
    if name == "JPEG":
        return _scaled(jpeg.Jpeg(data).decode(channels, options), dtype)
    frames = (_gif if name == "GIF" else _webp)(data, channels)
    expect(len(frames) == 1, f"got an animation of {len(frames)} frames; DecodeImage reads those")
    return _scaled(frames[0], dtype)


def _scaled(pixels: Array, dtype: DType) -> Array:
    if dtype.kind == "f":
        return np.asarray(pixels * np.float32(1 / np.iinfo(pixels.dtype).max), dtype)
    return pixels if dtype == pixels.dtype else pixels.astype(dtype) << 8


@numpy_kernel("DecodePng")
def decode_png(contents: Array, *, channels: int, dtype: DType) -> Array:
    return _still(scalar(contents, "contents"), channels, dtype)


@numpy_kernel("DecodeJpeg", "DecodeAndCropJpeg")
def decode_jpeg(
    contents: Array,
    window: Array | None = None,
    *,
    channels: int,
    ratio: int,
    fancy_upscaling: bool,
    try_recover_truncated: bool,
    acceptable_fraction: float,
    dct_method: str,
) -> Array:
    data = scalar(contents, "contents")
    options = jpeg.Options(
        ratio, fancy_upscaling, dct_method, try_recover_truncated, acceptable_fraction
    )
    if window is None:
        return _still(data, channels, options=options)
    _format_of(data, "JPEG")
    expect_shape(window, [4], "a crop window")
    return jpeg.Jpeg(data).decode(channels, options, items(window))


@numpy_kernel("DecodeGif")
def decode_gif(contents: Array) -> Array:
    data = scalar(contents, "contents")
    return gif.decode(data) if data.startswith(b"GIF8") else _still(data, 3)[None]


@numpy_kernel("DecodeWebP")
def decode_webp(contents: Array, *, channels: int, dtype: DType) -> Array:
    _format_of(data := scalar(contents, "contents"), "WEBP")
    return _scaled(_webp(data, channels), dtype)


@numpy_kernel("DecodeBmp")
def decode_bmp(contents: Array, *, channels: int) -> Array:
    _format_of(data := scalar(contents, "contents"), "BMP")
    return _bmp(data, channels)


@numpy_kernel("DecodeImage")
def decode_image(contents: Array, *, channels: int, dtype: DType, expand_animations: bool) -> Array:
    name = _format_of(data := scalar(contents, "contents"), *_SIGNATURES)
    if name in ("JPEG", "PNG"):
        return _still(data, channels, dtype)
    if name == "BMP":
        return _scaled(_bmp(data, channels), dtype)
    frames = (_gif if name == "GIF" else _webp)(data, channels, only_first=not expand_animations)
    return _scaled(frames if expand_animations else frames[0], dtype)


@numpy_kernel("ExtractJpegShape")
def jpeg_shape(contents: Array) -> Array:
    _format_of(data := scalar(contents, "contents"), "JPEG")
    image = jpeg.Jpeg(data)
    return np.array([image.height, image.width, image.components])


def _encoded_jpeg(pixels: Array, **options: Any) -> bytes:
    from PIL import Image

    expect(pixels.size, f"cannot encode an empty image, of shape {spell(pixels.shape)}")
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    try:
        image.save(buffer := io.BytesIO(), "JPEG", **options)
    except OSError:
        raise Invalid(f"cannot encode an image of shape {spell(pixels.shape)}") from None
    return buffer.getvalue()


@numpy_kernel("EncodePng")
def encode_png(images: Array, *, compression: int) -> Array:
    check_least_rank(images.shape, "images", 3)
    expect_one_of(images.shape[-1], "channels", 1, 2, 3, 4)
    check_size(*images.shape[-3:-1])
    expect(-1 <= compression <= 9, f"needs a compression from -1 to 9, not {compression}")
    batch = images.shape[:-3]
    encoded = [png.encode(images[at], compression) for at in np.ndindex(batch)]
    return object_array(encoded, batch)


@numpy_kernel("EncodeJpeg")
def encode_jpeg(
    image: Array,
    *,
    format: str = "",
    quality: int,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> Array:
    check_rank(image.shape, "an image", 3)
    expect_one_of(image.shape[2], "channels", *{"grayscale": [1], "rgb": [3]}.get(format, [1, 3]))
    expect(0 <= quality <= 100, f"needs a quality from 0 to 100, not {quality}")
    per_inch = _CENTIMETRES_PER_INCH if density_unit == "cm" else 1
    encoded = _encoded_jpeg(
        image,
        quality=max(quality, 1),
        progressive=progressive,
        optimize=optimize_size,
        subsampling=-1 if chroma_downsampling else 0,
        dpi=(x_density * per_inch, y_density * per_inch),
        xmp=to_bytes(xmp_metadata),
    )
    return boxed(encoded)


@numpy_kernel("EncodeJpegVariableQuality")
def encode_jpeg_at_quality(image: Array, quality: Array) -> Array:
    return encode_jpeg(image, quality=scalar(quality, "a quality"))
