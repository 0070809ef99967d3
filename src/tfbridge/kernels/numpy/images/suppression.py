"""Non-maximum suppression. Of equal scores the earlier box goes first, but in the combined op."""

import heapq
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from tfbridge.dialects.tf.dimensions import check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.numpy.images.tie_order import queue_order, sort_order
from tfbridge.kernels.numpy.operands import count, scalar, zeros
from tfbridge.kernels.numpy_registry import numpy_kernel

Overlaps = Callable[[Array, Array], Array]
"""A matrix, from the numbers of some candidates and of some chosen boxes."""

_BLOCK = 128
_NO_DETECTION = np.array([0, 0, 0, 0, -1, -1], np.float32)
"""The corners, score and class of a place that a class leaves free. It outranks lower scores."""


def _intersections_over_unions(boxes: Array) -> Overlaps:
    """Either pair of corners may come first."""
    corners = boxes.T.astype(np.float32, order="C")
    low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
    areas = (high[0] - low[0]) * (high[1] - low[1])

    def overlaps(a: Array, b: Array) -> Array:
        sides = np.minimum(high.take(a, 1)[:, :, None], high.take(b, 1)[:, None])
        sides -= np.maximum(low.take(a, 1)[:, :, None], low.take(b, 1)[:, None])
        shared = np.maximum(sides[0], 0) * np.maximum(sides[1], 0)
        ratios = np.fmax(shared / (areas[a, None] + areas[b] - shared), 0)  # 0 / 0 is no overlap.
        return np.asarray(ratios, boxes.dtype)

    return overlaps


def _ranked(scores: Array, least: float) -> Array:
    order = (scores > least).nonzero()[0]
    return np.asarray(order[(-scores[order]).argsort(kind="stable")])


def _choose(overlaps: Overlaps, order: Iterator[int], most: int, threshold: float) -> Array:
    """Candidates are compared a block at a time, and then picked with masks of bits."""
    chosen: list[int] = []
    size = min(2 * most, _BLOCK)
    while len(chosen) < most and len(block := np.fromiter(islice(order, size), np.intp)):
        size = _BLOCK
        if chosen:
            block = block[~(overlaps(block, np.array(chosen)) > threshold).any(axis=1)]
        clashes = np.packbits(overlaps(block, block) > threshold, axis=1, bitorder="little")
        bits, width, taken = clashes.tobytes(), clashes.shape[1], 0
        for place, box in enumerate(block.tolist()):
            if not taken & int.from_bytes(bits[place * width : (place + 1) * width], "little"):
                taken |= 1 << place
                chosen.append(box)
    return np.array(chosen[:most], np.int32)


def _choose_softly(
    overlaps: Overlaps, scores: Array, most: int, sigma: float, least: float
) -> tuple[Array, Array]:
    """No box is suppressed outright: its score decays towards 0 with each overlap.

    TensorFlow brings a score up to date only when it is the best, so a negative one keeps its rank.
    """
    boxes, ranks, final = np.arange(len(scores)), scores, []
    chosen: list[int] = []
    scale = scores.dtype.type(-0.5) / scores.dtype.type(sigma)
    while (live := ranks > least).any() and len(chosen) < most:
        boxes, scores, ranks = boxes[live], scores[live], ranks[live]
        best = ranks.argmax()
        chosen.append(boxes[best])
        final.append(scores[best])
        shared = overlaps(boxes, boxes[best, None])[:, 0]
        scores = scores * np.exp(scale * shared * shared)
        ranks = np.minimum(ranks, scores)
        ranks[best] = -np.inf
    return np.array(chosen, np.int32), np.array(final, scores.dtype)


def _overlap_threshold(threshold: Array) -> float:
    value: float = scalar(threshold, "an overlap threshold")
    expect(0 <= value <= 1, f"needs an overlap threshold from 0 to 1, not {value}")
    return value


def _padded(values: Array, size: int) -> Array:
    padded = zeros((size, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded


@numpy_kernel("NonMaxSuppressionV5")
def suppress_with_scores(
    boxes: Array,
    scores: Array,
    max_output_size: Array,
    iou_threshold: Array,
    score_threshold: Array | None = None,
    soft_nms_sigma: Array | None = None,
    *,
    pad_to_max_output_size: bool = False,
) -> tuple[Array, Array, int]:
    check_rank(scores.shape, "scores", 1)
    expect_shape(boxes, (len(scores), 4), "boxes")
    most, threshold = count(max_output_size, "an output size"), _overlap_threshold(iou_threshold)
    least = float(np.finfo(scores.dtype).min)
    if score_threshold is not None:
        least = scalar(score_threshold, "a score threshold")
    sigma = 0 if soft_nms_sigma is None else scalar(soft_nms_sigma, "a sigma")
    expect(sigma >= 0, f"needs a sigma of 0 or more, not {sigma}")
    if sigma:
        chosen, final = _choose_softly(
            _intersections_over_unions(boxes), scores, most, sigma, least
        )
    else:
        order = iter(_ranked(scores, least).tolist())
        chosen = _choose(_intersections_over_unions(boxes), order, most, threshold)
        final = scores[chosen]
    if pad_to_max_output_size:
        return _padded(chosen, most), _padded(final, most), len(chosen)
    return chosen, final, len(chosen)


@numpy_kernel("NonMaxSuppressionV4")
def suppress_and_count(*operands: Array, pad_to_max_output_size: bool) -> tuple[Array, int]:
    return suppress_with_scores(*operands, pad_to_max_output_size=pad_to_max_output_size)[::2]


@numpy_kernel("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def suppress(*operands: Array) -> Array:
    return suppress_with_scores(*operands)[0]


@numpy_kernel("NonMaxSuppression")
def suppress_v1(*operands: Array, iou_threshold: float) -> Array:
    return suppress(*operands, np.array(iou_threshold))


@numpy_kernel("NonMaxSuppressionWithOverlaps")
def suppress_by_overlaps(
    overlaps: Array, scores: Array, size: Array, overlap_threshold: Array, score_threshold: Array
) -> Array:
    check_rank(scores.shape, "scores", 1)
    expect_shape(overlaps, scores.shape * 2, "overlaps")
    threshold, least = (scalar(x, "a threshold") for x in (overlap_threshold, score_threshold))
    most, order = count(size, "a size"), _ranked(scores, least)
    if not np.isnan(overlaps).any():
        return _choose(lambda a, b: overlaps[a[:, None], b], iter(order.tolist()), most, threshold)
    # As 0 / 0 gives for empty boxes. It suppresses nothing, but makes the score 0.
    queue = list(zip((-scores[order]).tolist(), order.tolist(), strict=True))
    chosen: list[int] = []
    while queue and len(chosen) < most:
        key, box = heapq.heappop(queue)
        if (overlaps[box, chosen] > threshold).any():
            continue
        if not key or not np.isnan(overlaps[box, chosen]).any():
            chosen.append(box)
        elif least < 0:
            heapq.heappush(queue, (0.0, box))
    return np.array(chosen, np.int32)


def _choose_in_class(
    overlaps: Overlaps, scores: Array, most: int, threshold: float, least: float
) -> Array:
    """The slow order of TensorFlow's queue is needed only if a tie has had a say."""
    order = _ranked(scores, least)
    chosen = _choose(overlaps, iter(order.tolist()), most, threshold)
    seen = scores[order]
    if len(chosen) == most:
        seen = seen[seen >= scores[chosen[-1]]]
    if (seen[1:] != seen[:-1]).all():
        return chosen
    order.sort()
    return _choose(overlaps, queue_order(order.tolist(), -scores[order]), most, threshold)


def _best_detections(detections: Array, most: int) -> Array:
    keys = -detections[:, 4]
    order = keys.argsort(kind="stable")[: most + 1]
    is_tied = (keys[order[1:]] == keys[order[:-1]]) & (detections[order[:-1], 5] >= 0)
    is_tied |= (keys[order[1:]] == 1) & (detections[:, 5] >= 0)[keys == 1].any()
    return detections[sort_order(keys.tolist(), most) if is_tied.any() else order[:most]]


@numpy_kernel("CombinedNonMaxSuppression")
def suppress_by_class(
    boxes: Array,
    scores: Array,
    max_per_class: Array,
    max_total: Array,
    iou_threshold: Array,
    score_threshold: Array,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> tuple[Array, ...]:
    """The classes share their boxes, or each has its own."""
    check_rank(scores.shape, "scores", 3)
    batch, candidates, classes = scores.shape
    is_shared = boxes.shape[2:3] == (1,)
    expect_shape(boxes, (batch, candidates, 1 if is_shared else classes, 4), "boxes")
    per_class, most = count(max_per_class, "a size per class"), count(max_total, "a total size")
    expect(per_class and most, "needs output sizes of 1 or more")
    most = min(most, per_class * classes) if pad_per_class else most
    limits = _overlap_threshold(iou_threshold), scalar(score_threshold, "a score threshold")
    results, counts = zeros((batch, most, 6), np.float32), np.zeros(batch, np.int32)
    per_class = min(per_class, candidates)
    for image in range(batch):
        found, overlaps = np.tile(_NO_DETECTION, (classes, per_class, 1)), None
        for label in (scores[image] > limits[1]).any(axis=0).nonzero()[0]:
            own, ranks = boxes[image, :, 0 if is_shared else label], scores[image, :, label]
            overlaps = overlaps if is_shared and overlaps else _intersections_over_unions(own)
            chosen = _choose_in_class(overlaps, ranks, per_class, *limits)
            rows = found[label, : len(chosen)]
            rows[:, :4], rows[:, 4], rows[:, 5] = own[chosen], ranks[chosen], label
        counts[image] = size = min(most, np.count_nonzero(found[..., 5] >= 0))
        results[image, :size] = _best_detections(found.reshape(-1, 6), int(size))
    corners = results[..., :4].clip(0, 1) if clip_boxes else results[..., :4]
    return corners, results[..., 4], results[..., 5], counts
