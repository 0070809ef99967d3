import pytest
from support.graph_defs import linear_model

from tfbridge import mlir


@pytest.mark.parametrize("feeds", [["MatMul:0"], "MatMul:0"])
def test_feeds_alone_cut_a_signature(tmp_path, feeds):
    text = mlir.to_text(mlir.import_model(linear_model().save(tmp_path), feeds=feeds))
    assert '"tf.AddV2"' in text and '"tf.MatMul"' not in text
