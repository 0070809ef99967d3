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
