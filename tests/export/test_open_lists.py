"""Tensor lists and carried modules keep batch and length open."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support.graph_defs import Graph

import tfbridge
from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.dialects.tf.types import VariantType
from tfbridge.ir import from_bytes
from tfbridge.kernels.jax.xla.result_sizes import fitted_shapes

F, I, LIST = np.float32, np.int32, VariantType(())  # noqa: E741


@pytest.fixture
def exported(as_jax):
    """The graph's `y` as a function of inputs with these sizes, exported once."""

    def export(g, constraints=(), **sizes):
        function, params = as_jax(g)
        scope = jax.export.SymbolicScope(constraints)
        specs = {
            name: jax.ShapeDtypeStruct(jax.export.symbolic_shape(text, scope=scope), F)
            for name, text in sizes.items()
        }
        return jax.export.export(jax.jit(lambda **x: function(params, **x)["y"]))(**specs).call

    return export


def data(*shape):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(F)


def size(g, x, axis):
    bounds = (g.constant([each]) for each in (axis, axis + 1, 1))
    return g.op("StridedSlice", g.op("Shape", x), *bounds, shrink_axis_mask=1)


def read(g, items, index):
    return g.op("TensorListGetItem", items, index, g.constant(-1), element_dtype=F)


def recurrence(step, *, start=0, grows=False):
    """Stacks what `step(function, row)` gives for the rows of `x` from `start` on."""
    g = Graph()
    x, any_shape = g.placeholder("x", F, (None, None, 2)), g.constant(-1)
    count = size(g, x, 0)
    test, body = (g.function(name, i=I, n=I, rows=LIST, out=LIST) for name in ("test", "body"))
    test.returns(test.op("Less", "i", "n"))
    item = step(g, body, read(body, "rows", "i"))
    out = body.op("TensorListSetItem", "out", "i", item, resize_if_index_out_of_bounds=grows)
    body.returns(body.op("AddV2", "i", body.constant(1)), "n", "rows", out)
    rows = g.op("TensorListFromTensor", x, any_shape)
    length = g.constant(0) if grows else count
    out = g.op("TensorListReserve", g.constant([-1, 2]), length, element_dtype=F)
    ends = g.op("While", [g.constant(start), count, rows, out], cond=test, body=body)
    g.signature({"x": x}, {"y": g.op("TensorListStack", ends[3], any_shape, element_dtype=F)})
    return g


def doubled(g, f, row):
    return f.op("AddV2", row, row)


@pytest.mark.parametrize("grows", [False, True])
def test_a_list_takes_its_sizes_from_what_a_loop_writes(exported, grows):
    f = exported(recurrence(doubled, grows=grows), x="n,b,2")
    for x in data(1, 3, 2), data(4, 1, 2):
        np.testing.assert_array_equal(f(x=x), 2 * x)


def test_a_list_that_may_stay_empty_needs_a_lower_bound(exported):
    g = recurrence(doubled, start=2, grows=True)
    with pytest.raises(tfbridge.Unsupported, match="needs n >= 3"):
        exported(g, x="n,b,2")
    f = exported(g, ["n >= 3"], x="n,b,2")
    x = data(3, 1, 2)
    np.testing.assert_array_equal(f(x=x), 2 * x * [[[0]], [[0]], [[1]]])


def running_sum(g, f, row):
    first, later = (g.function(name, i=I, row=F, out=LIST) for name in ("first", "later"))
    first.returns("row")
    before = read(later, "out", later.op("Sub", "i", later.constant(1)))
    later.returns(later.op("AddV2", "row", before))
    return f.op("If", "i", ["i", row, "out"], then_branch=later, else_branch=first, Tout=[F])


def test_one_branch_shows_the_shape_of_what_another_reads(exported):
    x = data(4, 3, 2)
    np.testing.assert_array_equal(exported(recurrence(running_sum), x="n,b,2")(x=x), x.cumsum(0))


def test_a_list_that_grows_while_it_is_read_is_refused(exported):
    with pytest.raises(tfbridge.Unsupported, match="length has no bound"):
        exported(recurrence(running_sum, grows=True), x="n,b,2")


def test_a_fixed_length_with_an_open_batch_has_a_gradient(as_jax):
    function, params = as_jax(recurrence(running_sum))
    gradient = jax.jit(jax.grad(lambda x: function(params, x=x)["y"].sum()))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("3,b,2"), F)
    assert jax.export.export(gradient)(spec).call(data(3, 2, 2))[:, 1, 0].tolist() == [3, 2, 1]


def with_position(g, f, row):
    bounds = (f.op("Pack", [n]) for n in ("i", f.op("AddV2", "i", f.constant(2)), f.constant(1)))
    return f.op("AddV2", row, f.op("StridedSlice", f.constant([0.0, 1.0, 2.0, 3.0]), *bounds))


def test_a_bound_proves_that_a_window_stays_inside(exported):
    for constraints in [], ["n <= 4"]:
        with pytest.raises(tfbridge.Unsupported, match=r"(?s)nothing proves.*needs n <= 3"):
            exported(recurrence(with_position), constraints, x="n,b,2")
    f = exported(recurrence(with_position), ["n <= 3"], x="n,b,2")
    assert f(x=np.zeros((3, 1, 2), F)).tolist() == [[[0, 1]], [[1, 2]], [[2, 3]]]


def scattered(extra):
    g = Graph()
    x, any_shape = g.placeholder("x", F, (None, None)), g.constant(-1)
    count = size(g, x, 0)
    empty = g.op("TensorListReserve", any_shape, count, element_dtype=F)
    limit = g.op("AddV2", count, g.constant(extra))
    places = g.op("Range", g.constant(extra), limit, g.constant(1))
    full = g.op("TensorListScatterIntoExistingList", empty, x, places)
    g.signature({"x": x}, {"y": g.op("TensorListConcat", full, element_dtype=F)[0]})
    return g


def test_a_scatter_is_proved_to_stay_inside_an_open_length(exported, x64):
    x = data(3, 2)
    np.testing.assert_array_equal(exported(scattered(0), x="n,m")(x=x), x.ravel())
    with pytest.raises(tfbridge.Unsupported, match="nothing proves"):
        exported(scattered(1), x="n,m")


def test_items_of_two_sizes_cannot_share_a_buffer(exported):
    g = Graph()
    x, z = (g.placeholder(name, F, (None,)) for name in "xz")
    items = g.op("TensorListReserve", g.constant(-1), g.constant(2), element_dtype=F)
    for index, each in enumerate((x, z)):
        items = g.op("TensorListSetItem", items, g.constant(index), each)
    g.signature({"x": x, "z": z}, {"y": read(g, items, g.constant(1))})
    with pytest.raises(tfbridge.Unsupported, match="needs n and m equal"):
        exported(g, x="n", z="m")


def with_positions():
    g = Graph()
    x = g.placeholder("x", F, (None, None))
    bounds = g.constant([0]), g.op("Pack", [size(g, x, 1)]), g.constant([1])
    positions = g.op("StridedSlice", g.constant([1.0, 2.0, 3.0]), *bounds)
    g.signature({"x": x}, {"y": g.op("AddV2", x, positions)})
    return g


def test_jax_export_is_told_the_constraint_that_it_needs(exported):
    with pytest.raises(tfbridge.Unsupported, match=r"constraints \['n <= 3'\]"):
        exported(with_positions(), x="b,n")
    f = exported(with_positions(), ["n <= 3"], x="b,n")
    assert f(x=F([[10, 10]])).tolist() == [[11, 12]]
    with pytest.raises(ValueError, match="n <= 3"):
        f(x=data(1, 4))


def carrying(function, *sizes):
    scope = jax.export.SymbolicScope()
    specs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(n, scope=scope), F) for n in sizes]
    module = from_bytes(jax.export.export(jax.jit(function))(*specs).mlir_module_serialized)
    g = Graph()
    inputs = {n: g.placeholder(n, F, (None,) * s.ndim) for n, s in zip("xz", specs, strict=False)}
    y = g.op("XlaCallModule", [*inputs.values()], module=module, version=9, Sout=[None], Tout=[F])
    g.signature(inputs, {"y": g.op("Neg", y)})
    return g


def test_a_carried_module_gives_sums_and_products_of_open_sizes(exported):
    f = exported(carrying(lambda x, z: jnp.append(x, z[1:]), "a,b", "c"), x="b,n", z="m")
    for x, z in (data(2, 3), data(1)), (data(1, 1), data(4)):
        np.testing.assert_array_equal(f(x=x, z=z), -np.append(x, z[1:]))


def test_a_carried_module_may_hold_a_window_of_open_size(exported):
    f, x = exported(carrying(lambda x: lax.cummax(x, 0), "a"), x="n"), data(5)
    np.testing.assert_array_equal(f(x=x), -np.maximum.accumulate(x))


@pytest.mark.parametrize("bound", ["n >= 2000", "n <= 12"])
def test_no_bound_hides_that_a_carried_module_needs_multiples(bound):
    [n] = jax.export.symbolic_shape("n", constraints=[bound])
    with pytest.raises(NotSupported, match="no sum of products"):
        fitted_shapes([(n,)], lambda shapes: [(shapes[0][0] // 2,)])


def test_a_carried_module_asks_for_the_ties_that_it_was_made_with(exported):
    with pytest.raises(tfbridge.Unsupported, match="needs n and m equal"):
        exported(carrying(jnp.add, "a", "a"), x="n", z="m")


def test_a_size_that_no_polynomial_gives_is_refused(exported):
    with pytest.raises(tfbridge.Unsupported, match=r"no sum of products(.|\n)*2\*n for n"):
        exported(carrying(lambda x: x[::2], "a"), x="n")
    x = data(6)
    assert exported(carrying(lambda x: x[::2], "a"), x="2*k")(x=x).tolist() == (-x[::2]).tolist()
