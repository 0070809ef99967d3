"""Decoding and encoding images. As in TensorFlow, most decoders take any of the formats."""

from __future__ import annotations

import contextlib
import io
import math
import re
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank, spell
from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy.operands import expect_one_of, items, scalar
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel, object_array

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 1 << 26
"""Of an image, or of all its frames. Its header is checked before anything is decoded."""

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8",
    "BMP": rb"BM",
    "WEBP": rb"(?s)RIFF....WEBP",
}
_BYTES = np.dtype(np.uint8)
_PNG_GREY = np.array([9797, 19234, 3737])
"""libpng's weights for red, green and blue, out of 2^15."""
_PNG_DEPTH_AND_COLOUR = slice(24, 26)
_BMP_HEADER = struct.Struct("<10xi4xii2xh")
_CENTIMETRES_PER_INCH = 2.54


def _format_of(data: bytes, *allowed: str) -> str:
    for name in allowed:
        if re.match(_SIGNATURES[name], data):
            return name
    raise Invalid(f"needs an image in the format {' or '.join(allowed)}")


def _check_size(*sizes: int) -> None:
    if min(sizes) < 0 or math.prod(sizes) > MOST_PIXELS:
        raise Invalid(f"got an image of size {spell(sizes)}; the limit is {MOST_PIXELS} pixels")


@contextlib.contextmanager
def _opened(data: bytes, name: str) -> Iterator[Image]:
    """By the one format's own reader, so that no other plug-in of Pillow sees the data."""
    from PIL import GifImagePlugin, Image, PngImagePlugin, WebPImagePlugin

    readers: dict[str, Any] = {
        "PNG": PngImagePlugin.PngImageFile,
        "GIF": GifImagePlugin.GifImageFile,
        "WEBP": WebPImagePlugin.WebPImageFile,
    }
    try:
        with readers[name](io.BytesIO(data)) as image:
            _check_size(getattr(image, "n_frames", 1), image.height, image.width)
            yield image
    except (OSError, SyntaxError, ValueError, EOFError, struct.error, Image.DecompressionBombError):
        raise Invalid(f"found its {name} image damaged or cut short") from None


def _jpeg_shape(data: bytes) -> tuple[int, int, int]:
    import simplejpeg

    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except (ValueError, KeyError):
        raise Invalid("found its JPEG image damaged or cut short") from None
    return height, width, {"Gray": 1, "CMYK": 4, "YCCK": 4}.get(colours, 3)


def _jpeg(
    data: bytes,
    channels: int,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    dct_method: str = "",
    recover: bool = False,
) -> Array:
    """Pillow lacks the fast transform with fancy upscaling, which is TensorFlow's default."""
    import simplejpeg

    expect_one_of(channels, "channels", 0, 1, 3)
    expect_one_of(ratio, "ratio", 1, 2, 4, 8)
    expect_one_of(dct_method, "dct_method", "", "INTEGER_FAST", "INTEGER_ACCURATE")
    height, width, stored = _jpeg_shape(data)
    _check_size(height, width)
    scaled = -(-height // ratio), -(-width // ratio)
    expect(
        recover or b"\xff\xd9" in data[data.rfind(b"\xff\xda") :], "found its JPEG image cut short"
    )
    try:
        pixels: Array = simplejpeg.decode_jpeg(
            data,
            "GRAY" if (channels or stored) == 1 else "CMYK" if stored == 4 else "RGB",
            fastdct=dct_method != "INTEGER_ACCURATE",
            fastupsample=not fancy_upscaling,
            strict=False,
            **({"min_height": scaled[0], "min_width": scaled[1]} if ratio > 1 else {}),
        )
    except ValueError:
        raise Invalid("found its JPEG image damaged") from None
    if pixels.shape[2] == 4:  # Adobe's inks are stored inverted.
        pixels = (pixels[..., :3].astype(np.uint16) * pixels[..., 3:] // 255).astype(np.uint8)
    return pixels


def _png(data: bytes, channels: int, dtype: DType) -> Array:
    expect_one_of(channels, "channels", 0, 1, 2, 3, 4)
    with _opened(data, "PNG") as image:
        depth, colour = data[_PNG_DEPTH_AND_COLOUR]
        has_alpha = colour & 4 or (colour == 3 and "transparency" in image.info)
        channels = channels or (3 if colour & 2 else 1) + bool(has_alpha)
        if image.mode.startswith("I"):
            grey = np.asarray(image, np.uint16)
            alpha = np.where(grey == image.info.get("transparency"), 0, 0xFFFF)
            pixels = np.dstack([grey, grey, grey, alpha]) >> (8 if dtype == _BYTES else 0)
        elif dtype == _BYTES:
            pixels = np.asarray(image.convert("RGBA"))
        else:
            expect(depth < 16, "reads a PNG of 16 bits with colour or alpha only as uint8")
            pixels = np.asarray(image.convert("RGBA"), np.uint16) * 0x101
        if depth < 8 and "transparency" not in image.info:
            pixels = np.dstack([pixels[..., :3], pixels[..., 3] & (2**depth - 1)])  # As TensorFlow.
    if channels < 3:
        pixels = np.dstack([pixels[..., :3] @ _PNG_GREY >> 15, pixels[..., 3]])
    return np.asarray(pixels[..., :channels], dtype)


def _frames(data: bytes, name: str, channels: int, only_first: bool = False) -> Array:
    from PIL.ImageSequence import Iterator

    with _opened(data, name) as image:
        stored = 4 if name == "WEBP" and image.mode == "RGBA" else 3
        expect_one_of(channels, "channels", 0, stored)
        frames = []
        for frame in [image] if only_first else Iterator(image):
            pixels = np.asarray(frame.convert("RGBA"))
            frames.append(pixels if stored == 4 else pixels[..., :3] * (pixels[..., 3:] > 0))
    return np.stack(frames)


def _bmp(data: bytes, channels: int) -> Array:
    """TensorFlow reads neither palettes nor masks: the bytes are the pixels."""
    expect_one_of(channels, "channels", 0, 1, 3, 4)
    expect(len(data) >= _BMP_HEADER.size, "found its BMP image cut short")
    start, width, height, bits = _BMP_HEADER.unpack_from(data)
    expect_one_of(bits, "the bits of a pixel", 8, 24, 32)
    _check_size(abs(height), width)
    stored = bits // 8
    stride = (width * stored + 3) // 4 * 4
    expect(0 <= start <= len(data) - abs(height) * stride, "found its BMP image cut short")
    lines = np.frombuffer(data, np.uint8, abs(height) * stride, start).reshape(abs(height), stride)
    pixels = lines[:: -1 if height > 0 else 1, : width * stored].reshape(len(lines), width, stored)
    colours = pixels[..., [2, 1, 0] if stored > 1 else [0, 0, 0]]
    alpha = pixels[..., 3] if stored == 4 else np.full(pixels.shape[:2], 255, np.uint8)
    return np.dstack([colours, alpha])[..., : channels or stored]


def _still(data: bytes, channels: int, dtype: DType = _BYTES, **jpeg_options: Any) -> Array:
    name = _format_of(data, "JPEG", "PNG", "GIF")
    if name == "PNG":
        return _png(data, channels, dtype)
    if name == "JPEG":
        return _scaled(_jpeg(data, channels, **jpeg_options), dtype)
    frames = _frames(data, name, channels)
    expect(len(frames) == 1, f"got an animation of {len(frames)} frames; DecodeGif reads those")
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
    dct_method: str,
) -> Array:
    pixels = _still(
        scalar(contents, "contents"),
        channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        dct_method=dct_method,
        recover=try_recover_truncated,
    )
    if window is None:
        return pixels
    expect_shape(window, [4], "a crop window")
    top, left, height, width = items(window)
    cropped = pixels[top : top + height, left : left + width]
    fits = min(top, left) >= 0 and cropped.size and cropped.shape[:2] == (height, width)
    expect(fits, f"cannot crop {items(window)} from an image of shape {spell(pixels.shape)}")
    return cropped


@numpy_kernel("DecodeGif")
def decode_gif(contents: Array) -> Array:
    data = scalar(contents, "contents")
    return _frames(data, "GIF", 0) if data.startswith(b"GIF8") else _still(data, 0)[None]


@numpy_kernel("DecodeWebP")
def decode_webp(contents: Array, *, channels: int, dtype: DType) -> Array:
    data = scalar(contents, "contents")
    return _scaled(_frames(data, _format_of(data, "WEBP"), channels), dtype)


@numpy_kernel("DecodeBmp")
def decode_bmp(contents: Array, *, channels: int) -> Array:
    _format_of(data := scalar(contents, "contents"), "BMP")
    return _bmp(data, channels)


@numpy_kernel("DecodeImage")
def decode_image(contents: Array, *, channels: int, dtype: DType, expand_animations: bool) -> Array:
    name = _format_of(data := scalar(contents, "contents"), *_SIGNATURES)
    if name == "PNG" and dtype.kind == "f":
        return _scaled(_png(data, channels, np.dtype(np.uint16)), dtype)
    if name in ("JPEG", "PNG"):
        return _still(data, channels, dtype)
    if name == "BMP":
        return _scaled(_bmp(data, channels), dtype)
    frames = _frames(data, name, channels, only_first=not expand_animations)
    return _scaled(frames if expand_animations else frames[0], dtype)


@numpy_kernel("ExtractJpegShape")
def jpeg_shape(contents: Array) -> Array:
    return np.array(_jpeg_shape(scalar(contents, "contents")))


def _encoded(pixels: Array, name: str, **options: Any) -> bytes:
    from PIL import Image

    expect(pixels.size, f"cannot encode an empty image, of shape {spell(pixels.shape)}")
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    try:
        image.save(buffer := io.BytesIO(), name, **options)
    except OSError:
        raise Invalid(f"cannot encode an image of shape {spell(pixels.shape)}") from None
    return buffer.getvalue()


@numpy_kernel("EncodePng")
def encode_png(images: Array, *, compression: int) -> Array:
    check_least_rank(images.shape, "images", 3)
    expect_one_of(images.shape[-1], "channels", *((1, 2, 3, 4) if images.dtype == _BYTES else (1,)))
    expect(-1 <= compression <= 9, f"needs a compression from -1 to 9, not {compression}")
    batch = images.shape[:-3]
    encoded = [_encoded(images[at], "PNG", compress_level=compression) for at in np.ndindex(batch)]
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
    encoded = _encoded(
        image,
        "JPEG",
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
