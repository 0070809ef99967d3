"""SentencePiece in a whole model."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sentencepiece import sentencepiece_model_pb2 as messages
from support.graph_defs import Graph

import tfbridge
from tfbridge.dialects.tf import string
from tfbridge.ir import from_bytes


@pytest.fixture
def path(tmp_path):
    proto, kinds = messages.ModelProto(), messages.ModelProto.SentencePiece
    for piece, kind in ("<unk>", kinds.UNKNOWN), ("<s>", kinds.CONTROL), ("</s>", kinds.CONTROL):
        proto.pieces.add(piece=piece, type=kind)
    for piece in "▁", "▁ab", "é", "a":
        proto.pieces.add(piece=piece, score=-1)
    g = Graph()
    handle = g.op("SentencepieceOp", model=from_bytes(proto.SerializeToString()))
    flags = g.constant(False, bool), g.constant(True, bool), g.placeholder("reverse", bool)
    texts, sampling = g.placeholder("x", string), (g.constant(0), g.constant(1.0))
    g.op("SentencepieceTokenizeWithOffsetsOp", handle, texts, *sampling, *flags, name="ids")
    g.op("SentencepieceDetokenizeOp", handle, "ids:0", "ids:1", *flags, name="again")
    return g.write(tmp_path / "g.pb")


def tokenize(model, reverse=False):
    function = model.prune(["x", "reverse"], ["ids:0", "ids:2", "again"])
    return [each.tolist() for each in function(["abé a", ""], np.bool_(reverse))]


def test_there_and_back_before_and_after_pickling(path, each_tier):
    wanted = [[4, 5, 3, 6, 2, 2], [0, 2, 4, 5, 0, 0], ["abé a".encode(), b""]]
    assert tokenize(model := tfbridge.load(path)) == wanted
    assert tokenize(pickle.loads(pickle.dumps(model))) == wanted


def test_overlapping_calls_keep_their_own_options(path):
    model = tfbridge.load(path)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: tokenize(model, n % 2)[0], range(40)))
    assert found == [[4, 5, 3, 6, 2, 2], [2, 6, 3, 5, 4, 2]] * 20


def test_the_error_names_the_extra(path, monkeypatch):
    monkeypatch.setattr("sentencepiece.__version__", "9.0")
    with pytest.raises(tfbridge.Unsupported, match=r"not 9\.0: pip install 'tfbridge\[text\]'"):
        tokenize(tfbridge.load(path))
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(tfbridge.Unsupported, match=r"pip install 'tfbridge\[text\]'"):
        tokenize(tfbridge.load(path))
