import pytest
from support.mlir import transformed


@pytest.mark.parametrize(
    ("axis", "ids", "simplified"), [(0, "i32", True), (1, "i32", False), (0, "i16", False)]
)
def test_the_table_is_read_directly(axis, ids, simplified):
    text = f"""!f = tensor<?x?xf32>
    !i = tensor<?xi32>
    !ids = tensor<?x{ids}>
    func.func @f(%table: !f, %ids: !ids, %segments: !i) -> !f {{
      %axis = "tf.Const"() {{value = dense<{axis}> : tensor<i32>}} : () -> tensor<i32>
      %u:2 = "tf.Unique"(%ids) : (!ids) -> (!ids, !i)
      %rows = "tf.GatherV2"(%table, %u#0, %axis) : (!f, !ids, tensor<i32>) -> !f
      %mean = "tf.SparseSegmentMean"(%rows, %u#1, %segments) : (!f, !i, !i) -> !f
      return %mean : !f
    }}"""
    module = transformed(text, "tfbridge-simplify-embedding-lookup")
    (mean,) = module.walk("tf.SparseSegmentMean")
    assert (list(mean.operands) == mean.block.arguments) == simplified
