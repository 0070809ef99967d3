"""The expected pixels are TensorFlow's. `tests/oracle/test_pictures.py` compares many more."""

import zlib

import numpy as np
import pytest
from support.host import run_host_op, strings
from support.pictures import chunk, gamma, gif, gif_frame, png, saved

import tfbridge

RED = [[[255, 0, 0]]]
NOISE = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)


def decoded(data, op="DecodeImage", *others, **attributes):
    return run_host_op(op, strings(data), *others, **attributes).tolist()


@pytest.mark.parametrize(
    ("chunks", "grey"),
    [
        ([], 76),
        ([chunk(b"sRGB", b"\0")], 147),
        ([gamma(45455)], 147),
        ([gamma(100000)], 76),
        ([gamma(45455)[:-1] + b"?"], 76),
        ([chunk(b"sRGB", b"\0"), gamma(100000)], 147),
    ],
)
def test_grey_is_mixed_in_linear_light_if_the_gamma_is_known(chunks, grey):
    assert decoded(png(RED, *chunks), channels=1) == [[[grey]]]


@pytest.mark.parametrize("interlace", [0, 1])
@pytest.mark.parametrize(("colour", "count"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_all_16_bits_are_read_and_written(colour, count, interlace):
    samples = np.random.default_rng(0).integers(0, 2**16, (9, 5, count), np.uint16)
    written = run_host_op("EncodePng", samples).item()
    for data in png(samples, colour=colour, depth=16, interlace=interlace), written:
        assert decoded(data, dtype=np.dtype(np.uint16)) == samples.tolist()
        assert decoded(data) == (samples >> 8).tolist()


def test_palettes_and_transparency():
    chunks = chunk(b"PLTE", b"\1\2\3\4\5\6"), chunk(b"tRNS", b"\7")
    data = png([[[0], [1], [3]]], *chunks, colour=3, depth=2)
    assert decoded(data) == [[[1, 2, 3, 7], [4, 5, 6, 255], [0, 0, 0, 255]]]
    data = png([[[1], [2]]], chunk(b"tRNS", b"\0\1"), colour=0, depth=2)
    assert decoded(data, channels=4) == [[[85, 85, 85, 0], [170, 170, 170, 255]]]


def test_metadata_does_no_harm_to_a_png():
    long = chunk(b"zTXt", b"XML\0\0" + zlib.compress(bytes(2_000_000)))
    assert decoded(png(RED, long, chunk(b"iCCP", b"?"), chunk(b"pHYs")[:-1] + b"?")) == RED


def test_a_png_that_lacks_rows_is_refused():
    with pytest.raises(tfbridge.InvalidInput, match="cut short"):
        decoded(png(RED * 2)[:33] + png(RED)[33:])


def test_a_png_has_the_bytes_that_libpng_writes():
    assert zlib.crc32(run_host_op("EncodePng", NOISE[:2, :3] // 64).item()) == 2861125745


def test_gif_frames_pile_up_whatever_their_disposal():
    first, second = gif_frame([[1, 2]], disposal=2), gif_frame([[0, 3]], disposal=3, transparent=0)
    data = gif(bytes(range(12)), first, second, gif_frame([[0]], left=1))
    frames = [[[3, 4, 5], [6, 7, 8]]], [[[3, 4, 5], [9, 10, 11]]], [[[3, 4, 5], [0, 1, 2]]]
    assert decoded(data) == list(frames)
    assert decoded(data[:-3]) == list(frames[:2])


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data + b"\0\0\0\x18ftypmp42\xff\xda\1\2",
        lambda data: data.replace(b"\xff\xdb", b"stray\xff\xdb"),
        lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
        lambda data: data[:-2] + bytes(9),
    ],
)
def test_stray_bytes_do_no_harm_to_a_jpeg(change):
    data = saved(NOISE, "JPEG")
    assert decoded(change(data)) == decoded(data)


def test_a_jpeg_that_is_cut_short_gives_only_the_rows_that_it_has():
    data, window = saved(NOISE, "JPEG"), np.int32([0, 0, 8, 40])
    assert decoded(data[:-20], "DecodeAndCropJpeg", window) == decoded(data)[:8]
    with pytest.raises(tfbridge.InvalidInput, match="cut short"):
        decoded(data[:-20])


def test_a_crop_blends_no_colour_across_its_edges():
    stripes = np.uint8([[[255, 0, 0]] * 16 + [[0, 0, 255]] * 16 + [[255, 0, 0]] * 16] * 16)
    data = saved(stripes, "JPEG", quality=100, subsampling=2)
    (row,) = decoded(data, "DecodeAndCropJpeg", np.int32([5, 16, 1, 16]))
    whole = decoded(data)[5]
    assert row == [whole[24]] * 16 and whole[16] != whole[24] != whole[31]


@pytest.mark.parametrize("ratio", [2, 4, 8])
def test_a_jpeg_smaller_than_a_block_is_scaled_by_its_ratio(ratio):
    block = np.pad(NOISE[:3, :3, 0], (0, 5), "edge")
    small, whole = (decoded(saved(x, "JPEG"), "DecodeJpeg", ratio=ratio) for x in (block[:3, :3], block))  # fmt: skip
    size = -(-3 // ratio)
    assert small == np.array(whole)[:size, :size].tolist()
