import numpy as np
import pytest
from numpy import float16 as h
from numpy import float32 as f
from numpy import inf, int8, nan
from numpy import int32 as i
from support.tf_ops import evaluated

from tfbridge import ir
from tfbridge.dialects.tf.types import element_of

SIGNS = i([7, -7, 7, -7]), i([2, 2, -2, -2])
ROWS = i([[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "expected"),
    [
        ("Div", SIGNS, {}, i([3, -3, -3, 3])),
        ("TruncateDiv", [f(-7), f(2)], {}, f(-3)),
        ("FloorDiv", SIGNS, {}, i([3, -4, -4, 3])),
        ("FloorDiv", [f(1), f(0.1)], {}, f(10)),
        ("FloorMod", SIGNS, {}, i([1, 1, -1, -1])),
        ("Mod", SIGNS, {}, i([1, -1, 1, -1])),
        ("AddV2", [int8(127), int8(1)], {}, int8(-128)),
        ("Add", [np.array(b"a", object), np.array([b"b"], object)], {}, np.array([b"ab"], object)),
        ("Maximum", [f([nan, 1]), f([1, nan])], {}, f([nan, nan])),
        ("Round", [f([0.5, 1.5, -2.5])], {}, f([0, 2, -2])),
        ("Exp", [f(2)], {}, f(7.3890562)),
        ("Rsqrt", [h([4, 0])], {}, h([0.5, inf])),
        ("LeftShift", [int8([1, 1]), int8([-1, 99])], {}, int8([1, -128])),
        ("Complex", [f(1), f([inf])], {}, np.complex64([complex(1, inf)])),
        ("SquaredDifference", [np.complex64(2j), np.complex64(0)], {}, np.complex64(4)),
        ("LeakyRelu", [f([-2, 2])], {"alpha": 3.0}, f([-6, 2])),
        ("AddN", [[i(1), i(2), i(4)]], {}, i(7)),
        ("ClipByValue", [i([0, 9]), i(5), i(3)], {}, i([5, 5])),
        ("Select", [np.array([True, False]), ROWS, -ROWS], {}, i([[1, 2], [-3, -4]])),
        ("SelectV2", [np.array([True, False]), ROWS, i(0)], {}, i([[1, 0], [3, 0]])),
        ("Cast", [f([-1.9, 1.9])], {"DstT": ir.i32}, i([-1, 1])),
        ("Cast", [f([-inf, 2**31, nan, 7])], {"DstT": ir.i32}, i([-(2**31), 2**31 - 1, 0, 7])),
        ("Cast", [f(-3)], {"DstT": element_of(np.uint8)}, np.uint8(0)),
        ("Cast", [i(300)], {"DstT": ir.i8}, int8(44)),
        ("Cast", [f([nan, 0])], {"DstT": ir.i1}, np.array([True, False])),
        ("Mean", [int8([-127, -126]), i(0)], {}, int8(-126)),
        ("Sum", [h([2048, 1, 1]), i(0)], {}, h(2050)),
        ("Prod", [ROWS, i([-1])], {"keep_dims": True}, i([[2], [12]])),
        ("Max", [f([]), i(0)], {}, f(-inf)),
        ("Min", [int8([]), i(0)], {}, int8(127)),
        ("Cumsum", [ROWS, i(1)], {"exclusive": True, "reverse": True}, i([[2, 0], [4, 0]])),
    ],
)
def test_gives_the_cpu_result(name, operands, attributes, expected):
    actual = evaluated(name, *operands, **attributes)
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        ("FloorDiv", [i(1), i([1, 0])], {}),
        ("Mod", [i(1), i(0)], {}),
        ("Pow", [i(2), i(-1)], {}),
        ("Less", [i(1), np.array(b"a", object)], {}),
        ("Equal", [i([1, 2]), i([1, 2, 3])], {}),
        ("Cast", [f(1.1)], {"DstT": ir.bf16, "Truncate": True}),
        ("Sum", [ROWS, i([0, -2])], {}),
    ],
)
def test_leaves_faults_and_special_cases_for_run_time(name, operands, attributes):
    assert evaluated(name, *operands, **attributes) is None


def test_a_splat_stays_one_element():
    result = evaluated("Mul", np.broadcast_to(f(2), (1 << 20, 1 << 20)), f(3))
    assert (result.shape, result.strides, result[5, 7]) == ((1 << 20, 1 << 20), (0, 0), 6)
