"""Exports show a failed check in their results, and refuse an assumption that may fail."""

import jax
import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge
from tfbridge import cli

F, I = np.float32, np.int32  # noqa: E741


def lookup():
    g = Graph()
    x, last = g.placeholder("x", I, (None,)), g.variable("last", F(5))
    found = g.op("Gather", g.constant([10.0, 20.0]), x)
    write = g.op("AssignVariableOp", last, g.op("Sum", found, g.constant(0)))
    outputs = {
        "a": g.op("Identity", found, after=[write]),
        "b": g.op("Cast", x, DstT=np.int8),
        "c": g.op("Equal", x, x),
    }
    g.signature({"x": x}, outputs)
    return g


def test_a_failed_check_spoils_every_output_and_keeps_the_state(export):
    f = export(lookup(), 2)
    np.testing.assert_equal([y.tolist() for y in f(I([1, 0]))], [[20, 10], [1, 0], [1, 1], 30])
    np.testing.assert_equal(
        [y.tolist() for y in f(I([1, 2]))], [[np.nan] * 2, [-128] * 2, [0, 0], 5]
    )


def test_without_checks_an_index_is_clamped(export):
    assert export(lookup(), 2, checks=False)(I([1, 2]))[0].tolist() == [20, 20]


def loop(body, condition):
    """Sums `body(function, "x", "i")`, which also gives the next `i`, while the condition holds."""
    g = Graph()
    x = g.placeholder("x", F, (None,))
    test, step = (g.function(name, i=I, total=F, x=F) for name in ("test", "step"))
    test.returns(condition(test))
    term, following, *after = body(step)
    step.returns(following, step.op("AddV2", "total", term), "x", after=after)
    ends = g.op("While", [g.constant(0), g.constant(0.0), x], cond=test, body=step)
    g.signature({"x": x}, {"y": ends[1]})
    return g


def plus(f, amount):
    return f.op("AddV2", "i", f.constant(amount))


def test_a_failed_check_ends_a_loop_that_would_never_end(export):
    def body(f):
        return f.op("Gather", "x", "i"), plus(f, 1)

    f = export(loop(body, lambda f: f.op("Less", "total", f.constant(3.0))), 2)
    assert f(F([1, 4]))[0] == 5 and np.isnan(f(F([1, 0]))[0])


def test_a_check_in_the_condition_of_a_loop_counts(export):
    def is_positive(f):
        return f.op("Greater", f.op("Gather", "x", "i"), f.constant(0.0))

    f = export(loop(lambda f: (f.constant(1.0), plus(f, 1)), is_positive), 2)
    assert f(F([1, 0]))[0] == 1 and np.isnan(f(F([1, 1]))[0])


def window(width, stride):
    def body(f):
        bounds = (f.op("Pack", [each]) for each in ("i", plus(f, width), f.constant(1)))
        return f.op("Sum", f.op("StridedSlice", "x", *bounds), f.constant(0)), plus(f, stride)

    return body


def before_the_end(f):
    return f.op("Less", "i", f.op("Size", "x"))


def test_a_window_that_the_condition_keeps_inside_is_exported(export):
    g = loop(window(2, 1), lambda f: f.op("Less", plus(f, 1), f.op("Size", "x")))
    assert export(g, 3)(F([1, 2, 4]))[0] == 9


@pytest.mark.parametrize("checks", [True, False])
def test_a_window_that_runs_off_the_end_is_refused(checks, tmp_path, capsys):
    folder = loop(window(2, 2), before_the_end).save(tmp_path / "m")
    function, params = tfbridge.load(folder, checks=checks).signatures["serving_default"].as_jax()
    assert function(params, F([1, 2, 3, 4]))["y"] == 10
    with pytest.raises(tfbridge.Unsupported, match=r"StridedSlice: .*nothing proves"):
        function(params, F([1, 2, 3, 4, 100]))
    command = [
        "compile",
        str(folder),
        "-o",
        str(tmp_path / "m.mlir"),
        *["--no-checks"] * (not checks),
    ]
    assert cli.main([*command, "--shape=5"]) and "nothing proves" in capsys.readouterr().err
    assert cli.main(command) and "the size b cannot stay open" in capsys.readouterr().err
    assert cli.main([*command, "--shape=4"]) == 0


def scattering(indices, stacked):
    g = Graph()
    x, scalar = g.placeholder("x", I, (None,)), g.constant([], I)
    empty = g.op("TensorListReserve", scalar, g.constant(2), element_dtype=F)
    full = g.op("TensorListScatterIntoExistingList", empty, g.constant([1.0, 2.0]), indices(g, x))
    if stacked:
        y = g.op("TensorListStack", full, scalar, element_dtype=F, num_elements=2)
    else:
        y = g.op("TensorListGetItem", full, g.constant(0), scalar, element_dtype=F)
    g.signature({"x": x}, {"y": y})
    return g


def test_a_scatter_is_exported_unless_it_may_lengthen_its_list(as_jax):
    function, params = as_jax(scattering(lambda g, x: x, stacked=True))
    assert function(params, I([1, 0]))["y"].tolist() == [2, 1]
    assert np.isnan(function(params, I([2, 0]))["y"]).all()
    function, params = as_jax(scattering(lambda g, x: g.op("FloorMod", x, g.constant(2)), False))
    assert function(params, I([3, 4]))["y"] == 2
    function, params = as_jax(scattering(lambda g, x: x, stacked=False))
    with pytest.raises(tfbridge.Unsupported, match="nothing proves"):
        function(params, I([1, 0]))


def test_the_least_integer_is_that_of_the_width_that_the_caller_gets(as_jax, x64):
    g = Graph()
    x = g.placeholder("x", I, ())
    g.signature({"x": x}, {"y": g.op("Gather", g.constant([7], np.int64), x)})
    function, params = as_jax(g)
    least = np.iinfo(np.int64 if x64 else I).min
    assert jax.vmap(lambda x: function(params, x)["y"])(I([0, 1])).tolist() == [7, least]


def test_only_a_failed_call_has_a_spoilt_gradient(of_x, x64):
    f = of_x(
        lambda g, x: g.op("Mul", x, g.op("Gather", g.constant([3.0]), g.op("Cast", x, DstT=I)))
    )
    np.testing.assert_equal(jax.vmap(jax.grad(f))(F([0.5, 1])).tolist(), [3, np.nan])
