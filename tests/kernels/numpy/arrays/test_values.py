import numpy as np
import pytest
from support.tf_ops import built, evaluated

from tfbridge.dialects import tf
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy

i = np.int32
M = i([[1, 2, 3], [4, 5, 6]])
WORDS = np.array([b"a", b"b\0", b""], object)


# fmt: off
@pytest.mark.parametrize(
    ("name", "operands", "attributes", "expected"),
    [
        ("Reshape", [M, i([-1, 2])], {}, [[[1, 2], [3, 4], [5, 6]]]),
        ("ExpandDims", [i([1, 2]), i(-1)], {}, [[[1], [2]]]),
        ("Squeeze", [i([[[7]]])], {"squeeze_dims": (0, -1)}, [[7]]),
        ("ConcatV2", [[WORDS[:1], WORDS[1:]], i(-1)], {}, [WORDS.tolist()]),
        ("ConcatOffset", [i(1), [i([2, 4]), i([2, 9]), i([2, 1])]], {}, [[0, 0], [0, 4], [0, 13]]),
        ("Pack", [[i([1, 2]), i([3, 4])]], {"axis": 1}, [[[1, 3], [2, 4]]]),
        ("Unpack", [WORDS], {"num": 3}, WORDS.tolist()),
        ("Split", [i(0), M], {"num_split": 2}, [[[1, 2, 3]], [[4, 5, 6]]]),
        ("SplitV", [M[0], i([-1, 0, 1]), i(0)], {"num_split": 3}, [[1, 2], [], [3]]),
        ("Slice", [M, i([1, 1]), i([1, -1])], {}, [[[5, 6]]]),
        ("StridedSlice", [M, i([-1, 9]), i([0, 0]), i([1, -1])], {"shrink_axis_mask": 1}, [[6, 5]]),
        ("StridedSlice", [WORDS, i([1]), i([2]), i([1])], {"shrink_axis_mask": 1}, [b"b\0"]),
        ("Transpose", [M, i([-1, 0])], {}, [[[1, 4], [2, 5], [3, 6]]]),
        ("ReverseV2", [M, i([1])], {}, [[[3, 2, 1], [6, 5, 4]]]),
        ("InvertPermutation", [i([2, 0, 1])], {}, [[1, 2, 0]]),
        ("Tile", [i([[1, 2]]), i([2, 2])], {}, [[[1, 2, 1, 2], [1, 2, 1, 2]]]),
        ("BroadcastArgs", [i([1, 0]), i([3, 2, 1])], {}, [[3, 2, 0]]),
        ("BroadcastGradientArgs", [i([5, 1, 1]), i([1, 7])], {}, [[1, 2], [0, 1]]),
        ("BroadcastGradientArgs", [i([1, 7]), i([1, 7])], {}, [[], []]),
        ("Pad", [WORDS[:1], i([[1, 1]])], {}, [[b"", b"a", b""]]),
        ("PadV2", [i([1]), i([[0, 2]]), i(9)], {}, [[1, 9, 9]]),
        ("MirrorPad", [M[0], i([[2, 0]])], {"mode": "REFLECT"}, [[3, 2, 1, 2, 3]]),
        ("MirrorPad", [M[0], i([[2, 0]])], {"mode": "SYMMETRIC"}, [[2, 1, 1, 2, 3]]),
        ("ZerosLike", [WORDS], {}, [[b"", b"", b""]]),
        ("Range", [i(9), i(2), i(-3)], {}, [[9, 6, 3]]),
        ("Range", list(np.float32([1, 2, 0.375])), {}, [[1, 1.375, 1.75]]),
        ("OneHot", [i([1, -1, 0]), i(2), i(7), i(0)], {"axis": 0}, [[[0, 0, 7], [7, 0, 0]]]),
        ("GatherV2", [M, i([2, 0]), i(-1)], {}, [[[3, 1], [6, 4]]]),
        ("GatherV2", [M, i([2, 0]), i(1)], {"batch_dims": 1}, [[3, 4]]),
        ("GatherNd", [M, i([[1, 0], [0, 2]])], {}, [[4, 3]]),
        ("ScatterNd", [i([[2], [2]]), i([4, 5]), i([3])], {}, [[0, 0, 9]]),
        ("TensorScatterUpdate", [M[0], i([[0], [0]]), i([8, 9])], {}, [[9, 2, 3]]),
        ("DynamicStitch", [[i([1, 0]), i(1)], [i([4, 5]), i(6)]], {}, [[5, 6]]),
        ("DynamicPartition", [M[0], i([1, 0, 1])], {"num_partitions": 2}, [[2], [1, 3]]),
        ("ListDiff", [WORDS, WORDS[:1]], {}, [[b"b\0", b""], [1, 2]]),
        ("Where", [M > 4], {}, [[[1, 1], [1, 2]]]),
    ],
)
def test_values(name, operands, attributes, expected):
    op = built(name, *operands, **attributes)
    results = evaluate_with_numpy(op, [tf.constant_array(each) for each in op.operands])
    assert [each.tolist() for each in results] == expected
    assert all(map(tf.compatible, op.result_types, map(tf.types.type_of, results)))
# fmt: on


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        ("Reshape", [M, i([-2, 3])], {}),
        ("Reshape", [M, i([-1, 0])], {}),
        ("Squeeze", [M], {"squeeze_dims": (0,)}),
        ("Slice", [M, i([1, 0]), i([2, 1])], {}),
        ("Transpose", [M, i([1, -1])], {}),
        ("InvertPermutation", [i([0, -1])], {}),
        ("Tile", [M, i([2])], {}),
        ("Tile", [M, i([100_000, 100_000])], {}),
        ("MirrorPad", [M[0], i([[3, 0]])], {"mode": "REFLECT"}),
        ("Range", [i(0), i(4), i(-1)], {}),
        ("GatherV2", [M, i(-1), i(0)], {}),
        ("GatherV2", [M, i(2), i(0)], {}),
        ("GatherNd", [M, i([0, -1])], {}),
        ("ScatterNd", [i([[3]]), i([1]), i([3])], {}),
        ("DynamicStitch", [[i([0, -2])], [i([4, 5])]], {}),
        ("CheckNumerics", [np.float32([1, np.inf])], {"message": "here"}),
        ("EnsureShape", [M], {"shape": tf.ShapeAttr((None, 2))}),
    ],
)
def test_what_would_fail_is_left_for_run_time(name, operands, attributes):
    assert evaluated(name, *operands, **attributes) is None


def test_repeated_elements_take_no_memory():
    filled = evaluated("Fill", i([10_000, 10_000]), np.float32(2))
    assert filled.shape == (10_000, 10_000)
    for array in (filled, evaluated("Reshape", filled, i([-1])), evaluated("OnesLike", filled)):
        assert not any(array.strides)
