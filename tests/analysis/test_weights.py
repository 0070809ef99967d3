from support.mlir import transformed

from tfbridge.analysis.weights import FixedValues


def test_work_on_weights_is_fixed_unless_it_must_stay_in_the_program():
    text = """func.func @f(%w: tensor<2xf32> {tfbridge.weight = "w"}) -> tensor<2xf32> {
      %a = "tf.Erf"(%w) : (tensor<2xf32>) -> tensor<2xf32>
      %b = "tf.XlaSharding"(%a) : (tensor<2xf32>) -> tensor<2xf32>
      return %b : tensor<2xf32>
    }"""
    function = transformed(text, "cse").body.first
    fixed = FixedValues(function)
    assert [op.result in fixed for op in function.body.without_terminator] == [True, False]
