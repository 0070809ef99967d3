import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from support.graph_defs import Graph, linear_model

EXAMPLE = Path(__file__).parents[2] / "examples" / "shapes"
F = np.float32
run = runpy.run_path(EXAMPLE / "run_exported.py")["run"]


@pytest.fixture
def compiled(command, tmp_path):
    """Compiles what `build` makes of inputs with these shapes."""

    def compile_(build, *flags, **shapes):
        g = Graph()
        inputs = {name: g.placeholder(name, F, shape) for name, shape in shapes.items()}
        g.signature(inputs, {"out": build(g, *inputs.values())})
        path = tmp_path / "m.mlir"
        return command("compile", g.save(tmp_path / "m"), "-o", path, *flags).err, path

    return compile_


def size(g, x, axis):
    bounds = (g.constant([each]) for each in (axis, axis + 1, 1))
    return g.op("StridedSlice", g.op("Shape", x), *bounds, shrink_axis_mask=1)


@pytest.mark.parametrize("name", ["m.mlir", "m.mlirbc"])
@pytest.mark.parametrize("weights", ["embedded", "safetensors"])
def test_the_batch_stays_open_by_default(command, tmp_path, name, weights):
    path = tmp_path / name
    assert (
        "image=b,20,20,1"
        in command("compile", EXAMPLE / "model", "-o", path, "--weights", weights).err
    )
    images, expected = np.load(EXAMPLE / "images.npy"), np.load(EXAMPLE / "expected.npy")
    for count in (1, 6):
        np.testing.assert_allclose(run(path, [images[:count]])[0], expected[:count], 1e-3, 1e-5)


def test_shape_arithmetic_carries_symbols(compiled):
    def build(g, x):
        count = g.op("Mul", size(g, x, 0), size(g, x, 1))
        flat = g.op("Reshape", x, g.op("Pack", [count, g.constant(-1)]))
        steps = g.op("Cast", g.op("Range", g.constant(0), count, g.constant(1)), DstT=F)
        total = g.op("Cast", g.op("Prod", g.op("Shape", x), g.constant(0)), DstT=F)
        return g.op("AddV2", g.op("AddV2", g.op("Sum", flat, g.constant(1)), steps), total)

    err, path = compiled(build, x=(None, None, 2))
    assert "x=b,n1,2" in err and "custom_call" not in path.read_text()
    assert run(path, [np.ones((1, 2, 2), F)])[0].tolist() == [6, 7]
    assert run(path, [np.ones((3, 1, 2), F)])[0].tolist() == [8, 9, 10]


def test_a_comparison_of_sizes_waits_for_run_time(compiled):
    _, path = compiled(lambda g, x: g.op("Equal", size(g, x, 0), g.constant(2)), x=(None,))
    assert [run(path, [np.ones(n, F)])[0] for n in (2, 3)] == [True, False]


@pytest.mark.parametrize(
    ("build", "flags", "sizes"),
    [
        (lambda g, x, y: g.op("ConcatV2", [x, y], g.constant(1)), [], "x=b,n1 y=b,n2"),
        (lambda g, x, y: g.op("AddV2", x, y), [], "x=b,n1 y=b,n1"),
        (lambda g, x, y: g.op("Equal", x, y, incompatible_shape_error=False), [], "x=b,n1 y=b,n1"),
        (lambda g, x, y: g.op("AddV2", x, y), ["--shape", "x=rows,2*k"], "x=rows,2*k y=rows,2*k"),
        (lambda g, x, y: g.op("MatMul", x, y), ["--shape=x=m,k", "--shape=y=k,?"], "x=m,k y=k,n1"),
        (lambda g, x, y: g.op("MatMul", x, y), [], "x=b,n1 y=n1,n2"),
        (lambda g, x, y: g.op("MatMul", x, y, transpose_b=True), [], "x=b,n1 y=n2,n1"),
        (
            lambda g, x, y: g.op("AddV2", x, y),
            ["--shape", "y=b,2<=n<=9"],
            "x=b,2<=n<=9 y=b,2<=n<=9",
        ),
    ],
)
def test_sizes_are_as_independent_as_the_model_allows(compiled, build, flags, sizes):
    assert f"open sizes: {sizes}\n" in compiled(build, *flags, x=(None, None), y=(None, None))[0]


def test_a_tie_leaves_the_other_sizes_on_its_axis_apart(compiled):
    def build(g, source, mask, target):
        return g.op("ConcatV2", [g.op("Mul", source, mask), target], g.constant(1))

    err, path = compiled(build, a=(None, None), b=(None, None), c=(None, None))
    assert "open sizes: a=b,n1 b=b,n1 c=b,n2\n" in err
    assert run(path, [F([[2]]), F([[3]]), F([[4, 5]])])[0].tolist() == [[6, 4, 5]]


def with_positions(g, x):
    bounds = g.constant([0]), g.op("Pack", [size(g, x, 1)]), g.constant([1])
    return g.op("AddV2", x, g.op("StridedSlice", g.constant([1.0, 2.0, 3.0]), *bounds))


def test_the_error_suggests_a_bound_that_would_do(compiled):
    err, path = compiled(with_positions, x=(None, None))
    assert "it needs n1 <= 3; give --shape 'x=b,n1<=3'" in err and not path.exists()
    assert (
        "give --shape 'x=b,n<=3'" in compiled(with_positions, "--shape=b,n<=4", x=(None, None))[0]
    )
    compiled(with_positions, "--shape=b,n<=3", x=(None, None))
    assert run(path, [F([[10, 10]])])[0].tolist() == [[11, 12]]


@pytest.mark.parametrize("flags", [[], ["--no-checks"]])
def test_a_call_beyond_a_bound_fails(compiled, flags):
    def build(g, x):
        return g.op("Cast", g.op("Minimum", size(g, x, 0), g.constant(4)), DstT=F)

    _, path = compiled(build, "--shape=x=2<=n<=4", *flags, x=(None,))
    np.testing.assert_equal([run(path, [np.ones(n, F)])[0] for n in (1, 4, 5)], [np.nan, 4, np.nan])


def test_a_call_with_sizes_that_were_not_traced_fails(compiled):
    def build(g, x):
        return g.op("Cast", g.op("Maximum", size(g, x, 1), g.constant(2)), DstT=F)

    _, path = compiled(build, "--shape=x=n,2*n", x=(None, None))
    shapes = [(2, 4), (0, 0), (2, 6), (2, 5)]
    found = [run(path, [np.ones(shape, F)])[0] for shape in shapes]
    np.testing.assert_equal(found, [4, np.nan, np.nan, np.nan])


def test_the_error_names_the_op_and_the_one_size(compiled):
    def build(g, x):
        return g.op("Split", g.constant(1), x, num_split=2, name="halves")[0]

    err, path = compiled(build, x=(None, None))
    assert "halves" in err and "multiples of 2; give --shape 'x=b,2*n1'" in err
    assert not path.exists()
    compiled(build, "--shape", "b,2*k", x=(None, None))
    assert run(path, [F([[1, 2, 3, 4]])])[0].tolist() == [[1, 2]]


def down_and_up(g, x):
    """A U-Net in small, which shrinks its height by 4 and its width by 3."""
    low = x
    for window in ([1, 2, 1, 1], [1, 2, 3, 1]):
        low = g.op("MaxPool", low, ksize=window, strides=window, padding="VALID")
    return g.op("AddV2", x, g.op("Tile", low, g.constant([1, 4, 3, 1])))


@pytest.mark.parametrize(
    ("given", "suggested"),
    [("?,?,?,1", "b,4*n1,3*n2,1"), ("1,2*h,w<=31,1", "1,4*h,3*w<=30,1"), ("1,h,6,1", "1,4*h,6,1")],
)
def test_the_error_suggests_multiples_that_do(compiled, given, suggested):
    shape = (None, None, None, 1)
    err, path = compiled(down_and_up, f"--shape=x={given}", x=shape)
    assert f"give --shape 'x={suggested}'" in err
    compiled(down_and_up, f"--shape=x={suggested}", x=shape)
    assert (run(path, [np.ones((1, 8, 6, 1), F)])[0] == 2).all()


def test_sizes_that_became_multiples_can_still_be_tied(compiled):
    def build(g, x, y):
        halves = (g.op("Split", g.constant(0), each, num_split=2)[0] for each in (x, y))
        return g.op("AddV2", *halves)

    assert "--shape 'x=2*b' --shape 'y=2*b'" in compiled(build, x=(None,), y=(None,))[0]


def test_one_op_ties_two_pairs_of_sizes_and_not_all_four(compiled):
    def pairs(g, w, x, y, z):
        def outer(u, v):
            return g.op("Einsum", [u, v], equation="i,j->ij")

        return g.op("AddV2", outer(w, x), outer(y, z))

    assert "w=b x=n1 y=b z=n1\n" in compiled(pairs, **dict.fromkeys("wxyz", (None,)))[0]


@pytest.mark.parametrize("flags", [[], ["--shape", "2"]])
def test_an_op_with_no_kernel_is_not_blamed_on_open_sizes(compiled, flags):
    err, _ = compiled(lambda g, x: g.op("Expint", x), *flags, x=(None,))
    assert 'tfbridge.kernel("Expint")' in err and "stay open" not in err


def test_an_unsupported_attribute_is_not_blamed_on_open_sizes(compiled):
    def composed(g, x):
        return g.op("_UnaryOpsComposition", x, op_names=["Expint"])

    err, _ = compiled(composed, x=(None,))
    assert "composes 'Expint'" in err and "stay open" not in err


def test_a_squeeze_that_depends_on_an_open_size_is_refused(compiled):
    assert (
        "the size b cannot stay open" in compiled(lambda g, x: g.op("Squeeze", x), x=(None, 1))[0]
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--shape", "b,n"], "has the shape [?, 2], not [b, n]"),
        (["--shape", "b+,2"], "takes sizes and names"),
        (["--shape", "b<8,2"], "takes sizes and names"),
        (["--shape", "5<=b<=3,2"], "no size b is at least 5 and at most 3"),
        (["--format", "text", "--target-version", "1.9.0"], "is for an artifact"),
    ],
)
def test_bad_flags_are_explained(compiled, flags, words):
    assert words in compiled(lambda g, x: g.op("Neg", x), *flags, x=(None, 2))[0]


@pytest.mark.parametrize("flags", [[], ["--shape", "1,2"], ["--weights", "safetensors"]])
def test_an_exported_runs_with_jax_alone(command, tmp_path, flags):
    path, beside = tmp_path / "m.jax", tmp_path / "m.safetensors"
    command("compile", linear_model().save(tmp_path / "m"), "-o", path, *flags)
    weights = [safetensors.numpy.load_file(beside)] if "--weights" in flags else []
    exported = jax.export.deserialize(bytearray(path.read_bytes()))
    assert exported.call(*weights, x=F([[1, 1]]))["y"].tolist() == [[14, 26]]


def test_an_exported_gives_new_state_under_the_keys_of_its_weights(command, tmp_path):
    g = Graph()
    total, x = g.variable("total", F(5)), g.placeholder("x", F, (None,))
    added = g.op("AssignAddVariableOp", total, g.op("Sum", x, g.constant(0)))
    g.signature({"x": x}, {"y": g.op("ReadVariableOp", total, dtype="f", after=[added])})
    command("compile", g.save(tmp_path / "m"), "-o", tmp_path / "m.bin", "--format", "exported")
    exported = jax.export.deserialize(bytearray((tmp_path / "m.bin").read_bytes()))
    state = safetensors.numpy.load_file(tmp_path / "m.safetensors")
    state |= exported.call(state, x=F([1, 2]))["tfbridge/updates"]
    assert exported.call(state, x=F([1]))["y"] == 9
