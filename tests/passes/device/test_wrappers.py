import pytest
from support.mlir import assert_rejected


@pytest.mark.parametrize(
    ("wrapper", "flag"),
    [
        ("launch", "tf-launch-to-device-attribute"),
        ("cluster", "tf-xla-inline-device-ops"),
        ("cluster", "tf-extract-head-tail-outside-compilation"),
    ],
)
def test_a_body_that_returns_too_little(wrapper, flag):
    text = f"""func.func @f() {{
      %r = "tf_device.{wrapper}"() ({{ tf_device.return }}) {{device = "a"}} : () -> tensor<f32>
      return
    }}"""
    assert_rejected(text, "has 1 result, but returns 0", flag)


def test_a_cluster_whose_function_is_missing():
    text = """func.func @f() {
      "tf_device.cluster_func"() {func = @g} : () -> ()
      return
    }"""
    assert_rejected(text, "no function has that name", "tfbridge-dissolve-device-ops")
