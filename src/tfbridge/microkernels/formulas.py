"""The `tf` ops that a fusion may hold, and each one's formula in the interpreter's instructions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, partialmethod

from tfbridge.dialects import tf, tfbridge
from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation, Value, bf16, f16, f32, i1
from tfbridge.microkernels.bytecode import Opcode

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@dataclass(frozen=True, eq=False)
class Node:
    """An instruction whose operands are other nodes, or numbers."""

    opcode: Opcode
    operands: tuple[Node | float, ...] = ()

    def _with(self, opcode: Opcode, other: Node | float) -> Node:
        return Node(opcode, (self, other))

    __add__ = partialmethod(_with, Opcode.ADD)
    __sub__ = partialmethod(_with, Opcode.SUBTRACT)
    __mul__ = partialmethod(_with, Opcode.MULTIPLY)
    __truediv__ = partialmethod(_with, Opcode.DIVIDE)


def _node(opcode: Opcode, *operands: Node | float) -> Node:
    return Node(opcode, operands)


def _square(x: Node | float) -> Node:
    return _node(Opcode.MULTIPLY, x, x)


def _softmax(x: Node) -> Node:
    powers = _node(Opcode.EXP, x - _node(Opcode.ROW_MAX, x))
    return powers * _node(Opcode.DIVIDE, 1.0, _node(Opcode.ROW_SUM, powers))


def _log_softmax(x: Node) -> Node:
    shifted = x - _node(Opcode.ROW_MAX, x)
    return shifted - _node(Opcode.LOG, _node(Opcode.ROW_SUM, _node(Opcode.EXP, shifted)))


def _elu(x: Node, alpha: float = 1.0) -> Node:
    return _node(Opcode.SELECT, x, x, (_node(Opcode.EXP, x) - 1.0) * alpha)


def _softplus(x: Node) -> Node:
    """As `max(x, 0) + log1p(exp(-|x|))`. The ratio makes up for the rounding of one plus that."""
    small = _node(Opcode.EXP, _node(Opcode.ABS, x) * -1.0)
    total = small + 1.0
    kept = total - 1.0
    log1p = _node(Opcode.SELECT, kept, _node(Opcode.LOG, total) * (small / kept), small)
    return _node(Opcode.MAXIMUM, x, 0.0) + log1p


Formula = Callable[..., Node]

_ONE_INSTRUCTION = {
    **dict.fromkeys([*traits.ADDITION, "tf.BiasAdd"], Opcode.ADD),
    **dict.fromkeys(["tf.Div", "tf.RealDiv"], Opcode.DIVIDE),
    "tf.Abs": Opcode.ABS,
    "tf.Erf": Opcode.ERF,
    "tf.Erfc": Opcode.ERFC,
    "tf.Exp": Opcode.EXP,
    "tf.Log": Opcode.LOG,
    "tf.Maximum": Opcode.MAXIMUM,
    "tf.Minimum": Opcode.MINIMUM,
    "tf.Mul": Opcode.MULTIPLY,
    "tf.SelectV2": Opcode.SELECT,
    "tf.Sigmoid": Opcode.SIGMOID,
    "tf.Sqrt": Opcode.SQRT,
    "tf.Sub": Opcode.SUBTRACT,
    "tf.Tanh": Opcode.TANH,
}
_REDUCTIONS = {"tf.Max": Opcode.ROW_MAX, "tf.Mean": Opcode.ROW_MEAN, "tf.Sum": Opcode.ROW_SUM}
_SOFTMAXES: dict[str, Formula] = {"tf.LogSoftmax": _log_softmax, "tf.Softmax": _softmax}
_FORMULAS: dict[str, Formula] = {
    **{name: partial(_node, opcode) for name, opcode in _ONE_INSTRUCTION.items()},
    **_SOFTMAXES,
    "tf.Elu": _elu,
    "tf.Neg": lambda x: x * -1.0,
    "tf.Reciprocal": partial(_node, Opcode.DIVIDE, 1.0),
    "tf.Relu": lambda x: _node(Opcode.MAXIMUM, x, 0.0),
    "tf.Relu6": lambda x: _node(Opcode.MINIMUM, _node(Opcode.MAXIMUM, x, 0.0), 6.0),
    "tf.Rsqrt": lambda x: _node(Opcode.DIVIDE, 1.0, _node(Opcode.SQRT, x)),
    "tf.Selu": lambda x: _elu(x, _SELU_ALPHA) * _SELU_SCALE,
    "tf.Softplus": _softplus,
    "tf.Softsign": lambda x: x / (_node(Opcode.ABS, x) + 1.0),
    "tf.Square": _square,
    "tf.SquaredDifference": lambda x, y: _square(_node(Opcode.SUBTRACT, x, y)),
}
_ROUNDINGS = {f16: Opcode.ROUND_TO_HALF, bf16: Opcode.ROUND_TO_BFLOAT}
_POWERS: dict[float | None, Formula] = {
    2: lambda x, _: _square(x),
    3: lambda x, _: _square(x) * x,
}
OPS = frozenset({*_FORMULAS, *_REDUCTIONS, "tf.LeakyRelu", "tf.Pow", tfbridge.ROUND})
"""Those that may have a formula."""
ALONG_ROWS = frozenset({*_REDUCTIONS, *_SOFTMAXES})


def scalar_of(value: Value) -> float | None:
    """The number, if it is a constant scalar."""
    array = tf.constant_array(value) if value.type.rank == 0 else None
    return None if array is None else float(array)


def data_operands(op: Operation) -> list[Value]:
    """Those that its formula takes: all but a reduction's axes."""
    return list(op.operands[:1] if op.name in _REDUCTIONS else op.operands)


def formula_of(op: Operation) -> Formula | None:
    """None unless it is on float32, and valid for all operands of its types that broadcast."""
    if op.name not in OPS or op.result.type.element is not f32:
        return None
    operands = data_operands(op)
    elements = [i1, f32, f32] if op.name == "tf.SelectV2" else [f32] * len(operands)
    if [each.type.element for each in operands] != elements:
        return None
    if any(each.type.rank is None for each in (*operands, op.result)):
        return None
    if all(scalar_of(each) is not None for each in operands):
        return None
    shape = operands[0].type.shape or ()
    if op.name in ALONG_ROWS and shape[-1:] in ((), (1,)):
        return None
    if op.name in _REDUCTIONS:
        axes = tf.constant_ints(op.operands[1])
        is_of_rows = axes in ([-1], [len(shape) - 1]) and tf.attribute(op, "keep_dims")
        return partial(_node, _REDUCTIONS[op.name]) if is_of_rows else None
    if op.name == tfbridge.ROUND:
        return partial(_node, _ROUNDINGS[op.attributes["to"]])
    if op.name == "tf.Pow":
        return _POWERS.get(scalar_of(operands[1]))
    if op.name == "tf.LeakyRelu":
        slope = float(tf.attribute(op, "alpha"))
        return lambda x: _node(Opcode.SELECT, x, x, x * slope)
    if op.name == "tf.BiasAdd":
        fits = len(shape) > 1 and shape[-1] is not None and operands[1].type.shape == shape[-1:]
        if not fits or tf.attribute(op, "data_format") != "NHWC":
            return None
    return _FORMULAS[op.name]


def column_ranges(op: Operation) -> tuple[Value, list[range]] | None:
    """For an op that only cuts a float32 tensor along its last axis: that, and each part.

    A part has two columns at least, since one would broadcast.
    """
    if op.name not in ("tf.Split", "tf.SplitV", "tf.StridedSlice"):
        return None
    whole = op.operands[op.name == "tf.Split"]
    shape = whole.type.shape
    if whole.type.element is not f32 or not shape or not (columns := shape[-1]):
        return None
    if op.name == "tf.StridedSlice":
        part = _sliced_columns(op, len(shape), columns)
        return (whole, [part]) if part and len(part) > 1 else None
    if tf.constant_ints(op.operands[0 if op.name == "tf.Split" else 2]) not in (
        [-1],
        [len(shape) - 1],
    ):
        return None
    count = len(op.results)
    widths = (
        [columns // count] * count if op.name == "tf.Split" else tf.constant_ints(op.operands[1])
    )
    if not widths or len(widths) != count or min(widths) < 2 or sum(widths) != columns:
        return None
    return whole, [range(sum(widths[:n]), sum(widths[: n + 1])) for n in range(count)]


def _sliced_columns(op: Operation, rank: int, columns: int) -> range | None:
    begin, end, steps = map(tf.constant_ints, op.operands[1:])
    if not begin or not end or not steps or not len(begin) == len(end) == len(steps):
        return None
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    no_begin, no_end, ellipsis, *others = (tf.attribute(op, f"{name}_mask") for name in names)
    last = len(begin) - 1
    leading = (1 << last) - 1
    is_whole_before = (last, ellipsis) == (1, 1) or (
        last == rank - 1 and not ellipsis and no_begin & no_end & leading == leading
    )
    if any(others) or set(steps) != {1} or not is_whole_before:
        return None
    start, stop = (
        None if mask >> last & 1 else at[last] for mask, at in ((no_begin, begin), (no_end, end))
    )
    return range(columns)[start:stop]
