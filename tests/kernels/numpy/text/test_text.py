"""Strings, Unicode, hashes and encodings."""

import zlib

import numpy as np
import pytest
from support.host import run_host_op, strings

from tfbridge import Error
from tfbridge.kernels.numpy.text import decoding


def texts(name, values, *operands, **attributes):
    return run_host_op(name, strings(values), *operands, **attributes).tolist()


@pytest.mark.parametrize(
    ("text", "pattern", "rewrite", "wanted"),
    [
        ("a,b!é", "[[:punct:]]", " ", "a b é"),
        ("a \t b", r"\s+", "<>", "a<>b"),
        ("aéb", "[^a-z]", "_", "a_b"),
        ("abé", "b*", "-", "-a-é-"),
        ("x1 y", r"([a-z])(\d)?", r"\2\1\\", "1x\\ y\\"),
        ("abc", "b", r"\1", "abc"),
        ("a" * 50, "(a*)*b", "", "a" * 50),
    ],
)
def test_replacing(text, pattern, rewrite, wanted):
    assert texts("StaticRegexReplace", text, pattern=pattern, rewrite=rewrite) == wanted.encode()


def test_splitting_gives_a_sparse_matrix():
    indices, words, shape = run_host_op("StringSplitV2", strings([" a  b", "", "c"]), strings(""))
    assert indices.tolist() == [[0, 0], [0, 1], [2, 0]]
    assert (words.tolist(), shape.tolist()) == ([b"a", b"b", b"c"], [3, 2])


def test_the_axis_named_first_is_joined_first():
    assert texts("ReduceJoin", [["a", "b"], ["c", "d"]], np.int32([0, 1])) == b"acbd"


def test_case_and_substrings_know_unicode():
    assert texts("StringLower", "ΟΔΟΣ", encoding="utf-8") == "οδος".encode()
    assert texts("StringLower", "ÉA") == "Éa".encode()
    assert texts("Substr", "añb", np.int32(-2), np.int32(1), unit="UTF8_CHAR") == "ñ".encode()


def test_bad_bytes_are_replaced_and_keep_their_offsets():
    results = run_host_op(
        "UnicodeDecodeWithOffsets", strings([b"\xc3\xa9\xe2\x82a"]), input_encoding="UTF-8"
    )
    assert [each.tolist() for each in results] == [[0, 3], [0xE9, 0xFFFD, 97], [0, 2, 4]]


def test_scripts():
    points = np.int32([ord("a"), ord("Ж"), ord("1"), -1, 0x110000])
    assert run_host_op("UnicodeScript", points).tolist() == [25, 8, 0, -1, -1]


def test_fingerprints_are_farmhash():
    (row,) = texts("Fingerprint", [["a", "b"]], strings("farmhash64"))
    assert row == [122, 64, 59, 169, 136, 60, 55, 83]


def test_numbers_as_text_and_back():
    written = run_host_op("AsString", np.float32([-1.5, np.inf]), width=6, fill="0", precision=1)
    assert written.tolist() == [b"-001.5", b"   inf"]
    assert texts("StringToNumber", [" 2 ", "0x1p3", "1e400"]) == [2, 8, np.inf]


def test_printed_text_cannot_steer_the_terminal(capsys):
    run_host_op("PrintV2", strings("a\x1b[2J"))
    assert capsys.readouterr().err == "a\\x1b[2J\n"


def test_inflating_is_bounded(monkeypatch):
    monkeypatch.setattr(decoding, "MOST_INFLATED_BYTES", 150)
    packed = zlib.compress(bytes(100))
    assert texts("DecodeCompressed", [packed], compression_type="ZLIB") == [bytes(100)]
    with pytest.raises(Error, match="over 150 bytes"):
        texts("DecodeCompressed", [packed, packed], compression_type="ZLIB")


@pytest.mark.parametrize(
    ("name", "text", "attributes", "message"),
    [
        ("StaticRegexFullMatch", "a", {"pattern": "("}, "bad pattern"),
        ("StringToNumber", "1_0", {}, "cannot read '1_0' as float32"),
        ("DecodeBase64", "+/8=", {}, "as base64"),
        ("UnicodeDecode", b"\xff", {"input_encoding": "UTF-8", "errors": "strict"}, "valid text"),
        ("UnicodeDecode", "a", {"input_encoding": "zlib"}, "does not know the encoding"),
        ("PrintV2", "a", {"output_stream": "file://log"}, "would write a file"),
    ],
)
def test_refusals(name, text, attributes, message):
    with pytest.raises(Error, match=message):
        run_host_op(name, strings(text), **attributes)


def test_the_first_byte_order_mark_of_a_batch_holds_for_the_rest():
    texts = strings([b"\xff\xfea\0b\0", b"c\0", b"\xff\xfed\0"])
    _, points = run_host_op("UnicodeDecode", texts, input_encoding="UTF-16")
    assert points.tolist() == [97, 98, 99, 0xFEFF, 100]


def test_string_format_has_no_layout_for_complex_numbers_or_no_booleans():
    tensors = [np.ones((2, 2), np.complex64), np.ones(0, bool)]
    assert run_host_op("StringFormat", tensors, template="%s<%s>").item() == b"[? ? ?...]<>"
