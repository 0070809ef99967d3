import pytest
from support.mlir import transformed


@pytest.mark.parametrize(("axis", "simplified"), [(0, True), (1, False)])
def test_the_table_is_read_directly(axis, simplified):
    text = f"""!f = tensor<?x?xf32>
    !i = tensor<?xi32>
    func.func @f(%table: !f, %ids: !i, %segments: !i) -> !f {{
      %axis = "tf.Const"() {{value = dense<{axis}> : tensor<i32>}} : () -> tensor<i32>
      %u:2 = "tf.Unique"(%ids) : (!i) -> (!i, !i)
      %rows = "tf.GatherV2"(%table, %u#0, %axis) : (!f, !i, tensor<i32>) -> !f
      %mean = "tf.SparseSegmentMean"(%rows, %u#1, %segments) : (!f, !i, !i) -> !f
      return %mean : !f
    }}"""
    module = transformed(text, "tfbridge-simplify-embedding-lookup")
    (mean,) = module.walk("tf.SparseSegmentMean")
    assert (list(mean.operands) == mean.block.arguments) == simplified
