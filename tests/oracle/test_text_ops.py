"""TensorFlow Text's ops against its own kernels, on seeded text in many scripts, some not UTF-8."""

import io
import sys
from collections import Counter
from functools import cache

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
import tensorflow_text as text
import unicodedata2
from support.host import strings
from tensorflow_text.python.ops import regex_split_ops, whitespace_tokenizer

import tfbridge

ALPHABETS = [
    *["abcdeABC", "theand", "0123.,", "!#$(-'#", " \t\n\r\x0b\x1c\x7f\x85\xa0\u2003\u2028\u3000"],
    *[
        "éÅñßİıſǅﬁ½™Ω",
        "αβΣςΐᾳἄ",
        "приЙёв",
        "שָׁלוֹם",
        "مَرْحَبًاﷺ",
        "क़ि्षेंো",
        "น้ำที่",
        "ཀཱིྀུ",
        "中文字豈𠀀。「」",
    ],
    *["がカ゛ｶﾞ㌀゙", "한가각각ㄱㅏ", "😀👍🏽‍❤️", "\xad\u200b\ufeff\ufffd\U000e0001", "𑎃𑏅𑏂𖄡𖄞𖵩𞀰꟒"],
    "ae\u0301\u0308\u0323\u0327\u0334\u0338\u0344\u0345\u031b=",
]
NOT_UTF8 = [b"\xff", b"\x80", b"\xc3", b"\xe4\xb8", b"\xf0\x9f\x98", b"\xed\xa0\x80", b"\xc0\xaf"]
NOT_UTF8 += [b"\xe0\x80\x80", b"\xf4\x90\x80\x80", b"\0"]
FORMS = "NFC", "NFD", "NFKC", "NFKD"


def word(rng, damage):
    if rng.random() < damage:
        return NOT_UTF8[rng.integers(len(NOT_UTF8))]
    if rng.random() < 0.03:
        return [b"[unused7]", b"##", b"##a", b"[UNK]", b"and" * 40][rng.integers(5)]
    return "".join(rng.choice(list(rng.choice(ALPHABETS)), rng.integers(1, 6))).encode()


def sentences(seed, count=400, damage=0.04):
    rng = np.random.default_rng(seed)
    made = [
        b"".join(word(rng, damage) + b" " * rng.integers(3) for _ in range(rng.integers(12)))
        for _ in range(count)
    ]
    return strings(made)


def words(seed):
    return strings([each for sentence in sentences(seed) for each in sentence.split(b" ")])


@cache
def vocabulary():
    """It lacks some characters, and has pieces of up to three."""
    known = [each.decode() for line in sentences(0, 300, 0) for each in line.split()]
    counts = Counter(
        "##" * bool(at) + each[at : at + size]
        for each in known
        for size in (1, 2, 3)
        for at in range(min(len(each), 4))
    )
    return ["[UNK]", "[unused7]", *[each for each, _ in counts.most_common(900) if each != "[UNK]"]]


@cache
def sentencepiece_model(**options):
    written, lines = io.BytesIO(), sentences(0, 1500, 0)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=written,
        vocab_size=700,
        character_coverage=0.98,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return written.getvalue()


@pytest.fixture
def compare(tmp_path):
    """Runs a function of fed tensors in both, on `inputs` and on batches of none and of one."""

    def run(function, *inputs, fails=False, cut=True):
        with tf.Graph().as_default() as graph:
            fed = [tf.compat.v1.placeholder(tf.as_dtype(x.dtype), [None] * x.ndim) for x in inputs]
            results = tf.nest.flatten(function(*fed), expand_composites=True)
            fetches = [tf.identity(each).name for each in results]
            setup = tf.compat.v1.tables_initializer()
        (path := tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        model, feeds = tfbridge.load(path, tier="general"), [each.name for each in fed]
        model.prune([], [], [setup.name])()
        ours = model.prune(feeds, fetches)
        with tf.compat.v1.Session(graph=graph) as session:
            session.run(setup)
            if fails:
                with pytest.raises(tf.errors.OpError):
                    session.run(fetches, dict(zip(feeds, inputs, strict=True)))
                with pytest.raises(tfbridge.InvalidInput):
                    ours(*inputs)
                return
            for size in (None, 1, 0) if cut else (None,):
                given = [each[:size] for each in inputs]
                theirs = session.run(fetches, dict(zip(feeds, given, strict=True)))
                for got, wanted in zip(ours(*given), theirs, strict=True):
                    np.testing.assert_array_equal(got, wanted, strict=True)

    return run


def source_offsets(texts, form):
    """Of every offset in the normal form, and of some outside it."""
    normal, maps = text.normalize_utf8_with_offsets_map(texts, form)
    ends = tf.cast(tf.strings.length(normal), tf.int64)
    return normal, text.find_source_offsets(maps, tf.ragged.range(-tf.ones_like(ends), ends + 3))


def test_every_character_is_normalized_alike(compare):
    every = [chr(n) for n in range(sys.maxunicode + 1) if not 0xD800 <= n < 0xE000]
    lines = strings(["".join(every[at : at + 64]) for at in range(0, len(every), 64)])
    compare(lambda x: [text.case_fold_utf8(x), *[text.normalize_utf8(x, f) for f in FORMS]], lines)


def test_case_folding(compare):
    compare(text.case_fold_utf8, sentences(1, 2000).reshape(-1, 2))


@pytest.mark.parametrize("form", [*FORMS, "nfkc"])
def test_normal_forms_and_their_offsets(compare, form):
    """TensorFlow Text crashes on a batch of no offsets maps."""
    compare(lambda x: text.normalize_utf8(x, form), sentences(2, 1500))
    compare(lambda x: source_offsets(x, form), sentences(2, 1500), cut=False)


@pytest.mark.parametrize("form", FORMS)
def test_offsets_round_every_character_that_decomposes_or_combines(compare, form):
    every = map(chr, range(0x30000))
    active = [c for c in every if unicodedata2.decomposition(c) or unicodedata2.combining(c)]
    rng, others = np.random.default_rng(3), [*ALPHABETS[-1], *ALPHABETS[-2], *"가ᅡᆨ"]
    lines = [c.join(rng.choice(others, 3)) + unicodedata2.normalize("NFD", c) for c in active]
    compare(lambda x: source_offsets(x, form), strings(lines), cut=False)


@pytest.mark.parametrize(
    ("delimiter", "keep"),
    [
        (r"\s", ""),
        (r"\s+|\p{P}|[\x{4E00}-\x{9FFF}]", r"\p{P}|  "),
        (r"[a-c]+|[b-e]|\d+|é", r"\d+|b"),
        (r"\[unused\d+\]|th?e|[^\pL]", r"\[unused\d+\]|."),
        (r"^a|\bt|[[:punct:]]+$", "a|t"),
        (r"(?i)(a|b)+c?", ".*"),
        (r"[]a]|\||\x41|\s+?", "."),
    ],
)
def test_regex_split(compare, delimiter, keep):
    compare(lambda x: text.regex_split_with_offsets(x, delimiter, keep), sentences(4))


def test_replacing_sets_of_characters(compare):
    cases = (r"\p{Cc}|\p{Cf}", " "), (r"\p{Mn}", ""), (r"[^a-z]|é", "__"), (r"\p{Han}", "<>")

    def replace(texts):
        return [tf.strings.regex_replace(texts, *case, n) for case in cases for n in (False, True)]

    compare(replace, np.append(words(4), sentences(4)))


def test_regex_split_on_the_first_group(compare):
    split = regex_split_ops.gen_regex_split_ops.regex_split_with_offsets
    compare(lambda x: [split(x, "a(.)b?", "."), split(x, "a", "a")], sentences(5))
    compare(lambda x: split(x, "(", ""), sentences(5), fails=True)


def test_white_space(compare):
    def on_code_points(texts):
        points = tf.strings.unicode_decode(texts, "UTF-8")
        split = whitespace_tokenizer.gen_whitespace_tokenizer.whitespace_tokenize_with_offsets
        return split(points.values, points.row_splits)

    compare(text.WhitespaceTokenizer().tokenize_with_offsets, sentences(6))
    compare(on_code_points, sentences(6), cut=False)  # Its kernel crashes on no tokens.


@pytest.mark.parametrize("keep_whitespace", [False, True])
def test_scripts(compare, keep_whitespace):
    compare(text.UnicodeScriptTokenizer(keep_whitespace).tokenize_with_offsets, sentences(7))


def test_scripts_of_every_character(compare):
    every = [chr(n) for n in range(0x32400) if not 0xD800 <= n < 0xE000]
    compare(text.UnicodeScriptTokenizer().tokenize, strings(["".join(every)]), cut=False)


def test_bytes(compare):
    def split(texts):
        _, starts, ends = text.WhitespaceTokenizer().tokenize_with_offsets(texts)
        splitter = text.ByteSplitter()
        spans = (tf.cast(each, tf.int32) for each in (starts, ends))
        return splitter.split_with_offsets(texts), splitter.split_by_offsets(texts, *spans)

    compare(split, sentences(8))


def table():
    pairs = tf.lookup.KeyValueTensorInitializer(vocabulary(), np.arange(len(vocabulary())))
    return tf.lookup.StaticVocabularyTable(pairs, 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"unknown_token": None, "max_bytes_per_word": 7},
        {"split_unknown_characters": True, "max_chars_per_token": 2},
        {"split_unknown_characters": True, "unknown_token": None, "suffix_indicator": ""},
    ],
    ids=str,
)
def test_wordpiece(compare, options):
    def tokenize(texts):
        tokenizer = text.WordpieceTokenizer(table(), token_out_type=tf.string, **options)
        return tokenizer.tokenize_with_offsets(texts)

    compare(tokenize, words(9))


@pytest.mark.parametrize(
    "options",
    [
        {"lower_case": True, "preserve_unused_token": True},
        {"normalization_form": "NFKC", "keep_whitespace": True},
    ],
    ids=str,
)
def test_bert(compare, options):
    compare(
        lambda x: text.BertTokenizer(table(), **options).tokenize_with_offsets(x), sentences(10)
    )


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ([], {}),
        (["a b", " "], {}),
        ([], {"max_bytes_per_word": 5}),
        ([], {"max_bytes_per_word": 2}),
        ([], {"suffix_indicator": "a"}),
        ([], {"no_pretokenization": True}),
        ([], {"no_pretokenization": True, "max_bytes_per_word": 5, "suffix_indicator": ""}),
    ],
    ids=str,
)
def test_fast_wordpiece(compare, more, options):
    def there_and_back(texts):
        given = {"vocab": vocabulary() + more, "support_detokenization": True, **options}
        tokenizer = text.FastWordpieceTokenizer(**given)
        pieces = text.FastWordpieceTokenizer(**given, token_out_type=tf.string).tokenize(texts)
        ids, starts, ends = tokenizer.tokenize_with_offsets(texts)
        return pieces, ids, starts, ends, tokenizer.detokenize(tf.cast(ids[:, 1:], tf.int32))

    compare(there_and_back, np.append(words(11), sentences(11)))  # Short ones take the NumPy path.


@pytest.mark.parametrize("lower_case", [False, True])
def test_fast_bert(compare, lower_case):
    def tokenize(texts):
        normalizer = text.FastBertNormalizer(lower_case)
        tokenizer = text.FastBertTokenizer(vocabulary(), lower_case_nfd_strip_accents=lower_case)
        cleaned = normalizer.normalize(texts), normalizer.normalize_with_offsets(texts)
        return cleaned, tokenizer.tokenize_with_offsets(texts)

    compare(tokenize, sentences(12, damage=0.04 * lower_case))


@pytest.mark.parametrize(
    ("training", "options"),
    [
        ({}, {}),
        ({}, {"add_bos": True, "add_eos": True, "reverse": True, "out_type": tf.string}),
        ({}, {"add_eos": True, "nbest_size": 3, "return_nbest": True}),
        ({"model_type": "bpe", "byte_fallback": True}, {"add_bos": True, "out_type": tf.string}),
        ({"normalization_rule_name": "identity", "remove_extra_whitespaces": False}, {}),
    ],
    ids=str,
)
def test_sentencepiece(compare, training, options):
    def there_and_back(texts):
        tokenizer = text.SentencepieceTokenizer(sentencepiece_model(**training), **options)
        tokens = tokenizer.tokenize(texts)
        return tokens, tokenizer.tokenize_with_offsets(texts), tokenizer.detokenize(tokens)

    compare(there_and_back, sentences(13))


@pytest.mark.parametrize("training", [{}, {"model_type": "bpe", "byte_fallback": True}], ids=str)
def test_sentencepiece_on_any_ids(compare, training):
    def look_up(ids):
        tokenizer = text.SentencepieceTokenizer(sentencepiece_model(**training))
        pieces = tokenizer.id_to_string(ids)
        found = tokenizer.string_to_id(pieces), tokenizer.string_to_id(pieces + "a")
        return tokenizer.vocab_size(), pieces, found, tokenizer.detokenize(ids)

    compare(look_up, np.random.default_rng(14).integers(0, 700, (2000, 4), np.int32), cut=False)


def test_sentencepiece_without_a_piece_for_the_start(compare):
    model = sentencepiece_model(bos_id=-1)
    tokenize = lambda x: text.SentencepieceTokenizer(model, add_bos=True).tokenize(x)  # noqa: E731
    compare(tokenize, sentences(15), fails=True)


@pytest.mark.parametrize("width", [1, 2, 5])
def test_ngrams(compare, width):
    def join(x):
        tokens = text.WhitespaceTokenizer().tokenize(x)
        forms = tokens, tf.strings.bytes_split(tokens), tokens.to_tensor(), x
        kind = text.Reduction.STRING_JOIN
        return [text.ngrams(each, width, -1, kind, "é|") for each in forms]

    compare(join, sentences(19, 100))


def test_round_robin_trimming(compare):
    def trim(*batches):
        segments = list(map(text.WhitespaceTokenizer().tokenize, batches))
        budgets = (0, 2), (4, 1), (7, 2), (11, 3)
        cases = [(text.RoundRobinTrimmer(budget), segments[:count]) for budget, count in budgets]
        return [(each.trim(some), each.generate_mask(some)) for each, some in cases]

    compare(trim, *[sentences(seed, 100) for seed in (16, 17, 18)])


@pytest.mark.parametrize("trimmer", [text.WaterfallTrimmer, text.ShrinkLongestTrimmer])
def test_trimmers_made_of_plain_ops(compare, trimmer):
    def trim(*batches):
        return trimmer(7).trim(list(map(text.WhitespaceTokenizer().tokenize, batches)))

    compare(trim, sentences(16, 100), sentences(17, 100), cut=False)
