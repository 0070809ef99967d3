"""Kernels that users register for the host, and the errors that lead to them."""

import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge
from tfbridge.dialects.tf import string
from tfbridge.dialects.tf.libraries import library_of
from tfbridge.ir import f32
from tfbridge.kernels.user_registry import user_kernels


@pytest.fixture(autouse=True)
def own_kernels():
    yield
    user_kernels().clear()


def module(tmp_path, name, given, result):
    (path := tmp_path / "m.mlir").write_text(f"""
      func.func @main(%x: tensor<{given}>) -> tensor<{result}> {{
        %y = "tf.{name}"(%x) : (tensor<{given}>) -> tensor<{result}>
        return %y : tensor<{result}>
      }}""")
    return path


def call(path, *inputs, **options):
    signature = tfbridge.load(path, **options).signatures["main"]
    (result,) = signature(*inputs).values()
    return result


def test_strings_and_shapes_that_depend_on_data(tmp_path, each_tier):
    g = Graph()
    g.op("Words", g.placeholder("x", dtype=string), name="words", separator="-")
    g.op("Exp", "words:1", name="y", T=f32)

    @tfbridge.kernel("Words", host=True, results=[bytes, np.float32])
    def words(texts, *, separator):
        found = [each for text in texts.flat for each in text.decode().split(separator)]
        tfbridge.check(len(found) < 5, "found {} words", len(found))
        return found, [len(each) for each in found]

    function = tfbridge.load(g.write(tmp_path / "g.pb")).prune("x", ["words:0", "y"])
    for texts, wanted in (["é-bc", "d"], ["é", "bc", "d"]), (["a\0"], ["a\0"]):
        found, weights = function(np.array(texts, object))
        assert found.tolist() == [each.encode() for each in wanted]
        np.testing.assert_allclose(weights, np.exp([len(each) for each in wanted]), 1e-6)
    with pytest.raises(tfbridge.InvalidInput, match="found 6 words"):
        function(["a-b-c-d-e-f"])


def test_it_replaces_ours_and_is_never_cached(tmp_path, each_tier):
    path = module(tmp_path, "Sin", "?xf32", "?xf32")
    assert call(path, [0.0]).tolist() == [0]
    for offset in 1, 2:
        tfbridge.kernel("Sin", host=True)(lambda x, offset=offset: x + offset)
        assert call(path, [0.0]).tolist() == [offset]
    with pytest.raises(tfbridge.Unsupported, match="has a host kernel of your own"):
        call(path, [0.0], host_fallback=False, tier="compiled")


@pytest.mark.parametrize(
    ("function", "result", "message"),
    [
        (lambda x: x[:1], "2xf32", r"gave the shape \[1\], not \[2\]"),
        (lambda x: (x, x), "2xf32", "gave 2 results, where the op has 1"),
        (lambda x: x, "2x!tf_type.string", "gave float for a string"),
        (lambda x: x.fill(0), "2xf32", "read-only"),
    ],
)
def test_a_kernel_that_breaks_the_rules(tmp_path, function, result, message):
    tfbridge.kernel("Custom", host=True)(function)
    with pytest.raises(tfbridge.Error, match=message):
        call(module(tmp_path, "Custom", "2xf32", result), [1.0, 2.0])


def test_errors_name_the_library_and_the_form_of_kernel(tmp_path, each_tier):
    path = module(tmp_path, "Addons>ParseTime", "?x!tf_type.string", "?xi64")
    with pytest.raises(tfbridge.Unsupported, match=r'(?s)TensorFlow Addons.*Time", host=True\)'):
        call(path, ["noon"])
    tfbridge.kernel("Addons>ParseTime")(lambda x: x)
    with pytest.raises(tfbridge.Unsupported, match="register yours with host=True"):
        call(path, ["noon"])
    with pytest.raises(tfbridge.Unsupported, match=r'kernel\("Custom"\) registers a JAX kernel'):
        call(module(tmp_path, "Custom", "2xf32", "2xf32"), [1.0, 2.0])
    g = Graph()
    g.op("SimpleMLInferenceOp", g.placeholder("x"), name="y")
    with pytest.raises(tfbridge.Unsupported, match="from TensorFlow Decision Forests"):
        tfbridge.load(g.write(tmp_path / "g.pb")).prune("x", "y")([1.0])


def test_a_jax_kernel_whose_shape_depends_on_data(tmp_path, each_tier):
    tfbridge.kernel("Positives")(lambda x: x[x > 0])
    with pytest.raises(tfbridge.Unsupported, match="with host=True"):
        call(module(tmp_path, "Positives", "?xf32", "?xf32"), [1.0, -2.0])


def test_a_host_kernel_is_not_traced(tmp_path):
    tfbridge.kernel("Sin", host=True)(lambda x: x + 1)
    signature = tfbridge.load(module(tmp_path, "Sin", "2xf32", "2xf32")).signatures["main"]
    function, params = signature.as_jax()
    with pytest.raises(tfbridge.Unsupported, match="Sin"):
        function(params, np.zeros(2, np.float32))


def test_libraries():
    assert library_of("tf.RougeL") == library_of("TFText>Newer") == "TensorFlow Text"
    assert library_of("AddV2") is library_of("Mine") is None
