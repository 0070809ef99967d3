import pytest
from support.mlir import assert_rejected


@pytest.mark.parametrize("spelling", ["#tf.shape<2>", "tensor<!tf.string>"])
def test_the_old_prefix_gets_a_hint(spelling):
    assert_rejected(f'"tf.Op"() {{a = {spelling}}} : () -> ()', "is tf_type, not tf")
