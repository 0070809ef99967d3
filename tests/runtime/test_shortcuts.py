"""A shortcut gives what the op's evaluator gives, or steps aside."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support.ops import op_for

from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.dialects.tf.slicing import MASKS
from tfbridge.kernels.runners import NUMPY_FAULTS
from tfbridge.kernels.shortcuts import shortcut_for

SMALL = st.integers(-3, 3)
X = arrays.arrays(np.int32, arrays.array_shapes(min_dims=0, min_side=0, max_side=3), elements=SMALL)
SCALAR = SMALL.map(np.int32)
VECTOR, PAIR = (st.lists(SMALL, min_size=n, max_size=2).map(np.int32) for n in (0, 2))

CASES = {
    "StridedSlice": ([X, PAIR, PAIR, PAIR], dict.fromkeys(MASKS, st.integers(0, 2))),
    "Slice": ([X, VECTOR, VECTOR], {}),
    "Tile": ([X, VECTOR], {}),
    "Reshape": ([X, VECTOR], {}),
    "ExpandDims": ([X, SCALAR], {}),
    "GatherV2": ([X, X, SCALAR], {}),
    "Range": ([SCALAR] * 3, {}),
    "Max": ([X, VECTOR], {"keep_dims": st.booleans()}),
    "Prod": ([X, SCALAR], {}),
    "Cumsum": ([X, SCALAR], {}),
    "Pack": ([st.lists(X, min_size=1, max_size=2)], {}),
    "ConcatV2": ([st.lists(X, min_size=2, max_size=2), SCALAR], {}),
    "Sub": ([X, X], {}),
    "Cast": ([X], {"DstT": st.sampled_from([bool, np.uint8, np.float32])}),
}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=100)
@given(st.data())
def test_same_as_the_evaluator(name, data):
    operands, attributes = CASES[name]
    drawn = {key: data.draw(each) for key, each in attributes.items()}
    op, values = op_for(name, [data.draw(each) for each in operands], drawn)
    if (shortcut := shortcut_for(op, values)) is None:
        return
    try:
        result = np.asarray(shortcut(*values), op.result.type.dtype)
    except NUMPY_FAULTS:
        return
    (expected,) = evaluate_with_numpy(op, values)
    np.testing.assert_array_equal(result, expected, strict=True)
