"""The part of a variable that an update works on: all of it, or one row after another."""

from collections.abc import Callable
from dataclasses import dataclass

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.variables import assign, read, shaped_like
from tfbridge.ir import Builder, Value
from tfbridge.passes.state.variables.terms import Term


@dataclass
class Slot:
    """A variable, or one row of it, that an update reads and writes."""

    handle: Value
    like: Term
    """What the slot is updated with."""
    checks_shape: bool
    row: Value | None = None

    def read(self) -> Term:
        b = self.like.b
        value = self._whole()
        if self.row is not None:
            value = tf.build(b, "GatherV2", value, self.row, tf.constant(b, 0))
        if self.checks_shape:
            value = shaped_like(b, value, self.like.value)
        return Term(b, value)

    def assign(self, new: Term) -> None:
        b, value = new.b, new.value
        if self.row is not None:
            rows = tf.reshape(b, self.row, [1, 1])
            value = tf.build(b, "ExpandDims", value, tf.constant(b, 0))
            value = tf.build(b, "TensorScatterUpdate", self._whole(), rows, value)
        assign(b, self.handle, value).attributes["validate_shape"] = False

    def add(self, step: Term) -> None:
        self.assign(self.read() + step)

    def subtract(self, step: Term) -> None:
        self.assign(self.read() - step)

    def _whole(self) -> Value:
        return read(self.like.b, self.handle, self.like.value.type.element)


def for_each_row(
    b: Builder, indices: Value, rows: Value, update: Callable[[Value, Term], None]
) -> None:
    """Builds a loop of `update(indices[i], rows[i])`, so that a repeated index counts again."""
    count = Term(b, tf.build(b, "Size", indices))
    attributes = {"is_stateless": False, "parallel_iterations": 1}
    _, test, body = calls.new_loop(b, [tf.constant(b, 0)], attributes)
    remains = Term(test, test.block.arguments[0]) < count
    test.create(calls.YIELD, [calls.cast(test, remains.value, calls.PREDICATE)])

    position = Term(body, body.block.arguments[0])
    index, row = (
        Term(body, x).apply("GatherV2", position, position.lift(0)) for x in (indices, rows)
    )
    update(index.value, row)
    body.create(calls.YIELD, [(position + 1).value])
