"""What a layer does with its sums, whichever way it has found them."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

from tfbridge.microkernels.code import functions
from tfbridge.microkernels.code.emitter import F32, I32, Emitter, Term, Variable
from tfbridge.microkernels.interface import (
    AXES,
    EXTRA_BUFFERS,
    FLOAT_BYTES,
    LAYER_BUFFERS,
    Activation,
    Axis,
    Schedule,
)

# NaN stays NaN, as in TensorFlow.
_CHEAP: dict[Activation, Callable[[Term, Term], Term]] = {
    Activation.RELU: lambda x, _: x.at_least(0.0),
    Activation.RELU6: lambda x, _: x.at_least(0.0).at_most(6.0),
    Activation.LEAKY_RELU: lambda x, slope: (x > 0.0).select(x, x * slope),
}
_COSTLY: dict[Activation, Callable[[Term], Term]] = {
    Activation.SWISH: lambda x: x / functions.logistic_divisor(x),
    Activation.SIGMOID: functions.sigmoid,
    Activation.GELU: functions.gelu,
    Activation.TANH_GELU: functions.tanh_gelu,
}


def read_layer(code: Emitter) -> tuple[SimpleNamespace, SimpleNamespace]:
    """The kernel's buffers, and its `Schedule`."""
    buffers = code.words(code.parameters[0], (*LAYER_BUFFERS, *EXTRA_BUFFERS))
    kinds = Schedule._fields[: -len(AXES)], *[Axis._fields] * len(AXES)
    schedule, *axes = code.records(buffers.schedule, *kinds)
    vars(schedule).update(zip(AXES, axes, strict=True))
    return buffers, schedule


class Panel:
    """The channels of the output that one panel of weights gives."""

    def __init__(
        self, code: Emitter, buffers: SimpleNamespace, s: SimpleNamespace, number: Term, like: Term
    ) -> None:
        """Its vectors have the type of `like`."""
        self.code, self.buffers, self.schedule, self.floats = code, buffers, s, like.type
        self.number, column = number, number * s.panel_columns
        self.columns = (s.outputs - column).at_most(s.panel_columns)
        self.offset = column * FLOAT_BYTES

    def load(self, row: Term) -> Term:
        """Its part of a row that has every channel."""
        code, lanes = self.code, self.floats.count
        result = code.variable(0.0, self.floats)
        for is_whole in code.either(self.columns >= lanes):  # Masks would take registers.
            mask = None if is_whole else code.first_lanes(self.columns, lanes)
            result.set(code.load(row + self.offset, self.floats, mask))
        return result.get()

    def finish(self, sums: Sequence[Variable], pixels: Sequence[Term]) -> None:
        """The sums have their bias. They are stored in order, so that a later one prevails."""
        code, buffers, s = self.code, self.buffers, self.schedule
        with code.when(s.has_scale > 0):
            scale, addend = self.load(buffers.scale), self.load(buffers.offset)
            for total in sums:
                total.set(total.get().times_plus(scale, addend))
        with code.when(s.has_residual > 0):
            for total, pixel in zip(sums, pixels, strict=True):
                residual = self.load(buffers.residual + pixel * s.outputs * FLOAT_BYTES)
                total.set(total.get() + residual)
        self._activate(sums)
        outputs = [buffers.output + pixel * s.output_step + self.offset for pixel in pixels]
        code.store_each(outputs, [total.get() for total in sums], self.columns)

    def _activate(self, sums: Sequence[Variable]) -> None:
        code, s = self.code, self.schedule
        slope = code.emit("bitcast", code.emit("trunc", s.slope_bits, I32), F32)
        for activation in code.cases(s.activation, _CHEAP):
            for total in sums:
                total.set(_CHEAP[activation](total.get(), slope))
        with code.when(s.activation >= int(min(_COSTLY))):
            # In a loop through memory, since their steps need the registers.
            step = self.floats.count * FLOAT_BYTES
            rows = code.scratch(len(sums) * step)
            for number, total in enumerate(sums):
                code.store(rows + number * step, total.get())
            for activation in code.cases(s.activation, _COSTLY):
                with code.loop(rows, rows + len(sums) * step, 2 * step) as first:
                    for row in (first, first + step):
                        code.store(row, _COSTLY[activation](code.load(row, self.floats)))
            for number, total in enumerate(sums):
                total.set(code.load(rows + number * step, self.floats))
