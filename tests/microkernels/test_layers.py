"""The microkernel gives the results of the plain ops, for every shape of tile and layer."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graph_defs import Graph
from support.ops import run_op
from support.tuning import load, lowered, normal, run, weight

import tfbridge
from tfbridge import cli, ir, mlir
from tfbridge.microkernels import scheduling
from tfbridge.microkernels.interface import TARGET
from tfbridge.passes.cpu import fuse_layers
from tfbridge.runtime import microkernels

BITS = microkernels.vector_bits()
pytestmark = [
    pytest.mark.skipif(not BITS, reason="there is no microkernel for this processor"),
    pytest.mark.usefixtures("compiled_tier"),
]

ACTIVATIONS = {
    "none": lambda op, y: y,
    "relu": lambda op, y: op("Relu", y),
    "relu6": lambda op, y: op("Relu6", y),
    "leaky": lambda op, y: op("LeakyRelu", y, alpha=-1.5),
    "swish": lambda op, y: op("Mul", op("Sigmoid", y), y),
}
ONLY_THE_CALL = {"func", "constant", "custom_call", "return"}


@pytest.fixture(autouse=True)
def however_small(monkeypatch):
    monkeypatch.setitem(fuse_layers.fuse_layers.__kwdefaults__, "least_work", 0)
    monkeypatch.setattr(scheduling, "_LEAST_SHARE", 1)
    monkeypatch.setattr(scheduling, "_BLOCK_BYTES", 4096)
    monkeypatch.setattr(scheduling, "_MOST_BAND_BYTES", 0)
    monkeypatch.setattr(scheduling, "_LEAST_BAND_TILES", 3)
    monkeypatch.setattr(fuse_layers, "_fills_tiles", lambda layer: True)


def compared(layer, x, folder, **tolerance):
    """`layer(op, x, held)` builds a graph or computes, as `op` does. Gives the program's ops."""
    g = Graph()

    def held(array):
        return weight(g, array) if array.dtype == np.float32 else g.constant(array)

    got, ops = run(g, layer(g.op, g.placeholder("x"), held), x, folder, vector_bits=BITS)
    expected = layer(run_op, x, np.asarray)
    np.testing.assert_allclose(got, expected, **(tolerance or {"rtol": 1e-5, "atol": 1e-4}))
    return ops


@settings(max_examples=40)
@given(
    kind=st.sampled_from(["plain", "depthwise", "grouped"]),
    image=st.tuples(st.integers(1, 3), st.integers(5, 9), st.integers(5, 9), st.integers(2, 40)),
    taps=st.tuples(st.integers(1, 3), st.integers(1, 5)),
    strides=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    dilation=st.integers(1, 2),
    outputs=st.integers(1, 70),
    padding=st.sampled_from(["SAME", "VALID", "EXPLICIT"]),
    pads_first=st.booleans(),
    activation=st.sampled_from(list(ACTIVATIONS)),
)
def test_convolutions(
    tmp_path_factory, kind, image, taps, strides, dilation, outputs, padding, pads_first, activation
):
    channels = image[3]
    depth = {"plain": (channels, outputs), "depthwise": (channels, 1), "grouped": (1, channels)}
    filters, bias = normal(*taps, *depth[kind]), normal(outputs if kind == "plain" else channels)
    name = "DepthwiseConv2dNative" if kind == "depthwise" else "Conv2D"
    options = {
        "strides": [1, *strides, 1],
        "dilations": [1, dilation, 1, 1],
        "padding": padding,
        "explicit_paddings": [0, 0, 4, 0, 1, 2, 0, 0] if padding == "EXPLICIT" else [],
    }

    def layer(op, x, held):
        if pads_first:
            x = op("Pad", x, held(np.int32([[0, 0], [1, 2], [3, 0], [0, 0]])))
        y = op("BiasAdd", op(name, x, held(filters), **options), held(bias))
        return ACTIVATIONS[activation](op, y)

    assert set(compared(layer, normal(*image), tmp_path_factory.mktemp("model"))) == ONLY_THE_CALL


@settings(max_examples=15)
@given(rows=st.integers(1, 20), size=st.integers(2, 70), has_bias=st.booleans())
def test_products_with_a_residual(tmp_path_factory, rows, size, has_bias):
    weights, bias = normal(size, size), normal(size)

    def layer(op, x, held):
        y = op("BatchMatMulV2", x, held(weights))
        return op("Relu", op("AddV2", x, op("AddV2", y, held(bias)) if has_bias else y))

    ops = compared(layer, normal(2, rows, size), tmp_path_factory.mktemp("model"))
    assert set(ops) == ONLY_THE_CALL | {"reshape"}


def test_batch_norm_is_part_of_the_call_whatever_its_scale(tmp_path):
    weights, (mean, scale, offset) = normal(5, 37), normal(3, 37)
    scale[:4] = np.inf, -np.inf, 0, np.nan

    def layer(op, x, held):
        centred = op("Sub", op("MatMul", x, held(weights)), held(mean))
        return op("Relu6", op("AddV2", op("Mul", centred, held(scale)), held(offset)))

    assert set(compared(layer, normal(9, 5), tmp_path)) == ONLY_THE_CALL


@pytest.mark.parametrize("rows", [1, 20])
def test_a_tied_embedding_is_not_copied(tmp_path, rows):
    table = normal(16387, 64)
    ops = compared(
        lambda op, x, held: op("MatMul", x, held(table), transpose_b=True),
        normal(rows, 64),
        tmp_path,
    )
    assert "custom_call" in ops and "optimization_barrier" in ops


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_over_all_of_float32(tmp_path, activation):
    edges = [np.nan, np.inf, -np.inf, 0, 3e37, -3e37, -1e-30, -200]
    x = np.concatenate([edges, np.linspace(-85, 100, 4000)], dtype="f")[:, None]

    def layer(op, x, held):
        return ACTIVATIONS[activation](op, op("MatMul", x, held(np.ones((1, 1), "f"))))

    assert set(compared(layer, x, tmp_path, rtol=1e-6, atol=0)) == ONLY_THE_CALL


def test_a_value_with_another_reader_is_kept(tmp_path):
    weights, column = normal(4, 3), normal(3, 1)

    def layer(op, x, held):
        y = op("MatMul", x, held(weights))
        return op("Sub", op("Relu", y), op("AddV2", y, held(column)))

    assert {"custom_call", "maximum", "add"} <= set(compared(layer, normal(3, 4), tmp_path))


def test_two_layers_that_meet_in_a_sum(tmp_path):
    first, second = normal(1, 1, 3, 20), normal(3, 3, 3, 20)

    def layer(op, x, held):
        options = {"strides": [1] * 4, "padding": "SAME"}
        return op("AddV2", *(op("Conv2D", x, held(each), **options) for each in (first, second)))

    assert set(compared(layer, normal(1, 4, 1, 3), tmp_path)) == ONLY_THE_CALL


def dense(folder, weights):
    g = Graph()
    y = g.op("MatMul", g.placeholder("x"), weight(g, weights))
    g.signature({"x": "x:0"}, {"y": y})
    return g.save(folder)


def test_weights_are_packed_again_after_a_write(tmp_path):
    x, model = normal(7, 5), tfbridge.load(dense(tmp_path, normal(5, 19)))
    model.signatures["serving_default"](x=x)
    model.variables["v0"] = changed = normal(5, 19)
    np.testing.assert_allclose(
        model.signatures["serving_default"](x=x)["y"], x @ changed, atol=1e-5
    )


def test_calls_from_many_threads(tmp_path):
    weights, inputs = normal(64, 200), [normal(50, 64) for _ in range(8)] * 50
    signature = tfbridge.load(dense(tmp_path, weights)).signatures["serving_default"]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda x: signature(x=x)["y"], inputs))
    np.testing.assert_allclose(answers, np.array(inputs) @ weights, atol=1e-4)


@pytest.mark.parametrize("switch", ["1", "0"])
def test_a_new_process_runs_the_cached_program(tmp_path, monkeypatch, switch):
    tfbridge.load(dense(tmp_path, np.ones((1024, 1024), "f"))).signatures["serving_default"](
        x=np.ones((8, 1024), "f")
    )
    monkeypatch.setenv("TFBRIDGE_MICROKERNELS", switch)
    script = """if True:
        import sys, numpy, tfbridge
        y = tfbridge.load(sys.argv[1]).signatures["serving_default"](x=numpy.ones((8, 1024), "f"))
        from tfbridge.microkernels.linking import _addresses
        print(y["y"].mean(), bool(_addresses), "tfbridge.compiler.driver" in sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed == ("1024.0 True False\n" if switch == "1" else "1024.0 False True\n")


def test_the_switch_is_0_or_1(tmp_path, monkeypatch):
    monkeypatch.setenv("TFBRIDGE_MICROKERNELS", "off")
    with pytest.raises(tfbridge.Error, match="must be 0 or 1"):
        tfbridge.load(dense(tmp_path, normal(2, 2))).signatures["serving_default"](x=normal(2, 2))


def test_an_xla_that_refuses_it_uses_its_own(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise jax.errors.JaxRuntimeError("too old")

    monkeypatch.setattr(jax.ffi, "register_ffi_target", refuse)
    monkeypatch.setattr(microkernels, "_register", microkernels._register.__wrapped__)
    x, weights = normal(3, 4), normal(4, 5)
    y = tfbridge.load(dense(tmp_path, weights)).signatures["serving_default"](x=x)["y"]
    np.testing.assert_allclose(y, x @ weights, atol=1e-5)
    assert "too old" in caplog.text


def test_small_models_and_exports_do_without(tmp_path, monkeypatch):
    g, x = Graph(), normal(3, 4)
    signature = load(g, g.op("MatMul", g.placeholder("x"), weight(g, normal(4, 5))), tmp_path)
    assert not list(lowered(signature, x).walk("stablehlo.custom_call"))
    monkeypatch.undo()
    assert not list(lowered(signature, x, vector_bits=BITS).walk("stablehlo.custom_call"))


@pytest.mark.parametrize("carried", [False, True])
def test_a_model_cannot_call_it(tmp_path, carried):
    text = f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
      %0 = stablehlo.custom_call @"{TARGET}"(%x) {{api_version = 4 : i32, backend_config = {{}}}} : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }}"""
    if carried:
        g, options = Graph(), {"version": 9, "Sout": [None], "Tout": ["f"], "platforms": ["CPU"]}
        y = g.op("XlaCallModule", [g.placeholder("x")], module=text, **options)
        signature = load(g, y, tmp_path)
    else:
        (tmp_path / "model.mlir").write_text(text)
        signature = tfbridge.load(tmp_path / "model.mlir").signatures["serving_default"]
    with pytest.raises(tfbridge.Error, match="which a model may not"):
        signature(**dict.fromkeys(signature.inputs, normal(2)))


@pytest.mark.parametrize(
    ("rows", "outputs", "is_called"), [(1, 9, False), (9, 1, False), (9, 9, True)]
)
def test_a_product_with_a_vector_is_left_to_xla(tmp_path, monkeypatch, rows, outputs, is_called):
    monkeypatch.undo()
    g, depth = Graph(), 100_000
    signature = load(
        g, g.op("MatMul", g.placeholder("x"), weight(g, normal(depth, outputs))), tmp_path
    )
    module = lowered(signature, normal(rows, depth), vector_bits=BITS)
    assert any(module.walk("stablehlo.custom_call")) == is_called


def test_bench_names_a_layer_by_its_node(tmp_path, capsys):
    g = Graph()
    x = g.placeholder("x", shape=(8, 4))
    load(g, g.op("MatMul", x, weight(g, normal(4, 5)), name="head/dense"), tmp_path)
    assert cli.main(["bench", str(tmp_path), "--seconds", "0"]) == 0
    assert "%  head_dense" in capsys.readouterr().out


def test_a_function_that_a_kernel_traces_does_without(tmp_path):
    g, x = Graph(), normal(3, 4)
    f = g.function("add", a="f", b="f")
    pair = f.op("Reshape", f.op("Pack", ["a", "b"]), f.constant([1, 2]))
    f.returns(f.op("Squeeze", f.op("MatMul", pair, f.constant(np.ones((2, 1), "f")))))
    y = g.op("XlaReduce", g.placeholder("x"), g.constant(0.0), dimensions_to_reduce=[0], reducer=f)
    np.testing.assert_allclose(load(g, y, tmp_path)(x=x)["y"], x.sum(0), atol=1e-5)


def from_text(folder, given, result, ops):
    """`ops` make `%y` from `%x`, with the weights `%w`."""
    (
        folder / "model.mlir"
    ).write_text(f"""func.func @main(%x: tensor<{given}>) -> tensor<{result}> {{
      %w = "tf.Const"() {{value = dense<1.0> : tensor<8x8xf32>}} : () -> tensor<8x8xf32>
      {ops}
      return %y : tensor<{result}>
    }}""")
    signature = tfbridge.load(folder / "model.mlir").signatures["serving_default"]
    return lambda x: next(iter(signature(**dict.fromkeys(signature.inputs, x)).values()))


def test_an_operand_that_is_only_declared_float32_is_an_error(tmp_path):
    ops = """
      %e = "tf.Const"() {value = dense<1> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
      %p = "tf.Pad"(%x, %e) : (tensor<4x6xf16>, tensor<2x2xi32>) -> tensor<6x8xf32>
      %y = "tf.MatMul"(%p, %w) : (tensor<6x8xf32>, tensor<8x8xf32>) -> tensor<6x8xf32>"""
    with pytest.raises(tfbridge.Error, match="needs one element type"):
        from_text(tmp_path, "4x6xf16", "6x8xf32", ops)(np.ones((4, 6), np.float16))


def test_it_is_not_registered_when_switched_off(monkeypatch):
    monkeypatch.setenv("TFBRIDGE_MICROKERNELS", "0")
    assert not microkernels.register()


def test_lowering_holds_an_op_to_its_declared_element_type():
    """The kernel reads its operands as float32, whatever they are."""
    text = """func.func @main(%x: tensor<2xf16>) -> tensor<2xf32> {
      %y = "tf.Identity"(%x) : (tensor<2xf16>) -> tensor<2xf16>
      %z = "tf.Cast"(%y) : (tensor<2xf16>) -> tensor<2xf32>
      return %z : tensor<2xf32>
    }"""
    module = mlir.parse(text)
    next(module.walk("tf.Identity")).result.type = next(module.walk("tf.Cast")).result.type
    with pytest.raises(tfbridge.Error, match="is declared to give tensor<2xf32>"):
        ir.run_pipeline(module, "xla-legalize-tf", verify_each=False)
