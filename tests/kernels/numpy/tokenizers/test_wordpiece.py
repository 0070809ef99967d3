"""WordPiece, its fast form, and the fast BERT normalizer."""

import base64
import contextlib
import zlib

import flatbuffers
import numpy as np
import pytest
from support.host import run_host_op, strings

import tfbridge
from tfbridge.kernels.numpy.state.tables import StaticTable
from tfbridge.kernels.numpy.tokenizers import wordpiece
from tfbridge.kernels.numpy_registry import boxed

VOCABULARY = strings(["[UNK]", "a", "abcd", "##b", "##bc", "##z"])
WORDS = strings(["abcz", "", "aé", "abcd"])
PIECES = [b"a", b"##bc", b"##z", b"[UNK]", b"abcd"]
SPANS = [[0, 3, 3, 4, 5], [0, 1, 3, 0, 0], [1, 3, 4, 3, 4]]

# What FastWordpieceTokenizer makes of VOCABULARY, with no_pretokenization and detokenization.
PACKED = """
    eNrt1lVsU3EUx/Fz223ZGw4jbFgHDBgwYDiDEpzB0OED1o7gBHcpzmC4w3B3dyvu7u7u7pTvvf3zAmEEEhIeepJPe+V/+m
    /PQ+8vUETSS6iESLAESaD4i58k51pirookEl/xMo5CUFCM0iby4sBgxMBFmdT5DJ2viI9aq2nu41KqPwj+xucLn8wCdIPe
    b7O7z23qXrTNHiNqTTS8US8yIjzqh2O912Jxr9P7fL43mcXKQqvmJVazyX1Pv+76RZl+cz/BPu+f+5q4Z2B8P31z1z8uk9
    rM5am/n5945pfgfMx/Ph+zZ66e8pSn/pMysgFhxUKIscRpYgsw/tec5AQnz3FnpJcmEUGahHfRJMrbeHQ76HHY4zWJ4Zws
    4UiiMkwyJEUK6LkpFVIiNfyQRs83HUUCVO5Jh7TIYOQu9kdGZEIgsiAzsqqslB3ZkAPByIWcyK0yWV7kQT6EogDyo5DKW0
    VQGGEoiuIohhKwoqSercI0Ka0yWlmUQXmUQzgqoBIqojIiUBVVUB3VEIkaqIWaqIPaekZDXeg5rT4aooHKc41gV3mvscqS
    emayx2rSjPemaIHmaIWWam1rtEUbtEc7MGLpgM7ohK763ktEuqt82RM90Bu90Edl2H7oiwHoj0EYiFiVZ4diCIYhDiMwHK
    MwEmMwGuMwFhMwHpOg5+QpmIypiMd0TMNMlZVnYxbmYg7mYx4WYgEWYxGWgp8jy7EMK7ECq7EKa7EG67EOG7EBm7EJW7EF
    27ENO+DELuzEHuzGPuzFAezHIRzEERzGMRzFCRzHKZzEGZzGOZzFBZzHJVzEFVzGNVzFDVzHLdzEHdzGPdzFA9zHIzzEEz
    zGMzzFCzzHK7zEG7zGO7zFB7zHJ3zEF3zWMwi+4hvJD1ca
"""
MODEL = np.frombuffer(zlib.decompress(base64.b64decode(PACKED)), np.uint8)


def test_longest_pieces_first():
    table = StaticTable(np.dtype(object), np.dtype(np.int64))
    table.load(VOCABULARY, np.arange(6))
    found = wordpiece.tokenize(
        WORDS,
        boxed(table),
        suffix_indicator="##",
        max_bytes_per_word=100,
        max_chars_per_token=0,
        use_unknown_token=True,
        unknown_token="[UNK]",
        split_unknown_characters=False,
        output_row_partition_type="row_splits",
    )
    assert [each.tolist() for each in found] == [PIECES, *SPANS]


def test_the_fast_form_there_and_back():
    found = run_host_op("FastWordpieceTokenizeWithOffsets", WORDS, MODEL)
    assert [each.tolist() for each in found] == [PIECES, [1, 4, 5, 0, 2], *SPANS]
    ids, splits = np.array([1, 4, 2, 5, 3], np.int32), np.array([0, 3, 3, 5])
    texts = run_host_op("TFText>FastWordpieceDetokenize", ids, splits, MODEL)
    assert texts.tolist() == [b"abc abcd", b"", b"##zb"]
    with pytest.raises(tfbridge.InvalidInput, match="ids from 0 to 5"):
        run_host_op("TFText>FastWordpieceDetokenize", ids + 1, splits, MODEL)


def test_a_damaged_model_gives_an_answer_or_an_error():
    rng = np.random.default_rng(0)
    for _ in range(200):
        damaged = MODEL.copy()
        damaged[rng.integers(len(MODEL), size=30)] = rng.integers(256, size=30)
        with contextlib.suppress(tfbridge.InvalidInput):
            assert len(run_host_op("FastWordpieceTokenizeWithOffsets", WORDS, damaged)[2]) == 5
    with pytest.raises(tfbridge.InvalidInput, match="damaged model"):
        run_host_op("FastWordpieceTokenizeWithOffsets", WORDS, MODEL[:100])


def normalizer_model():
    """It writes "A" as "xyz", and drops the zero byte."""
    units, node = np.zeros(768, np.uint32), 256 ^ ord("A")
    units[0], units[node] = 256 << 10, (node ^ 512) << 10 | 256 | ord("A")
    units[512] = 3 << 30 | 1 << 6 | 3
    builder = flatbuffers.Builder()
    trie, pool = builder.CreateNumpyVector(units), builder.CreateByteVector(b"wxyz")
    builder.StartObject(4)
    builder.PrependUOffsetTRelativeSlot(1, trie, 0)
    builder.PrependInt32Slot(2, 1 << 30, 0)
    builder.PrependUOffsetTRelativeSlot(3, pool, 0)
    builder.Finish(builder.EndObject())
    return np.frombuffer(builder.Output(), np.uint8)


def test_each_byte_of_a_replacement_has_the_offset_of_its_character():
    texts = strings(["éA\0b", b"\xff"])
    found = run_host_op("FastBertNormalize", texts, normalizer_model(), get_offsets=True)
    wanted = [["éxyzb".encode(), b"\xff"], [0, 1, 2, 2, 2, 4, 5, 0, 1], [0, 7, 9]]
    assert [each.tolist() for each in found] == wanted
