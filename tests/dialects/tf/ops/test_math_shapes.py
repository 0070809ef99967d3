import numpy as np
import pytest
from support.tf_ops import built

from tfbridge import ir
from tfbridge.dialects import tf
from tfbridge.dialects.tf.inference import infer_types

N = None
IMAGE, FIRST = (N, 9, 10, 4), (2, 4, 9, N)
SAME = {"strides": (1, 2, 3, 1), "padding": "SAME"}
VALID = {"strides": (1, 1, 1, 1), "padding": "VALID"}
PADDED = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 0, 0, 1, 2, 0, 0)}
LENIENT = {"incompatible_shape_error": False}
i = np.int32


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "shapes"),
    [
        ("Mul", [(N, 1, N), (5, N, 3)], {}, [(5, N, 3)]),
        ("Mul", [(1, 0), (N, N)], {}, [(N, 0)]),
        ("Mul", [N, ()], {}, [N]),
        ("AddN", [[(N, 2), N, (3, N)]], {}, [(3, 2)]),
        ("Equal", [(2,), (3,)], LENIENT, [()]),
        ("Equal", [(N,), (3,)], LENIENT, [N]),
        ("Equal", [(N,), ()], LENIENT, [(N,)]),
        ("Select", [(3,), (N, 2), N], {}, [(3, 2)]),
        ("Bitcast", [(N,)], {"type": ir.i16}, [(N, 2)]),
        ("Bitcast", [(3, N)], {"type": ir.f64}, [(3,)]),
        ("Sum", [IMAGE, i([1, -1])], {}, [(N, 10)]),
        ("Max", [IMAGE, i(0)], {"keep_dims": True}, [(1, 9, 10, 4)]),
        ("Max", [(2, 3), (1,)], {"keep_dims": True}, [(N, N)]),
        ("ArgMin", [IMAGE, i(-2)], {}, [(N, 9, 4)]),
        ("UnsortedSegmentMax", [(2, 3, 5), (2, N), i(7)], {}, [(7, 5)]),
        ("SegmentSum", [(2, 3), (2,)], {}, [(N, 3)]),
        ("MatMul", [(3, 2), N], {"transpose_a": True}, [(2, N)]),
        ("BatchMatMulV2", [(2, 1, 3, 4), (5, 6, N)], {"adj_y": True}, [(2, 5, 3, 6)]),
        ("Einsum", [[(5, 1, 2, 3), (6, N, 4)]], {"equation": "...ab,...bc->c..."}, [(4, 5, 6)]),
        ("Einsum", [[N, (3, 4)]], {"equation": "ab,bc->ac"}, [(N, 4)]),
        ("Conv2D", [IMAGE, (N, N, 2, 6)], SAME, [(N, 5, 4, 6)]),
        ("Conv2D", [IMAGE, (3, 2, 4, 6)], VALID | {"dilations": (1, 2, 3, 1)}, [(N, 5, 7, 6)]),
        (
            "Conv2D",
            [FIRST, (3, 2, 4, 6)],
            VALID | PADDED | {"data_format": "NCHW"},
            [(2, 6, 10, N)],
        ),
        ("DepthwiseConv2dNative", [IMAGE, (3, 3, N, 2)], VALID, [(N, 7, 8, 8)]),
        ("Conv2DBackpropInput", [i([7, 8]), (1, 1, 3, 5), (2, 7, 8, 5)], VALID, [(2, 7, 8, 3)]),
        ("Conv2DBackpropFilter", [IMAGE, i([1, 2, 4, 5]), N], VALID, [(1, 2, 4, 5)]),
        ("MaxPool", [IMAGE], SAME | {"ksize": (1, 3, 3, 1)}, [(N, 5, 4, 4)]),
        (
            "MaxPool",
            [IMAGE],
            VALID | {"ksize": (1, 1, 1, 2), "strides": (1, 1, 1, 2)},
            [(N, 9, 10, 2)],
        ),
        ("BiasAdd", [(2, N), (7,)], {}, [(2, 7)]),
        ("BiasAddGrad", [FIRST], {"data_format": "NCHW"}, [(4,)]),
        ("FusedBatchNormV3", [N, N, (4,), (0,), (0,)], {}, [(N, N, N, 4), *[(4,)] * 4, N]),
        ("SparseSoftmaxCrossEntropyWithLogits", [(N, 3), (2,)], {}, [(2,), (2, 3)]),
        ("TopKV2", [(2, N), i(3)], {}, [(2, 3), (2, 3)]),
        ("Svd", [(2, 3, 4)], {}, [(2, 3), (2, 3, 3), (2, 4, 3)]),
        ("Qr", [(5, 4)], {"full_matrices": True}, [(5, 5), (5, 4)]),
        ("MatrixTriangularSolve", [(1, N, N), (2, 4, 3)], {}, [(2, 4, 3)]),
        ("RFFT2D", [(2, N, N), i([6, 8])], {}, [(2, 6, 5)]),
        ("ResizeBilinear", [IMAGE, i([3, 2])], {}, [(N, 3, 2, 4)]),
        ("RandomGamma", [i([3]), (2, N)], {}, [(3, 2, N)]),
        ("QuantizeV2", [(2, 3), N, N], {"T": tf.types.qint8, "axis": 1}, [(2, 3), (3,), (3,)]),
    ],
)
def test_infers(name, operands, attributes, shapes):
    assert [type.shape for type in infer_types(built(name, *operands, **attributes))] == shapes


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "words"),
    [
        ("MatMul", [(2, 3), (4, 5)], {}, "inner dimensions"),
        ("Sum", [(2,), i(1)], {}, "has axis 1"),
        ("Einsum", [[(2, 3)]], {"equation": "aa->a"}, "labelled 'a'"),
        ("Einsum", [[(2,)]], {"equation": "a->b"}, "no input has"),
        ("TopKV2", [(2,), i(3)], {}, "largest 3 of only 2"),
        ("Cholesky", [(2, 3)], {}, "sides of its matrices"),
        ("RFFT", [(4,), i([-1])], {}, "fft_length"),
    ],
)
def test_refuses(name, operands, attributes, words):
    with pytest.raises(tf.Invalid, match=words):
        infer_types(built(name, *operands, **attributes))
