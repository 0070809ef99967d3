import numpy as np
import pytest
from support.listings import listing
from support.mlir import parse
from support.tf_ops import built

from tfbridge import ir
from tfbridge.dialects import tf
from tfbridge.dialects.tf.inference import infer_types

N = None
i = np.int32
BLOCK = {"block_size": 2}
F = {"reducer": ir.SymbolRef("f"), "dimensions_to_reduce": (0, 2)}
CONV = {  # NWC, WIO, and a result in NCW.
    "dimension_numbers": "\x18\x01\x20\x02\x32\x01\x00\x40\x02\x50\x01\x5a\x01\x01\x62\x01\x02",
    "precision_config": "",
    "preferred_element_type": ir.f32,
}
DOT = {
    "dimension_numbers": "\x0a\x01\x02\x12\x01\x01\x1a\x01\x00\x22\x01\x00",
    "precision_config": "",
}
GATHER = {
    "dimension_numbers": "\x0a\x01\x00\x12\x01\x00\x1a\x01\x00\x20\x01",
    "indices_are_sorted": False,
}


# fmt: off
@pytest.mark.parametrize(
    ("name", "operands", "attributes", "shapes"),
    [
        ("EnsureShape", [(N, 2)], {"shape": tf.ShapeAttr((3, N))}, [(3, 2)]),
        ("ShapeN", [[(N, 2), N]], {}, [(2,), (N,)]),
        ("Reshape", [(4, 6), i([-1, 8])], {}, [(3, 8)]),
        ("Reshape", [(N, 6), i([-1, 8])], {}, [(N, 8)]),
        ("Reshape", [(0, 6), i([-1, 0, 2])], {}, [(3, 0, 2)]),
        ("ExpandDims", [(N, 2), ()], {}, [(N, N, N)]),
        ("Squeeze", [(N, 1)], {}, [N]),
        ("Squeeze", [(N, 1)], {"squeeze_dims": (0,)}, [(1,)]),
        ("ConcatV2", [[(N, 2), (3, 5)], i(-1)], {}, [(3, 7)]),
        ("ConcatV2", [[N, (3, 5)], i(0)], {}, [(N, 5)]),
        ("Pack", [[(N, 2), N, (3, N)]], {"axis": -1}, [(3, 2, 3)]),
        ("Unpack", [(N, N, 4)], {"axis": 1, "num": 2}, [(N, 4)] * 2),
        ("SplitV", [(N, 4), i([2, -1]), i(0)], {"num_split": 2}, [(2, 4), (N, 4)]),
        ("Slice", [(N, 9), i([1, 2]), i([-1, -1])], {}, [(N, 7)]),
        ("Slice", [N, (2,), i([3, -1])], {}, [(3, N)]),
        ("StridedSlice", [(5, 6), (1,), (1,), i([1])], {"shrink_axis_mask": 1}, [(6,)]),
        ("Transpose", [N, i([1, 0])], {}, [(N, N)]),
        ("Tile", [(N, 2, N), i([2, 3, 0])], {}, [(N, 6, 0)]),
        ("Pad", [(N, 2), i([[1, 1], [0, 3]])], {}, [(N, 5)]),
        ("MirrorPadGrad", [(7,), i([[1, 2]])], {"mode": "REFLECT"}, [(4,)]),
        ("GatherV2", [(N, 3, 4, 5), (2, 9), i(2)], {"batch_dims": -1}, [(2, 3, 9, 5)]),
        ("GatherNd", [(3, 4, 5), (N, 2)], {}, [(N, 5)]),
        ("DynamicStitch", [[(2,)], [(2, 7)]], {}, [(N, 7)]),
        ("UniqueV2", [(3, 4), i([1])], {}, [(3, N), (4,)]),
        ("SpaceToBatchND", [(2, 5, N, 3), i([3]), i([[0, 1]])], {}, [(6, 2, N, 3)]),
        ("BatchToSpace", [(8, 2, N, 3), i([[1, 0], [0, 0]])], BLOCK, [(2, 3, N, 3)]),
        ("SpaceToDepth", [(N, 3, 4, 6)], BLOCK | {"data_format": "NCHW"}, [(N, 12, 2, 3)]),
        ("DepthToSpace", [(1, N, 3, 8)], BLOCK, [(1, N, 6, 2)]),
        ("MatrixDiagV3", [(N, 2, 3), i([1, 2]), i(-1), i(-1), ()], {}, [(N, 4, 4)]),
        ("MatrixDiagPartV3", [(3, 5), i([-2, -1]), ()], {}, [(2, 2)]),
        ("SparseReshape", [(7, 2), (2,), (3,)], {}, [(7, 3), (3,)]),
        ("SparseTensorDenseMatMul", [N, N, i([4, 5]), (4, 6)], {"adjoint_a": True}, [(5, 6)]),
        ("StringJoin", [[(), (N, 2), (3, N)]], {}, [(3, 2)]),
        ("ReduceJoin", [(2, 3), i(-1)], {"keep_dims": True}, [(2, 1)]),
        ("XlaConvV2", [(N, 9, 4), (3, 2, 6), i([2]), i([[1, 0]]), i([1]), i([2]), i(2)], CONV, [(N, 6, 3)]),
        ("XlaDot", [(N, 3, 4), (2, 4, 5)], DOT, [(2, 3, 5)]),
        ("XlaGather", [(8, 9), (N, 1), i([1, 4])], GATHER, [(4, N)]),
        ("XlaPad", [(3, N), (), i([1, 0]), i([-1, 0]), i([2, 0])], {}, [(7, N)]),
        ("XlaReduce", [(2, 3, 4), ()], F, [(3,)]),
        ("XlaBroadcastHelper", [(4,), (2, 4, 3), i([1])], {}, [(1, 4, 1), (2, 4, 3)]),
        ("TPUPartitionedInputV2", [[(2, 3), (N, 3)]], {"partition_dims": (1, 2)}, [(2, 6)]),
        ("TPUPartitionedOutput", [(4, 3)], {"num_splits": 2}, [(2, 3)] * 2),
        ("AllToAll", [(4, 3), N], {"split_count": 2, "split_dimension": 0, "concat_dimension": 1}, [(2, 6)]),
    ],
)
def test_shapes(name, operands, attributes, shapes):
    assert [type.shape for type in infer_types(built(name, *operands, **attributes))] == shapes
# fmt: on


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "words"),
    [
        ("ConcatV2", [[(2, 3), (4, 3)], i(1)], {}, "each operand of shape"),
        ("BroadcastTo", [(3,), i([2, 4])], {}, "cannot broadcast"),
        ("GatherV2", [(2, 3), (4, 1), i(1)], {"batch_dims": 1}, "batch of indices"),
        ("DepthToSpace", [(1, 1, 1, 6)], BLOCK, "cannot divide the depth"),
        ("XlaDot", [(2,), (2,)], DOT | {"dimension_numbers": "\x0a\x05"}, "cannot be read"),
    ],
)
def test_misfits(name, operands, attributes, words):
    with pytest.raises(tf.Invalid, match=words):
        infer_types(built(name, *operands, **attributes))


# fmt: off
@pytest.mark.parametrize(
    ("arguments", "body", "expected"),
    [
        ("v:resource<tensor<2xf32>>", "y = Identity(v) -> *xresource", "!tf_type.resource<tensor<2xf32>>"),
        ("v:resource<tensor<2x?xf32>>", "y = ReadVariableOp(v) -> *xf32", "2x?xf32"),
        ("v:resource<tensor<9x4xf32>> k:?xi32", "y = ResourceGather(v, k) -> *xf32", "?x4xf32"),
        ("n:i32", "s = [-1, 3] : 2xi32; l = TensorListReserve(s, n) -> variant<tensor<*xf32>>", "!tf_type.variant<tensor<?x3xf32>>"),
        ("l:variant<tensor<?x3xf32>>", "s = [2, -1] : 2xi32; y = TensorListStack(l, s) {num_elements = 5} -> *xf32", "5x2x3xf32"),
        ("h:2xresource k:4xi32 f:f32", "y = TensorArrayGatherV3(h, k, f) {element_shape = #tf_type.shape<6>} -> *xf32", "4x6xf32"),
        ("t:resource k:3xi64 d:f32", "y = LookupTableFindV2(t, k, d) -> *xf32", "*xf32"),
    ],
)
def test_handles(arguments, body, expected):
    function = parse(listing(arguments, body)).body.first
    assert str(infer_types(function.body.terminator.previous)[0]) == f"tensor<{expected}>"
# fmt: on
