"""These need the `beam` extra, and so run apart from the others: `make test-beam`."""

import re
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.ml.inference.base import KeyedModelHandler, RunInference
from apache_beam.testing.util import assert_that, equal_to
from support.graph_defs import Graph, linear_model

import tfbridge
from tfbridge.beam import ModelHandler

ROOT = Path(__file__).parents[2]
# In this process. Beam's default would download a runner, and open ports for it.
LOCAL_RUNNER = "FnApiRunner"


def test_a_pipeline_scores_keyed_rows(tmp_path):
    handler = KeyedModelHandler(ModelHandler(linear_model().save(tmp_path)))
    with beam.Pipeline(LOCAL_RUNNER) as pipeline:
        rows = pipeline | beam.Create([(n, {"x": [n, 1]}) for n in range(50)])
        answers = rows | RunInference(handler)
        found = answers | beam.MapTuple(lambda key, result: (key, result.inference["y"].tolist()))
        assert_that(found, equal_to([(n, [n + 13, 2 * n + 24]) for n in range(50)]))


def test_the_manuals_example(tmp_path):
    (code,) = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs/bulk.md").read_text(), re.M | re.S)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    lines = [line for path in tmp_path.glob("scores-*") for line in path.read_text().splitlines()]
    assert len(lines) == len(np.load(ROOT / "examples/shapes/images.npy"))


@pytest.mark.parametrize(("is_vouched_for", "first"), [(False, 1), (True, 4)])
def test_rows_that_mix_are_called_alone(tmp_path, is_vouched_for, first):
    g = Graph()
    x = g.placeholder("x", np.int32, (None, None))
    total = g.op("Cumsum", x, g.constant(0), reverse=True)
    g.signature({"x": x}, {"y": total})
    handler = ModelHandler(g.save(tmp_path), rows_are_independent=is_vouched_for)
    results = handler.run_inference([[1], [2, 2], [3]], handler.load_model())
    assert [each.inference["y"].tolist() for each in results] == [[first], [2, 2], [3]]


def test_a_bad_element_is_invalid_input(tmp_path):
    handler = ModelHandler(linear_model().save(tmp_path))
    with pytest.raises(tfbridge.InvalidInput, match="the input 'x'"):
        handler.run_inference([[1, 2, 3]], handler.load_model())
