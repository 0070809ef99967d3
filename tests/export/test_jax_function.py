import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.graph_defs import Graph, linear_model

import tfbridge
from tfbridge.ir import SymbolRef, from_bytes

EXAMPLE = Path(__file__).parents[2] / "examples" / "shapes"
X = np.float32([[1, 1], [2, 0]])
F = np.float32


def test_it_runs_under_every_transformation(as_jax, x64):
    function, params = as_jax(linear_model())
    assert sorted(params) == ["b", "w"]
    assert function(params, X)["y"].tolist() == [[14, 26], [12, 24]]
    assert jax.jit(function)(params, x=X[:1])["y"].tolist() == [[14, 26]]
    assert jax.vmap(lambda x: function(params, x=x))(X[:, None])["y"].tolist() == [
        [[14, 26]],
        [[12, 24]],
    ]
    gradient = jax.grad(lambda params: function(params, x=X)["y"].sum())(params)
    assert gradient["w"].tolist() == [[3, 3], [1, 1]] and gradient["b"].tolist() == [2, 2]
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b,2"), F)
    exported = jax.export.export(jax.jit(function))(params, x=spec)
    assert exported.call(params, x=X)["y"].tolist() == [[14, 26], [12, 24]]
    assert jax.config.jax_enable_x64 == x64


def test_wide_types_inside_do_not_depend_on_the_setting(of_x, x64):
    def build(g, x):
        wide, large = g.op("Cast", x, DstT=np.float64), g.constant(1e12, np.float64)
        same = g.op("Sub", g.op("AddV2", wide, large), large)
        powers = g.op("Pack", [same, g.op("Square", same)])
        return g.op(
            "Cast",
            g.op("GatherV2", powers, g.op("ArgMax", powers, g.constant(0)), g.constant(0)),
            DstT=F,
        )

    f = of_x(build)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(f)))(F([0.5, 3]))
    assert values.tolist() == [0.5, 9] and slopes.tolist() == [1, 6]
    assert jax.hessian(f)(F(3)) == 2


def power_loop(g, x, goes_on, stops_gradient=False):
    """Multiplies by `x` while `goes_on(function, turn, product)`."""
    test, body = (g.function(name, i=np.int32, p=F, x=F) for name in ("test", "body"))
    test.returns(goes_on(test, "i", "p"))
    factor = body.op("StopGradient", "x") if stops_gradient else "x"
    body.returns(body.op("AddV2", "i", body.constant(1)), body.op("Mul", "p", "x"), factor)
    return g.op(
        "While", [g.constant(0), g.constant(1.0), x], cond=SymbolRef("test"), body=SymbolRef("body")
    )[1]


def thrice(f, i, p):
    return f.op("Less", i, f.constant(3))


def while_small(f, i, p):
    return f.op("Less", p, f.constant(3.0))


def test_a_counted_loop_differentiates(of_x, x64):
    assert jax.value_and_grad(of_x(lambda g, x: power_loop(g, x, thrice)))(F(2)) == (8, 12)


def test_a_bounded_loop_ends_early_and_differentiates(of_x):
    def both(f, i, p):
        return f.op("LogicalAnd", thrice(f, i, p), while_small(f, i, p))

    f = jax.value_and_grad(of_x(lambda g, x: power_loop(g, x, both)))
    assert f(F(2)) == (4, 4) and f(F(1)) == (1, 3)


def test_an_unbounded_loop_has_forward_derivatives(of_x, x64):
    f = of_x(lambda g, x: power_loop(g, x, while_small))
    assert jax.jvp(f, [F(2)], [F(1)]) == (4, 4)


def test_stop_gradient_holds(of_x):
    assert jax.grad(of_x(lambda g, x: g.op("Mul", x, g.op("StopGradient", x))))(F(3)) == 3


def test_stop_gradient_holds_on_a_value_that_a_loop_only_hands_on(of_x):
    assert jax.value_and_grad(of_x(lambda g, x: power_loop(g, x, thrice, True)))(F(2)) == (8, 4)


def branches(g):
    for op in ("Square", "Neg"):
        branch = g.function(op.lower(), x=F)
        branch.returns(branch.op(op, "x"))


def test_if_differentiates_the_branch_taken(of_x):
    def build(g, x):
        branches(g)
        positive = g.op("Greater", x, g.constant(0.0))
        return g.op(
            "If",
            positive,
            [x],
            then_branch=SymbolRef("square"),
            else_branch=SymbolRef("neg"),
            Tout=[F],
        )

    assert jax.vmap(jax.grad(of_x(build)))(F([3, -3])).tolist() == [6, -1]


def test_a_case_out_of_range_takes_the_last_branch(of_x):
    def build(g, x):
        branches(g)
        return g.op(
            "Case",
            g.op("Cast", x, DstT=np.int32),
            [x],
            branches=[SymbolRef("square"), SymbolRef("neg")],
            Tout=[F],
        )

    assert jax.vmap(of_x(build))(F([0.5, 1, -2, 7])).tolist() == [0.25, -1, 2, -7]


def test_prevent_gradient_refuses_only_when_differentiated(of_x):
    f = of_x(lambda g, x: g.op("PreventGradient", x, message="not here"))
    assert f(F(3)) == 3
    with pytest.raises(tfbridge.Error, match="not here"):
        jax.grad(f)(F(3))


def test_a_carried_module_runs_but_has_no_gradient(of_x):
    module = jax.export.export(jax.jit(jnp.square))(F(0)).mlir_module_serialized
    f = of_x(
        lambda g, x: g.op(
            "XlaCallModule",
            [x],
            module=from_bytes(module),
            version=9,
            Sout=[()],
            Tout=[F],
        )
    )
    assert jax.jit(jax.vmap(f))(F([2, 3])).tolist() == [4, 9]
    with pytest.raises(tfbridge.Error, match=r"cannot differentiate 'tf\.XlaCallModule'"):
        jax.grad(f)(F(3))


def test_writes_come_back_as_updates(as_jax):
    g = Graph()
    total, x = g.variable("total", F(5)), g.placeholder("x", F, ())
    added = g.op("AssignAddVariableOp", total, x)
    g.signature({"x": x}, {"y": g.op("ReadVariableOp", total, dtype="f", after=[added])})
    function, params = as_jax(g)
    first = function(params, x=2)
    assert first == function(params, x=2) == {"y": 7, "tfbridge/updates": {"total": 7}}
    assert function(params | first["tfbridge/updates"], x=2)["y"] == 9


def test_an_input_that_decides_a_shape_must_not_be_traced(as_jax):
    g = Graph()
    n = g.placeholder("n", np.int32, ())
    g.signature({"n": n}, {"y": g.op("Range", g.constant(0), n, g.constant(1))})
    function, params = as_jax(g)
    assert [function(params, n=n)["y"].tolist() for n in (1, 2)] == [[0], [0, 1]]
    with pytest.raises(tfbridge.Error, match="'n' decides a shape"):
        jax.jit(function)(params, n=2)


def test_bad_calls_are_explained(as_jax):
    function, params = as_jax(linear_model())
    with pytest.raises(tfbridge.Error, match=r"must be float32\[\?, 2\], but is float32\[3\]"):
        function(params, x=jnp.zeros(3))
    with pytest.raises(tfbridge.Error, match="lack 'b'"):
        function({"w": params["w"]}, x=X)
    with pytest.raises(tfbridge.Error, match="parameters first"):
        function(X)


def test_the_example_learns(capsys):
    pytest.importorskip("optax")
    runpy.run_path(EXAMPLE / "fine_tune.py")["main"]()
    before, after = capsys.readouterr().out.splitlines()
    assert "6 of 6" not in before and "6 of 6" in after
