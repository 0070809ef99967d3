import pytest
from support.mlir import transformed

LOOP = """
func.func @main(%n: tensor<i32>) -> tensor<i32> {{
  %zero = "tf.Const"() {{value = dense<0> : tensor<i32>}} : () -> tensor<i32>
  %step = "tf.Const"() {{value = dense<{step}> : tensor<i32>}} : () -> tensor<i32>
  %end = "tf.Const"() {{value = dense<{end}> : tensor<i32>}} : () -> tensor<i32>
  %last = "tf.Const"() {{value = dense<{last}> : tensor<i32>}} : () -> tensor<i32>
  %clamped = "tf.Minimum"(%n, %end) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %r = "tf.WhileRegion"(%zero) ({{
  ^bb0(%i: tensor<i32>):
    %goes = "tf.Less"(%i, {limit}) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%goes) : (tensor<i1>) -> ()
  }}, {{
  ^bb0(%i: tensor<i32>):
    %fits = "tf.LessEqual"(%i, %last) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Assert"(%fits, %i) {{tfbridge.assumption = true}} : (tensor<i1>, tensor<i32>) -> ()
    %next = "tf.AddV2"(%i, %step) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next) : (tensor<i32>) -> ()
  }}) {{is_stateless = false}} : (tensor<i32>) -> tensor<i32>
  return %r : tensor<i32>
}}
"""


@pytest.mark.parametrize(
    ("limit", "end", "step", "last", "is_proved"),
    [
        ("%end", 10**9, 1, 10**9 - 1, True),
        ("%clamped", 10**9, 1, 10**9 - 1, True),
        ("%end", 6, 2, 4, True),
        ("%end", 0, 2, -2, True),
        ("%end", 5, 2, 3, False),
        ("%n", 5, 1, 4, False),
    ],
)
def test_only_what_always_holds_is_removed(limit, end, step, last, is_proved):
    module = transformed(
        LOOP.format(limit=limit, end=end, step=step, last=last), "tfbridge-prove-assumptions"
    )
    assert any(module.walk("tf.Assert")) != is_proved
