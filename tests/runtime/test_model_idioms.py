"""The graphs that Keras and TensorFlow's own functions build, which must need no host."""

import numpy as np
import pytest
from support.stateful import Program

from tfbridge import Error

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
COLUMN = {"ellipsis_mask": 1, "shrink_axis_mask": 2}


@pytest.fixture
def g(tmp_path):
    return Program(tmp_path)


def over_columns(g, step):
    """Like `vectorized_map`'s loop, which picks whole vectors of bounds from a table."""

    def turn(f, i, table, x):
        begin = f.op("GatherV2", table, i, f.constant(0))
        return [
            table,
            step(f, x, begin, f.op("AddV2", begin, f.constant(1)), f.constant([1, 1])),
        ], ()

    return g.loop(g.constant(2), turn, g.placeholder("table", np.int32), g.constant(ROWS))[1]


def test_index_in_a_vector_that_varies(g):
    def double(f, x, *bounds):
        column = f.op("StridedSlice", x, *bounds, **COLUMN)
        spread = f.op("StridedSliceGrad", f.op("Shape", x), *bounds, column, **COLUMN)
        return f.op("AddV2", x, spread)

    doubled = over_columns(g, double)
    assert g.run(doubled, table=np.int32([[0, 0], [0, -1]])) == [[[0, 1, 4], [6, 4, 10]]]
    with pytest.raises(Error, match="has no index 3 on axis 1, whose size is 3"):
        g.run(doubled, table=np.int32([[0, 0], [0, 3]]))


def test_write_at_an_index_that_varies(g):
    def clear(f, x, *bounds):
        return f.op("TensorStridedSliceUpdate", x, *bounds, f.constant(0.0), **COLUMN)

    cleared = over_columns(g, clear)
    assert g.run(cleared, table=np.int32([[0, 1], [0, 2]])) == [[[0, 0, 0], [3, 0, 0]]]


def test_random_crop(g):
    limits = g.constant(0), g.constant(8)
    start = g.op("RandomUniformInt", g.constant(np.int32([])), *limits)
    begin, end = (g.op("Pack", [each]) for each in (start, g.op("AddV2", start, g.constant(2))))
    crop = g.op("StridedSlice", g.constant(np.arange(9)), begin, end, g.constant([1]))
    first, window = g.run(start, crop)
    assert window == [first, first + 1]


def test_batch_function_is_called_at_once(g):
    x, scale = g.placeholder("x", np.float32), g.constant(2.0)
    scaled = g.body(lambda f, x, scale: ([f.op("Mul", x, scale)], ()), [x, scale])
    queue = {"num_batch_threads": 1, "max_batch_size": 8, "batch_timeout_micros": 10}
    y = g.op("BatchFunction", [x], [scale], f=scaled, Tout=[np.float32], **queue)
    assert g.run(y, x=np.float32([1, 2])) == [[2, 4]]


def test_poisson_draws_its_shape_for_each_rate(g):
    drawn = g.op("RandomPoissonV2", g.constant([2000]), g.constant([1.0, 30.0]), seed=1)
    np.testing.assert_allclose(np.mean(g.run(drawn)[0], 0), [1, 30], 0.1)
