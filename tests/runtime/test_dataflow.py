"""Switch and Merge, run as they are."""

import pytest
from support.graph_defs import Graph

from tfbridge import Error

pytestmark = pytest.mark.usefixtures("each_tier")


def test_a_merge_of_unrelated_switches(load):
    g = Graph()
    p, q = (g.placeholder(name, bool, ()) for name in "pq")
    sides = [g.op("Switch", g.constant(n), each)[1] for n, each in ((10, p), (20, q))]
    value, index = g.op("Merge", sides)
    function = load(g).prune([p, q], [value, index])
    assert function(True, False) == [10, 0]
    assert function(False, True) == [20, 1]
    with pytest.raises(Error, match="path that was not taken"):
        function(False, False)


def test_a_dead_target_does_nothing(load):
    g = Graph()
    p, count = g.placeholder("p", bool, ()), g.variable("count", 0, ref=True)
    taken = g.op("RefSwitch", count, p)[1]
    added = g.op("AssignAdd", taken, g.constant(5, int), name="add")
    model = load(g)
    assert model.prune([p], [added])(True) == [5]
    assert model.prune([p], targets=["add"])(False) == []
    assert model.variables["count"] == 5
