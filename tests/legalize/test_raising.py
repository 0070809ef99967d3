import re

import pytest
from support.jax_models import MODELS, assert_answers, exported, mlp
from support.mlir import assert_rejected, op_names, opt, transformed

import tfbridge
from tfbridge.cli import main


@pytest.mark.parametrize("function", MODELS)
def test_jax_models_become_plain_ops_with_the_same_answers(function, tmp_path, capsys):
    (source := tmp_path / "jax.mlir").write_text(exported(function).mlir_module())
    assert main(["opt", "-tf-legalize-hlo", str(source)]) == 0
    text = capsys.readouterr().out
    assert not re.search(r'= "?\w+hlo\.', text)
    assert "tf.Xla" not in text
    assert main(["export", str(source), "-o", str(tmp_path / "out")]) == 0
    model = tfbridge.load(tmp_path / "out", host_fallback=False)
    assert_answers(function, model.signatures["serving_default"])


def test_portable_artifacts(tmp_path, capsys):
    data = exported(mlp).mlir_module_serialized
    (source := tmp_path / "jax.bin").write_bytes(data)
    assert main(["export", str(source), "-o", str(tmp_path / "out")]) == 0
    assert_answers(mlp, tfbridge.load(tmp_path / "out").signatures["serving_default"])
    source.write_bytes(data[:100])
    assert main(["opt", str(source)]) == 1
    assert "damaged" in capsys.readouterr().err


def convolution(x, kernel, y, layouts, window, groups=1):
    return f"""func.func @f(%x: tensor<{x}xf32>, %k: tensor<{kernel}xf32>) -> tensor<{y}xf32> {{
      %y = mhlo.convolution(%x, %k) dim_numbers = {layouts}, window = {{{window}}}
        {{feature_group_count = {groups}}} : (tensor<{x}xf32>, tensor<{kernel}xf32>) -> tensor<{y}xf32>
      return %y : tensor<{y}xf32>
    }}"""


PLANAR = "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"


def test_an_open_batch_size_is_minus_one():
    text = convolution("?x5x2", "2x2x3", "?x4x3", "[b, 0, f]x[0, i, o]->[b, 0, f]", "")
    assert "dense<[-1, 4, 3]>" in opt(text, "tf-legalize-hlo")


def test_a_transposed_convolution_gets_the_padding_that_fits():
    window = "pad = [[2, 1], [2, 1]], lhs_dilate = [2, 2]"
    text = convolution("1x3x3x1", "3x3x1x1", "1x6x6x1", PLANAR, window)
    assert 'padding = "SAME"' in opt(text, "tf-legalize-hlo")


def test_an_unknown_kernel_is_not_taken_for_a_resize():
    window = "pad = [[1, 1], [0, 0]], lhs_dilate = [2, 1]"
    text = convolution("1x3x3x2", "3x1x1x2", "1x5x3x2", PLANAR, window, groups=2)
    assert op_names(transformed(text, "tf-legalize-hlo")).count("tf.Conv2DBackpropInput") == 2


def test_strict_refuses_what_is_left():
    text = """func.func @f(%x: tensor<f32>) -> tensor<f32> {
      %y = stablehlo.custom_call @mystery(%x) : (tensor<f32>) -> tensor<f32>
      return %y : tensor<f32>
    }"""
    assert "stablehlo.custom_call" in opt(text, "tf-legalize-hlo")
    assert_rejected(text, "calls 'mystery'", "tf-legalize-hlo{strict}")


def test_malformed_attributes_are_reported():
    text = convolution("1x3x3x1", "3x3x1x1", "1x1x1x1", "[b, 0, 1, 2]x[0, 1, i, o]->[b, f]", "")
    assert_rejected(text, "do not fit together", "tf-legalize-hlo")


def test_no_op_is_made_for_a_type_that_tensorflow_lacks():
    text = """func.func @f(%x: tensor<complex<f32>>) -> tensor<complex<f32>> {
      %y = stablehlo.atan2 %x, %x : tensor<complex<f32>>
      return %y : tensor<complex<f32>>
    }"""
    assert_rejected(text, "no counterpart", "tf-legalize-hlo{strict}")
