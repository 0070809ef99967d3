"""The graphs that Keras and TensorFlow's own functions build, which must need no host."""

import jax
import numpy as np
import pytest
from support.stateful import Program

from tfbridge import Error
from tfbridge.ir import from_bytes

pytestmark = pytest.mark.usefixtures("each_tier")

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
COLUMN = {"ellipsis_mask": 1, "shrink_axis_mask": 2}


@pytest.fixture
def g(tmp_path):
    return Program(tmp_path)


def over_columns(g, step, length=1):
    """Like `vectorized_map`'s loop, which picks whole vectors of bounds from a table."""

    def turn(f, i, table, x):
        begin = f.op("GatherV2", table, i, f.constant(0))
        return [
            table,
            step(f, x, begin, f.op("AddV2", begin, f.constant(length)), f.constant([1, 1])),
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


def test_gradient_of_a_range_that_varies(g):
    def mark(f, x, *bounds):
        dy = f.constant(np.float32([10, 20]))
        spread = f.op("StridedSliceGrad", f.op("Shape", x), *bounds, dy, shrink_axis_mask=1)
        return f.op("AddV2", x, spread)

    marked = over_columns(g, mark, length=2)
    assert g.run(marked, table=np.int32([[0, 1], [1, -3]])) == [[[0, 11, 22], [13, 24, 5]]]


def test_last_filled_position_in_a_loop(g):
    def fill_next(f, i, cache):
        last = f.op("Max", f.op("Where", cache), f.constant([0, 1]))
        following = f.op("AddV2", last, f.constant(np.int64(1)))
        spot = f.op("OneHot", following, f.constant(5), f.constant(7.0), f.constant(0.0))
        return [f.op("AddV2", cache, spot)], ()

    (cache,) = g.loop(g.constant(2), fill_next, g.placeholder("x", np.float32))
    assert g.run(cache, x=np.float32([0, 1, 0, 0, 0])) == [[0, 1, 7, 7, 0]]


def test_carried_module_keeps_its_reducers_and_comparators(g):
    def function(x):
        sums = jax.lax.reduce_window(x, 0.0, jax.lax.add, x.shape, (1,), [(x.shape[0] - 1, 0)])
        return sums, jax.lax.approx_max_k(x, 2)[0]

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n + 2"), np.float32)
    module = jax.export.export(jax.jit(function))(spec).mlir_module_serialized
    stated = {"Tout": [np.float32] * 2, "Sout": [(None,), (2,)], "version": 9}
    results = g.op(
        "XlaCallModule", [g.placeholder("x", np.float32)], module=from_bytes(module), **stated
    )
    assert g.run(*results, x=np.float32([1, 5, 2])) == [[1, 6, 8], [5, 2]]


def test_fed_range_after_an_index(g):
    bounds = [g.placeholder(name, np.int32) for name in ("begin", "end", "strides")]
    part = g.op("StridedSlice", g.constant(ROWS), *bounds, shrink_axis_mask=1)
    fed = {"begin": [1, 1], "end": [2, 3], "strides": [1, 1]}
    assert g.run(part, **{name: np.int32(each) for name, each in fed.items()}) == [[4, 5]]
