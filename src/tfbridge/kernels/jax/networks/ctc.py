"""The loss of connectionist temporal classification, for sparse labels."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.expectations import expect, expect_rank, expect_shape
from tfbridge.kernels.common.operands import expect_within
from tfbridge.kernels.jax_registry import check, kernel

_NEVER = -1e30  # The logarithm of 0, but with a gradient.


def _shifted(x: jax.Array, by: int, fill: float) -> jax.Array:
    return jnp.pad(x, ((0, 0), (by, 0)), constant_values=fill)[:, : x.shape[1]]


def _kept_labels(
    rows: jax.Array, values: jax.Array, classes: int, blank: int, collapses: bool
) -> jax.Array:
    """Which values count. An example may end in blanks, and a class too high is one."""
    check(jnp.diff(rows) >= 0, "needs its labels in the order of their examples")
    check(values >= 0, "got the label {}", values)
    is_label = (values < classes) & (values != blank)
    follows = jnp.diff(rows, prepend=-1) == 0
    check(~(follows & is_label)[1:] | is_label[:-1], "has a label after a blank")
    return is_label & (~follows | (jnp.diff(values, prepend=-1) != 0)) if collapses else is_label


def _dense_labels(
    rows: jax.Array, values: jax.Array, is_kept: jax.Array, batch: int, width: int
) -> tuple[jax.Array, jax.Array]:
    """A row of labels for each example, and how many there are in it."""
    counts = jnp.zeros(batch, int).at[rows].add(is_kept)
    places = jnp.cumsum(is_kept) - 1 - (jnp.cumsum(counts) - counts)[rows]
    labels = jnp.zeros((batch, width), values.dtype)
    return labels.at[rows, jnp.where(is_kept, places, width)].set(values, mode="drop"), counts


def _losses(
    logits: jax.Array,
    lengths: jax.Array,
    labels: jax.Array,
    counts: jax.Array,
    blank: int,
    merges: bool,
) -> jax.Array:
    """Sums over the paths through the labels, with a blank before and after each."""
    batch, width = labels.shape
    states = jnp.full((batch, 2 * width + 1), blank).at[:, 1::2].set(labels)
    is_blank = states == blank
    may_stay = is_blank | merges
    may_skip = ~is_blank & ~(merges & (states == _shifted(states, 2, blank)))

    def step(before: jax.Array, given: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        time, scores = given
        stay = jnp.where(may_stay, before, _NEVER)
        skip = jnp.where(may_skip, _shifted(before, 2, _NEVER), _NEVER)
        total = jax.nn.logsumexp(jnp.stack([stay, _shifted(before, 1, _NEVER), skip]), 0)
        after = total + jnp.take_along_axis(scores, states, 1, mode="clip")
        return jnp.where((time < lengths)[:, None], after, before), None

    start = jnp.full(states.shape, _NEVER, logits.dtype).at[:, 0].set(0)
    reached, _ = lax.scan(step, start, (jnp.arange(len(logits)), jax.nn.log_softmax(logits)))
    from_end = 2 * counts[:, None] - jnp.arange(states.shape[1])
    return -jax.nn.logsumexp(jnp.where((from_end == 0) | (from_end == 1), reached, _NEVER), 1)


def _register(op_type: str, blank_is_first: bool) -> None:
    @kernel(op_type)
    def ctc_loss(
        logits: jax.Array,
        indices: jax.Array,
        values: jax.Array,
        lengths: jax.Array,
        *,
        preprocess_collapse_repeated: bool,
        ctc_merge_repeated: bool,
        ignore_longer_outputs_than_inputs: bool,
    ) -> tuple[jax.Array, jax.Array]:
        """With no path, the loss is infinite. An example that is left out has a loss of 0."""
        expect_rank(logits, 3, "logits")
        expect_rank(values, 1, "labels")
        steps, batch, classes = logits.shape
        expect(0 not in logits.shape, "needs at least one step, one example and one class")
        expect_shape(indices, (len(values), 2), "label indices")
        expect_shape(lengths, (batch,), "sequence lengths")
        rows, blank = indices[:, 0], 0 if blank_is_first else classes - 1
        expect_within(lengths, steps + 1, "sequence length")
        expect_within(rows, batch, "example")
        is_label = _kept_labels(rows, values, classes, blank, preprocess_collapse_repeated)
        labels, counts = _dense_labels(rows, values, is_label, batch, min(len(values), steps))
        given = jnp.zeros(batch, int).at[rows].add(1)
        is_used = (lengths > 0) & (given <= lengths)
        if not ignore_longer_outputs_than_inputs:
            check(given <= lengths, "has {} labels for fewer steps than that", given)
        losses, pull = jax.vjp(
            lambda x: _losses(x, lengths, labels, counts, blank, ctc_merge_repeated), logits
        )
        has_path = losses < -_NEVER / 2
        gradient = jnp.where(
            has_path[:, None], pull(jnp.ones_like(losses))[0], jax.nn.softmax(logits)
        )
        is_live = is_used & (jnp.arange(steps)[:, None] < lengths)
        losses = jnp.where(is_used, jnp.where(has_path, losses, jnp.inf), 0)
        return losses, jnp.where(is_live[..., None], gradient, 0)


_register("CTCLoss", blank_is_first=False)
_register("CTCLossV2", blank_is_first=True)
