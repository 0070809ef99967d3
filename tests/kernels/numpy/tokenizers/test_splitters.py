"""TensorFlow Text's splitters and trimmer."""

import numpy as np
import pytest
from support.host import run_host_op, strings

import tfbridge


def run(name, *inputs, **attributes):
    return [each.tolist() for each in run_host_op(name, *inputs, **attributes)]


def regex_split(texts, delimiter, keep=""):
    return run("RegexSplitWithOffsets", strings(texts), strings(delimiter), strings(keep))


def test_ngrams_stay_inside_their_rows():
    options = {"width": 2, "axis": -1, "string_separator": "-"}
    tokens, splits = strings(list("abcde")), [np.int64([0, 3, 4, 4, 5])]
    assert run("TFText>NgramsStringJoin", tokens, splits, **options) == [
        [b"a-b", b"b-c"],
        [0, 2, 2, 2, 2],
    ]


def test_regex_split_keeps_some_delimiters_and_stops_at_a_zero_byte():
    texts = ["é,  b", "", b"\xff[x] a\0b", "[x],"]
    assert regex_split(texts, r"(\[x\]|\s+|\p{P})", r"(\[x\]|\p{P})") == [
        ["é".encode(), b",", b"b", b"\xff", b"[x]", b"a", b"[x]", b","],
        [0, 2, 5, 0, 1, 5, 0, 3],
        [2, 3, 6, 1, 4, 6, 3, 4],
        [0, 3, 3, 6, 8],
    ]


@pytest.mark.parametrize("choices", [r"\s+|\pP", "[a-c]+|[b-d]|é", r"ab?|\d+|[^\pL]"])
def test_splitting_by_sets_agrees_with_re2(choices):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abcdé1 ,。"), rng.integers(9))) for _ in range(200)]
    by_re2 = regex_split(texts, f"((?:{choices}))", "..?")
    assert regex_split(texts, f"({choices})", "..?") == by_re2


def test_a_delimiter_that_matches_nothing_does_not_hang():
    with pytest.raises(tfbridge.InvalidInput, match="matches nothing"):
        regex_split(["ab"], "(x*)")


def test_white_space_of_several_bytes_leaves_its_first_bytes():
    config = np.packbits(np.isin(np.arange(256), [0x20, 0xA0]), bitorder="little").tobytes()
    found = run(
        "TFText>WhitespaceTokenizeWithOffsetsV2", strings([" a\xa0b", "c"]), strings(config)
    )
    assert found == [[b"a\xc2", b"b", b"c"], [0, 2, 3], [1, 4, 0], [3, 5, 1]]


def test_scripts_join_over_a_space_of_their_own_script():
    points, splits = np.array(list(map(ord, "ab я1 2")), np.int32), np.array([0, 7])
    found = run("UnicodeScriptTokenizeWithOffsets", points, splits)
    assert found[1:] == [[0, 2, 3, 5], [0, 3, 4], [2, 4, 7], [0, 3]]
    found = run("WhitespaceTokenizeWithOffsets", points, splits)
    assert found[1:] == [[0, 2, 4, 5], [0, 3, 6], [2, 5, 7], [0, 3]]


@pytest.mark.parametrize("budget", [-1, 0, 1, 5, 8, 30])
def test_round_robin_takes_an_item_of_each_in_turn(budget):
    lengths = np.random.default_rng(0).integers(0, 7, (3, 40))
    splits = [np.append(0, each.cumsum()) for each in lengths]
    values = [np.arange(each[-1]) for each in splits]
    found = run("TFText>RoundRobinTrim", np.int32(budget), values, splits)
    for row, sizes in enumerate(lengths.T):
        turns = sorted((n, segment) for segment, size in enumerate(sizes) for n in range(size))
        for segment in range(3):
            wanted = [splits[segment][row] + n for n, s in turns[: max(budget, 0)] if s == segment]
            assert found[segment][slice(*found[3 + segment][row : row + 2])] == wanted
