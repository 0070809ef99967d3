"""Kernels in whole graphs, where some operands are constants."""

import numpy as np
from support.graph_defs import Graph

import tfbridge


def compiled(tmp_path, graph, feed, fetch):
    graph.write(tmp_path / "graph.pb")
    model = tfbridge.load(tmp_path / "graph.pb", host_fallback=False, prefer_tf2xla=True)
    return lambda value: model.prune([feed], [fetch])(value)[0].tolist()


def test_floor_division_by_a_constant_is_exact(tmp_path):
    g = Graph()
    x = g.placeholder("x", np.float64)
    divide = compiled(tmp_path, g, x, g.op("FloorDiv", x, g.constant(np.float64(49))))
    assert divide(np.float64([49, 98])) == [1, 2]


def test_a_slice_to_the_end_specialises_on_its_begin(tmp_path):
    g = Graph()
    begin = g.placeholder("begin", np.int32)
    tail = compiled(
        tmp_path, g, begin, g.op("Slice", g.constant([4, 5, 6]), begin, g.constant([-1]))
    )
    assert [tail(np.int32([1])), tail(np.int32([2]))] == [[5, 6], [6]]


def test_a_pool_specialises_on_the_window_that_it_is_fed(tmp_path):
    g = Graph()
    ksize, image = g.placeholder("ksize", np.int32), np.float32([3, 1, 2]).reshape(1, 1, 3, 1)
    pooled = g.op("MaxPoolV2", g.constant(image), ksize, g.constant([1] * 4), padding="VALID")
    pool = compiled(tmp_path, g, ksize, pooled)
    assert [np.ravel(pool(np.int32([1, 1, n, 1]))).tolist() for n in (2, 3)] == [[3, 2], [3]]
