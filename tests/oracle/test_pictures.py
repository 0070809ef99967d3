"""Whatever picture TensorFlow decodes, we decode to the same pixels. The files are random."""

import re
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageCms
from support.host import run_host_op, strings
from support.pictures import chunk, gamma, gif, gif_frame, png, saved

import tfbridge
from tfbridge.kernels.numpy.images.jpeg import Jpeg

FILES = 400
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def noise(rng, most, channels=3):
    return rng.integers(0, 256, (*rng.integers(1, most, 2), channels), np.uint8)


def any_png(rng):
    colour, count = pick(rng, (0, 1), (2, 3), (2, 3), (3, 1), (4, 2), (6, 4))
    depth = pick(rng, *{0: (1, 2, 4, 8, 16), 3: (1, 2, 4, 8)}.get(colour, (8, 16)))
    samples = rng.integers(0, 2**depth, (*rng.integers(1, 20, 2), count))
    samples[::3, :, :3] = samples[::3, :, :1]
    key = rng.bytes(rng.integers(5)) if colour == 3 else samples[0, 0].astype(">u2").tobytes()
    extras = [
        *[gamma(pick(rng, 45455, 45000, 100000, 95100, 55556, 220000, 0))] * 2,
        gamma(int(rng.integers(10_000, 300_000))),
        gamma(45455)[:-1] + b"?",
        chunk(b"sRGB", bytes([pick(rng, 0, 1, 9)])),
        chunk(b"iCCP", b"p\0\0" + pick(rng, zlib.compress(PROFILE), b"nonsense" * 20)),
        chunk(b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)),
        chunk(b"cHRM", bytes(32)),
        chunk(b"sBIT", bytes([pick(rng, 5, 10, 12, 14)] * count)),
        *[chunk(b"tRNS", key)] * 2,
        pick(rng, chunk(b"zTXt", b"k\0\1?"), chunk(b"pHYs"), chunk(b"acTL", bytes(8))),
    ]
    chunks = [extras[n] for n in rng.permutation(len(extras))[: rng.integers(5)]]
    if colour == 3:
        palette = chunk(b"PLTE", rng.bytes(3 * pick(rng, 2**depth, 2, 256)))
        chunks.insert(rng.integers(len(chunks) + 1), palette)
    data = png(samples, *chunks, colour=colour, depth=depth, interlace=rng.integers(2))
    op = pick(rng, "DecodePng", "DecodePng", "DecodeImage", "DecodeGif")
    options = {"channels": pick(rng, 0, 1, 1, 3, 4), "dtype": pick(rng, tf.uint8, tf.uint16)}
    if op == "DecodeImage":
        options["dtype"] = tf.float32
    return op, [data + pick(rng, b"", b"more")], {} if op == "DecodeGif" else options


def any_jpeg(rng):
    pixels, ratio = noise(rng, pick(rng, 8, 70, 70)), pick(rng, 1, 1, 1, 2, 4, 8)
    data = saved(
        pixels,
        "JPEG",
        pick(rng, "RGB", "RGB", "RGB", "L", "CMYK"),
        subsampling=pick(rng, 0, 1, 2, 2),
        progressive=pick(rng, False, False, True),
        restart_marker_blocks=pick(rng, 0, 0, 2),
    )
    if rng.integers(4) == 0:  # The blocks then belong elsewhere, which makes another picture.
        factors = pick(rng, b"\x12\x11", b"\x41\x11", b"\x42\x11", b"\x31\x11", b"\x22\x21", b"\x11\x22")  # fmt: skip
        data = re.sub(rb"(?s)(?<=\x03\x01).\x00\x02.", b"%c\0\2%c" % tuple(factors), data, count=1)
    tables = data.index(b"\xff\xdb")
    data = pick(
        rng,
        data,
        data + b"\xff\xda\1\2",
        data[:tables] + b"stray\xff\0\xff" + data[tables:],
        data[:tables] + b"\xff\xe2\0\x10ICC_PROFILE\0\7\1\xff\xfe\0\4\xff\xd9" + data[tables:],
        data[:-2] + b"stray" * 4 + data[-2:],
        data[:-2] + pick(rng, b"", bytes(20)),
        data[: -rng.integers(3, 200)],
        data[:-40] + data[-2:],
        data.replace(b"Adobe", b"Other").replace(b"JFIF\0\1", b"JFIF\0\7"),
        data.replace(b"Adobe\0d\0\0\0\0\0", b"Adobe\0d\0\0\0\0\2"),
    )
    options = {
        "channels": pick(rng, 0, 1, 3, 3),
        "ratio": ratio,
        "fancy_upscaling": pick(rng, True, True, False),
        "dct_method": pick(rng, "", "INTEGER_ACCURATE"),
    }
    if rng.integers(3) == 0:
        return "DecodeJpeg", [data], options
    size = -(-np.array(pixels.shape[:2]) // ratio)
    corner = rng.integers(size) // (step := pick(rng, 1, 16)) * step
    window = np.int32([*corner, *rng.integers(size - corner) + 1])
    return "DecodeAndCropJpeg", [data, window], options


def any_gif(rng):
    frames = [
        gif_frame(
            rng.integers(0, 4, rng.integers(1, 12, 2)),
            *rng.integers(0, pick(rng, 1, 6), 2),
            disposal=rng.integers(4),
            transparent=pick(rng, None, 0, 3),
            palette=rng.bytes(pick(rng, 0, 12)),
            interlace=rng.integers(2),
        )
        + pick(rng, b"", b"", b"", b"!\xfe\2hi\0", b"\0")
        for _ in range(rng.integers(1, 5))
    ]
    data = gif(rng.bytes(12), *frames)
    data = pick(
        rng,
        data,
        data[:-1],
        data[: -rng.integers(2, 20)],
        data + b"more",
        saved(noise(rng, 90), "GIF", "P"),
    )
    return "DecodeImage", [data], {"expand_animations": pick(rng, True, True, False)}


def any_other(rng):
    kind, pixels = pick(rng, "BMP", "WEBP"), noise(rng, 20, pick(rng, 3, 4))
    more = [Image.fromarray(~pixels)] * rng.integers(2)
    options = {"save_all": True, "append_images": more, "lossless": pick(rng, True, False)}
    data = saved(pixels, kind, **options) if kind == "WEBP" else saved(pixels, kind, pick(rng, None, "L", "P"))  # fmt: skip
    return "DecodeImage", [data], {"channels": pick(rng, 0, 0, 3, 4)}


@pytest.mark.parametrize("draw", [any_png, any_jpeg, any_gif, any_other])
def test_decoding(draw):
    decoded = 0
    for seed in range(FILES):
        op, (data, *others), options = draw(np.random.default_rng(seed))
        named = dict(zip(["contents", "crop_window"], [data, *others], strict=False))
        try:
            theirs = getattr(tf.raw_ops, op)(**named, **options).numpy()
        except tf.errors.InvalidArgumentError:
            continue
        if "dtype" in options:
            options["dtype"] = theirs.dtype
        try:
            ours = run_host_op(op, strings(data), *others, **options)
        except tfbridge.Unsupported:
            assert not Jpeg(data)._has_usual_sampling
            assert options["dct_method"] or (others and options["ratio"] > 1)
            continue
        np.testing.assert_array_equal(ours, theirs, f"seed {seed}", strict=True)
        decoded += 1
    assert decoded > FILES // 2


def test_encoding_png_gives_the_same_bytes():
    for seed in range(FILES // 4):
        rng = np.random.default_rng(seed)
        dtype, level = pick(rng, np.uint8, np.uint16), int(rng.integers(-1, 10))
        steps = noise(rng, pick(rng, 3, 30, 150), rng.integers(1, 5)) // pick(rng, 1, 100)
        pixels = steps.cumsum(pick(rng, 0, 1), dtype)
        theirs = tf.raw_ops.EncodePng(image=tf.constant(pixels), compression=level).numpy()
        assert run_host_op("EncodePng", pixels, compression=level).item() == theirs, seed
