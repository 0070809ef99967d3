from functools import partial

import numpy as np
import pytest
from support.tf_ops import built

from tfbridge import ir
from tfbridge.dialects.tf.ops.constants import fold_constants


def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)


@pytest.mark.parametrize(
    ("first", "second", "folds"),
    [
        ((32, 1), (64,), True),
        ((33, 1), (64,), False),
        ((2, 1), (10_000,), True),
        ((3, 1), (10_000,), False),
        ((1 << 25,), (), False),
    ],
)
def test_results_are_small_or_grow_little(first, second, folds):
    assert (ir.fold(built("Sub", ones(*first), ones(*second))) is not None) == folds


@pytest.mark.parametrize(("side", "folds"), [(100, True), (100_000, False)])
def test_a_result_of_unknown_shape_folds_unless_it_is_huge(side, folds):
    op = built("Sub", ones(side, 1), ones(side))
    op.result.type = op.result.type.with_shape(None)
    assert (ir.fold(op) is not None) == folds


def test_an_empty_result_needs_no_constant_operands():
    assert ir.fold(built("Exp", (0, 3))) == [ir.DenseElements(np.zeros((0, 3), np.float32))]


def test_a_result_that_contradicts_its_type_is_left():
    op = built("Sum", ones(2, 3), np.int32(0))
    op.result.type = op.result.type.with_shape((2,))
    assert ir.fold(op) is None


def test_the_fallback_is_asked_only_about_ops_that_may_fold():
    shape, seed = np.int32([2]), np.int32([1, 2])
    fold = partial(fold_constants, evaluate=lambda op, operands: [ones(2)])
    assert fold(built("Erf", ones(2))) == [ir.DenseElements(ones(2))]
    assert fold(built("RandomUniform", shape, dtype=ir.f32)) is None
    assert fold(built("StatelessRandomNormal", shape, seed)) is None
