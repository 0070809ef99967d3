"""Decoding the output of CTC models, and edit distances."""

import heapq
import math
from typing import Any

import numpy as np

from tfbridge.dialects.tf.dimensions import axis_in, check_least_rank, check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect, expect_shape
from tfbridge.kernels.common.operands import expect_within
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import items, zeros
from tfbridge.kernels.numpy.sparse.sparse_tensors import Sparse, check_inside, sparse
from tfbridge.kernels.numpy_registry import numpy_kernel

_Labels = tuple[int, ...]


def _sequences(logits: Array, lengths: Array) -> list[Array]:
    check_rank(logits.shape, "logits", 3)
    expect(logits.shape[0] and logits.shape[2], "needs at least one step and one class")
    expect_shape(lengths, logits.shape[1:2], "sequence lengths")
    expect_within(lengths, len(logits) + 1, "sequence length")
    return [logits[:length, number] for number, length in enumerate(items(lengths))]


def _as_sparse(sequences: list[Any]) -> tuple[Array, Array, Array]:
    return rows.as_sparse(rows.flattened(sequences, np.int64), rows.lengths_of(sequences))


def _merged(labels: Array, merge: bool) -> Array:
    return labels[rows.run_starts(labels)] if merge else labels


@numpy_kernel("CTCGreedyDecoder")
def decode_greedily(
    logits: Array, lengths: Array, *, merge_repeated: bool, blank_index: int
) -> tuple[Array, ...]:
    sequences = _sequences(logits, lengths)
    blank = axis_in(blank_index, logits.shape[2], "the blank index")
    best = [_merged(each.argmax(axis=1), merge_repeated) for each in sequences]
    costs = np.reshape([-each.max(axis=1).sum() for each in sequences], (-1, 1))
    return *_as_sparse([labels[labels != blank] for labels in best]), costs


def _beam_search(steps: Array, width: int) -> list[tuple[_Labels, float]]:
    """Labellings and their log probabilities, best first. The last class is the blank."""
    beams: dict[_Labels, tuple[float, float]] = {(): (0, -math.inf)}  # Ending in a blank, or not.
    for step in steps - np.logaddexp.reduce(steps, axis=1, keepdims=True):
        grown: dict[_Labels, tuple[float, float]] = {}
        likeliest = (-step[:-1]).argsort(kind="stable")[: 2 * width + 1].tolist()
        for labels, (blank, other) in beams.items():
            either = np.logaddexp(blank, other)
            for label in likeliest:
                before = blank if labels[-1:] == (label,) else either
                if before > -math.inf and (*labels, label) not in beams:
                    grown[*labels, label] = -math.inf, before + step[label]
            if labels and (parent := beams.get(labels[:-1])):
                is_repeat = labels[-2:-1] == labels[-1:]
                other = np.logaddexp(other, parent[0] if is_repeat else np.logaddexp(*parent))
            grown[labels] = either + step[-1], other + (step[labels[-1]] if labels else 0)
        beams = dict(heapq.nlargest(width, grown.items(), key=lambda beam: np.logaddexp(*beam[1])))
    return [(labels, np.logaddexp(*parts)) for labels, parts in beams.items()]


@numpy_kernel("CTCBeamSearchDecoder")
def decode_by_beams(
    logits: Array, lengths: Array, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> tuple[Any, ...]:
    found = [_beam_search(each, beam_width) for each in _sequences(logits, lengths)]
    expect(all(len(beams) >= top_paths for beams in found), f"has fewer than {top_paths} paths")
    paths = [
        _as_sparse([_merged(np.array(beams[rank][0]), merge_repeated) for beams in found])
        for rank in range(top_paths)
    ]
    scores = [[score for _, score in beams[:top_paths]] for beams in found]
    return *zip(*paths, strict=True), np.reshape(scores, (-1, top_paths))


def _by_place(tensor: Sparse) -> dict[_Labels, Array]:
    check_least_rank(tensor.shape, "sequences", 2)
    check_inside(tensor.indices, tensor.shape)
    starts = rows.run_starts(tensor.indices[:, :-1])
    places = map(tuple, tensor.indices[starts, :-1].tolist())
    return dict(zip(places, np.split(tensor.values, starts[1:]), strict=False))


def _levenshtein(a: Array, b: Array) -> int:
    costs = steps = np.arange(len(b) + 1)
    for number in range(len(a)):
        direct = np.minimum(costs[1:] + 1, costs[:-1] + (b != a[number, None]))
        costs = np.minimum.accumulate(np.append(number + 1, direct) - steps) + steps
    return int(costs[-1])


@numpy_kernel("EditDistance")
def edit_distance(*operands: Array, normalize: bool) -> Array:
    hypothesis, truth = sparse(*operands[:3]), sparse(*operands[3:])
    check_rank(hypothesis.shape, "a hypothesis", len(truth.shape))
    guesses, truths, nothing = _by_place(hypothesis), _by_place(truth), truth.values[:0]
    distances = zeros(np.maximum(hypothesis.shape, truth.shape)[:-1].tolist(), np.float32)
    for place in {*guesses, *truths}:
        wanted = truths.get(place, nothing)
        distances[place] = _levenshtein(guesses.get(place, nothing), wanted)
        distances[place] /= len(wanted) if normalize else 1
    return distances
