"""The expected choices are TensorFlow's."""

import numpy as np
import pytest
from support.host import run_host_op

f32, i32 = np.float32, np.int32


def combined(scores, most, least=-np.inf):
    """The numbers of the chosen boxes, which lie apart, and their classes."""
    starts = f32(np.arange(1, len(scores) + 1))
    boxes = np.stack([starts, starts, starts + 1, starts + 1], axis=1)[None, :, None]
    limits = i32(most), i32(most), f32(0.5), f32(least)
    found = run_host_op(
        "CombinedNonMaxSuppression", boxes, f32([scores]), *limits, clip_boxes=False
    )
    return (found[0][0, :, 0] - 1).tolist(), found[2][0].tolist()


def test_ties_fall_as_in_tensorflows_queue_and_sort():
    assert combined(np.ones((4, 1)), 4) == ([0, 2, 1, 3], [0, 0, 0, 0])
    assert combined(np.ones((9, 3)), 8) == ([5, 1, 4, 7, 5, 8, 6, 2], [1, 2, 2, 2, 2, 2, 2, 2])


def test_a_free_place_outranks_a_score_below_minus_one():
    assert combined([[2, -9], [-3, -9]], 2, least=-5) == ([0, -1], [0, -1])


def test_a_negative_score_keeps_its_rank_as_it_decays():
    boxes = f32([[0, 0, 1, 1], [2, 2, 3, 3], [0, 0, 1, 1]])
    limits = i32(3), f32(0.5), f32(-np.inf), f32(0.5)
    chosen, scores, _ = run_host_op("NonMaxSuppressionV5", boxes, f32([1, -1, -2]), *limits)
    assert chosen.tolist() == [0, 1, 2]
    assert scores == pytest.approx([1, -1, -2 / np.e])


def test_the_least_float_masks_a_box():
    scores = f32([np.finfo(f32).min, -1])
    assert run_host_op("NonMaxSuppressionV2", np.zeros((2, 4), f32), scores, i32(2), f32(1)).tolist() == [1]  # fmt: skip
