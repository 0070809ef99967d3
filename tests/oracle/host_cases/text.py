"""Strings, Unicode, hashes and encodings."""

import gzip
import itertools
import zlib

import numpy as np
import tensorflow as tf
from oracle.cases.drawing import f32, i32, operands, values
from oracle.host_cases import cases
from support.host import strings

PIECES = [*"ab AZ,,  .09\t\n_-[]^\\", "é", "ß", "İ", "ΟΣ", "日本", "😀", "\x01"]
BROKEN = [b"\xff", b"\xe2\x82", b"\xf0\x9f\x98", b"\xed\xa0\x80", b"\xc0\xaf", b"\x00"]


def texts(rng, shape, broken=False, longest=12):
    pieces = [each.encode() for each in PIECES] + BROKEN * broken
    drawn = [rng.integers(len(pieces), size=rng.integers(longest)) for _ in np.ndindex(shape)]
    return strings([b"".join(pieces[n] for n in each) for each in drawn]).reshape(shape)


def each_of(**choices):
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


@cases("StringLower", "StringUpper")
def recasing(op, rng):
    for encoding in "", "utf-8", "latin1":
        yield operands(op, texts(rng, (9, 4), broken=True), encoding=encoding)


@cases("StringStrip", "StringLength", "EncodeBase64", "SerializeTensor")
def elementwise(op, rng):
    for shape in (), (0,), (9, 4):
        yield operands(op, texts(rng, shape, broken=True))
    if extra := {"StringLength": {"unit": "UTF8_CHAR"}, "EncodeBase64": {"pad": True}}.get(op):
        yield operands(op, texts(rng, (30,), broken=True), **extra)


@cases("StringJoin")
def joining(op, rng):
    for shapes in [(2, 3), (), (2, 3)], [(), ()], [(2,), (3,)], [(0,), ()]:
        yield operands(op, [texts(rng, shape) for shape in shapes], separator="--")


@cases("ReduceJoin")
def reducing(op, rng):
    for axes, keep_dims in itertools.product([[], 1, [2, 0], [0, -1, 1], [1, 1], 3], [True, False]):
        yield operands(op, texts(rng, (2, 3, 2)), i32(axes), keep_dims=keep_dims, separator="|")
    yield operands(op, texts(rng, (2, 0)), i32(1))


@cases("UnsortedSegmentJoin")
def segment_joining(op, rng):
    for ids in [0, 2, 0, 0, 2, 0], [0, 1, 2, 3, 4, 5]:
        yield operands(op, texts(rng, (6, 3), longest=3), i32(ids), i32(4), separator="+")


@cases("StringSplit")
def splitting(op, rng):
    for delimiter, skip_empty in itertools.product(["", " ", ",]^\\-"], [True, False]):
        yield operands(op, texts(rng, (20,)), strings(delimiter), skip_empty=skip_empty)


@cases("StringSplitV2")
def splitting_v2(op, rng):
    for separator, maxsplit in itertools.product(["", ",", "  "], [-1, 0, 1, 2]):
        yield operands(op, texts(rng, (40,)), strings(separator), maxsplit=maxsplit)


@cases("Substr")
def substrings(op, rng):
    words = strings([["añb😀c", "日本語です"], ["abcde", "ééééé"]])
    for unit in "BYTE", "UTF8_CHAR":
        yield operands(op, words, i32([-5, 5]), i32([2, 1]), unit=unit)
        yield operands(op, words, i32([[1], [-2]]), i32([[-1], [9]]), unit=unit)
        yield operands(op, words, i32(6), i32(1), unit=unit)


@cases("StringNGrams")
def ngrams(op, rng):
    fixed = {"separator": "|", "left_pad": "<", "right_pad": ">"}
    for choice in each_of(
        ngram_widths=[[1, 2], [5]], pad_width=[-1, 0, 1], preserve_short_sequences=[True, False]
    ):
        yield operands(op, texts(rng, (9,)), i32([0, 1, 1, 3, 9]), **fixed, **choice)


_PATTERNS = [
    *("[[:punct:]]", r"\s+", r"[!\"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']", "[^a-z]", "[a-z]+"),
    *("a*", "^.", r"\b", "$", r"(\pL)(\d)?", "(?i)z|", r"[\d-]", "[]a]", "(", r"(a)\1"),
]


@cases("RegexReplace", "StaticRegexReplace")
def replacing(op, rng):
    wrap = str if op.startswith("Static") else strings
    for pattern, rewrite in itertools.product(_PATTERNS, ["", " ", "<>", r"\0\\", r"\2\1"]):
        arguments = {"pattern": wrap(pattern), "rewrite": wrap(rewrite)}
        yield operands(op, texts(rng, (12,), True), replace_global=rng.random() < 0.8, **arguments)


@cases("RegexFullMatch", "StaticRegexFullMatch")
def matching(op, rng):
    for pattern in ".*", r"\w*", "(":
        yield operands(op, texts(rng, (30,), True, 3), pattern=pattern)


@cases("AsString")
def writing(op, rng):
    floats = f32([0, -0.0, 1.5, 1e-7, 123456789, np.inf, -np.inf, np.nan])
    for choice in each_of(fill=["", *"0+- #"], width=[-1, 12]):
        for array in floats, i32([-7, 0, 123]), np.uint8([200]), strings(["ab"]):
            yield operands(op, array, **choice)
    for choice in each_of(scientific=[True, False], shortest=[True, False], precision=[-1, 2]):
        for array in floats, np.float16([0.1]), np.complex64([1 - 2j]), np.array([True]):
            yield operands(op, array, **choice)


@cases("StringToNumber")
def reading(op, rng):
    words = " 12 |+3|-0|0x1A|1e400||1_0|-Infinity|nan|1e|.5|5.|2147483648|1 2|٣|007|1e-60"
    for word, out_type in itertools.product(words.split("|"), [tf.float32, tf.int32, tf.uint64]):
        yield operands(op, strings(word), out_type=out_type)


@cases("StringFormat")
def formatting(op, rng):
    tensors = [values(rng, (3, 7)), texts(rng, (2, 2, 5)), texts(rng, ()), np.zeros((2, 0))]
    tensors += [values(rng, (4,), dtype) for dtype in ("float64", "float16", "bool", "int8")]
    for summarize in -1, 1, 3:
        yield operands(op, tensors, template="<{}>" * 8, placeholder="{}", summarize=summarize)
    yield operands(op, tensors[:3], template="%s %s %s", summarize=0)
    odd = [
        np.array(True),
        np.ones((2, 0), bool),
        np.ones(3, bool),
        np.ones((2, 2), "F"),
        np.array(1j),
    ]
    for summarize in -1, 0, 1:
        yield operands(op, odd, template="<%s>" * 5, summarize=summarize)


@cases("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")
def hashing(op, rng):
    key = {"key": [-5, 2**62]} if op.endswith("Strong") else {}
    for shape, buckets in ((60,), 2**63 - 1), ((), 10):
        yield operands(op, texts(rng, shape, True, 200), num_buckets=buckets, **key)


@cases("Fingerprint")
def fingerprinting(op, rng):
    for data in texts(rng, (3,)), texts(rng, (3, 1)), texts(rng, (2, 3)), values(rng, (2, 3, 4)):
        yield operands(op, data, strings("farmhash64"))


@cases("UnicodeDecode", "UnicodeDecodeWithOffsets", "UnicodeTranscode")
def decoding_text(op, rng):
    output = {"output_encoding": "UTF-16-BE"} if op == "UnicodeTranscode" else {}
    for choice in each_of(
        input_encoding=["UTF-8", "ISO-8859-1", "US-ASCII", "nonsense"],
        errors=["replace", "ignore", "strict"],
        replace_control_characters=[True, False],
    ):
        yield operands(op, texts(rng, (12,), True), replacement_char=63, **choice, **output)
    for name, codec in ("UTF-16", "utf-16"), ("UTF-32BE", "utf-32-be"), ("shift_jis", "shift_jis"):
        encoded = strings(["日本 a".encode(codec)])
        yield operands(op, encoded, input_encoding=name, **output)
    for name in "UTF-16", "UTF-32":
        marked = [f"\ufeff{text}".encode(name + end) for text in ("ab", "") for end in ("LE", "BE")]
        yield operands(op, strings([*marked, b"", b"\0\0\0a"]), input_encoding=name, **output)


@cases("UnicodeEncode")
def encoding_text(op, rng):
    points = i32([65, 0xD800, 0xFFFE, -1, 0x1F600, 0x110000, 0xE9])
    for choice in each_of(
        output_encoding=["UTF-8", "UTF-16-BE", "UTF-32-BE"], errors=["replace", "ignore", "strict"]
    ):
        yield operands(op, points, i32([0, 2, 2, 7]), **choice)


@cases("UnicodeScript")
def scripts(op, rng):
    yield operands(op, np.arange(-2, 0x110002, dtype=np.int32))


@cases("DecodeBase64")
def base64(op, rng):
    for text in "", "YQ", "YQ==", "YQ=", "YR", "Y", "+/8=", "-_8=", "YQ==YQ==", "====", "YWJj=":
        yield operands(op, strings(text))


@cases("DecodeRaw", "DecodePaddedRaw")
def raw(op, rng):
    words = [b"abcdefgh", b"\0\1\0\1\0\0\0\1"] if op == "DecodeRaw" else [b"abc", b"0123456789"]
    types = [tf.uint8, tf.int16, tf.float32, tf.int64, *[tf.complex64] * (op == "DecodeRaw")]
    for choice in each_of(out_type=types, little_endian=[True, False]):
        yield operands(op, strings(words), *[i32(8)] * (op != "DecodeRaw"), **choice)


@cases("DecodeCompressed")
def compressed(op, rng):
    for kind, pack in ("ZLIB", zlib.compress), ("GZIP", gzip.compress), ("", bytes):
        yield operands(op, strings([pack(b"abc" * 99), pack(b"")]), compression_type=kind)
    yield operands(op, strings(gzip.compress(b"a") + gzip.compress(b"b")), compression_type="GZIP")


@cases("DecodeCSV")
def csv(op, rng):
    records = [
        '1,"a,""b""",2.5',
        ",,",
        "1,a",
        '1,a"b,2',
        '1,"a"b,2',
        "1,NA,NA",
        '1,"a\n",',
        "x,a,1",
    ]
    records += ['"1","",', '1,a,"2', '1,",",1,', '1,a,"2"', "1,a,2\n", ""]
    defaults = [i32([7]), strings(["none"]), f32([0.5])]
    for record, quotes in itertools.product(records, [True, False]):
        yield operands(op, strings([record]), defaults, use_quote_delim=quotes, na_value="NA")
        yield operands(op, strings(record), defaults[1:2], use_quote_delim=quotes, select_cols=[1])
    yield operands(op, strings([";2"]), [i32([]), i32([])], field_delim=";")


@cases("ParseTensor")
def parsing_tensors(op, rng):
    for array in texts(rng, (2, 2)), values(rng, (3,)), f32(1), i32([1]):
        data = strings(tf.make_tensor_proto(array).SerializeToString())
        yield operands(op, data, out_type=tf.string if array.dtype == object else tf.float32)
    yield operands(op, strings("junk"), out_type=tf.float32)


@cases("EncodeWav")
def encoding_sound(op, rng):
    yield operands(op, values(rng, (50, 2), scale=0.7), i32(8000))


@cases("DecodeWav")
def decoding_sound(op, rng):
    data = tf.audio.encode_wav(values(rng, (20, 2), scale=0.5), 16000).numpy()
    for choice in each_of(desired_channels=[-1, 1, 3], desired_samples=[-1, 5, 30]):
        yield operands(op, strings(data), **choice)
    yield operands(op, strings(data[:-9]))
