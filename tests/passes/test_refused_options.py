"""An option that a pass cannot honour is an error, and is not passed over."""

import pytest
from support.mlir import opt

from tfbridge import Error

CARRIED_MODULE = """
func.func @main() -> tensor<f32> {
  %0 = "tf.XlaCallModule"() {Sout = [#tf_type.shape<>], module = "", version = 9} : () -> tensor<f32>
  return %0 : tensor<f32>
}
"""


@pytest.mark.parametrize(
    ("flag", "option"),
    [
        ("canonicalize", "region-simplify=aggressive"),
        ("tf-shape-inference", "enable-stablehlo-propagation=true"),
        ("tf-device-launch-outlining", "globally-unique-func-names=false"),
        ("xla-legalize-tf", "prefer-tf2xla=true"),
    ],
)
def test_the_error_names_the_option(flag, option):
    with pytest.raises(Error, match=option.partition("=")[0]):
        opt(CARRIED_MODULE, f"{flag}{{{option}}}")
