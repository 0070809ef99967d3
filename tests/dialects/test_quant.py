import pytest
from support.mlir import assert_rejected, assert_unchanged, parse


def holding(element):
    return f"func.func private @f(tensor<2x!quant.{element}>)"


@pytest.mark.parametrize(
    ("given", "printed"),
    [
        ("uniform<i8<-128:127>:f32, 0.5:0>", "uniform<i8:f32, 5.000000e-01>"),
        ("uniform<ui8<1:255>:f16, 34.0:16>", "uniform<u8<1:255>:f16, 3.400000e+01:16>"),
        ("uniform<i4:f32:0, {2.0:-3, 1.0}>", "uniform<i4:f32:0, {2.000000e+00:-3,1.000000e+00}>"),
        ("uniform<i8:f32:{0:2}, {{1.0}}>", "uniform<i8:f32:{0:2}, {{1.000000e+00}}>"),
        ("any<i8<-8:7> : f32>", "any<i8<-8:7>:f32>"),
        ("calibrated<f32<-1.0:2.0>>", "calibrated<f32<-1.000000e+00:2.000000e+00>>"),
    ],
)
def test_spellings_of_a_type_are_one_type(given, printed):
    first, second = (parse(holding(each)).body.first for each in (given, printed))
    assert first.attributes["function_type"] is second.attributes["function_type"]
    assert holding(printed) in str(first)


@pytest.mark.parametrize(
    ("element", "words"),
    [
        ("uniform<i64:f32, 1.0>", "1 to 32 bits"),
        ("uniform<u8<0:256>:f32, 1.0>", "not a range within"),
        ("uniform<i8:i32, 1.0>", "stand for floats"),
        ("uniform<i8:f32, -1.0>", "must be positive"),
        ("uniform<i8:f32:0, 1.0>", "go together"),
        ("calibrated<f32<2.0:1.0>>", "and rise"),
    ],
)
def test_a_faulty_type_is_refused(element, words):
    assert_rejected(holding(element), words)


def test_casts():
    quantized = "tensor<2x!quant.uniform<u8:f32, 1.000000e+00>>"
    text = f"""func.func @f(%x: tensor<2xf32>) {{
      %q = quant.qcast %x : tensor<2xf32> to {quantized}
      %s = quant.scast %q : {quantized} to tensor<2xi8>
      %d = quant.dcast %q : {quantized} to tensor<2xf32>
      return
    }}"""
    assert_unchanged(text, "symbol-dce")
    assert_rejected(text.replace("2xi8", "2xi16"), "its storage type")
    assert_rejected(text.replace("to tensor<2xf32>", "to tensor<2xf16>"), "its float type")
