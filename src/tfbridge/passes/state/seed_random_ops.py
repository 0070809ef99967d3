from collections.abc import Sequence

import numpy as np

from tfbridge.dialects.tf import attribute, build, build_op, constant, constant_array
from tfbridge.dialects.tf.types import element_of
from tfbridge.dialects.tf.variables import READ, assign, named_variable, read
from tfbridge.ir import Builder, NameLoc, Operation, TensorType, Value, function_pass, i32, i64

SHARED_COUNTER = "tfbridge/random"
"""The variable that unseeded ops draw from. The runtime starts it from entropy, and each
`tfbridge/random/...` at zero."""

_PHILOX, _AUTO_SELECT = 1, 3
_STRIDE = 256  # The blocks that TensorFlow reserves for each value that it draws.
_COUNTER_TYPE = TensorType((2,), i64)
_U64 = element_of(np.uint64)

# Each stateful op, and its stateless form.
_SEEDED = {
    "tf.Multinomial": "StatelessMultinomial",
    "tf.ParameterizedTruncatedNormal": "StatelessParameterizedTruncatedNormal",
    "tf.RandomGamma": "StatelessRandomGammaV2",
    "tf.RandomPoisson": "StatelessRandomPoisson",
    "tf.RandomPoissonV2": "StatelessRandomPoisson",
    "tf.RandomShuffle": "StatelessShuffle",
    "tf.RandomStandardNormal": "StatelessRandomNormalV2",
    "tf.RandomUniform": "StatelessRandomUniformV2",
    "tf.RandomUniformInt": "StatelessRandomUniformIntV2",
    "tf.TruncatedNormal": "StatelessTruncatedNormalV2",
}
# These draw their whole shape for each parameter.
_FOR_EACH_PARAMETER = ("tf.RandomGamma", "tf.RandomPoisson", "tf.RandomPoissonV2")
_ON_GENERATOR = {
    "tf.StatefulStandardNormalV2": "StatelessRandomNormalV2",
    "tf.StatefulTruncatedNormal": "StatelessTruncatedNormalV2",
    "tf.StatefulUniform": "StatelessRandomUniformV2",
    "tf.StatefulUniformFullInt": "StatelessRandomUniformFullIntV2",
    "tf.StatefulUniformInt": "StatelessRandomUniformIntV2",
}


@function_pass("tfbridge-seed-random-ops")
def seed_random_ops(function: Operation) -> None:
    """Spells stateful random ops as stateless ones, with their state in variables.

    Ops without a seed share a hidden counter, and each op with one has its own, so that it repeats
    from one load of the model to the next. Ops on a generator read and assign its variable.
    """
    for op in function.walk(*_SEEDED):
        _draw_from_hidden_counter(op)
    for op in function.walk(*_ON_GENERATOR):
        _draw_from_generator(op)
    advance_generators(function)


def advance_generators(scope: Operation) -> None:
    """Spells the ops that skip ahead in a generator as a read and an assignment."""
    for op in scope.walk("tf.RngReadAndSkip", "tf.RngSkip"):
        _skip(op)


def _draw_from_hidden_counter(op: Operation) -> None:
    b = Builder.before(op)
    seed, seed2 = (int(attribute(op, name)) for name in ("seed", "seed2"))
    name = SHARED_COUNTER
    if seed or seed2:
        name += f"/{_full_name(op)}/{seed}/{seed2}"
    handle = named_variable(b, name, _COUNTER_TYPE)
    counter = read(b, handle)
    drawn = _draw(b, op, counter, seed, seed2)
    step = build(b, "Mul", build(b, "Size", drawn, out_type=i64), constant(b, [_STRIDE, 0], i64))
    assign(b, handle, build(b, "AddV2", counter, step))
    op.replace([drawn])


def _full_name(op: Operation) -> str:
    """With its function, since nodes in different functions may share a name."""
    names = (each.name for each in op.location.walk() if isinstance(each, NameLoc))
    return next((name for name in names if not name.endswith(":")), op.location.describe())


def _draw(b: Builder, op: Operation, counter: Value, seed: int, seed2: int) -> Value:
    name, type = f"tf.{_SEEDED[op.name]}", op.result.type
    if op.name in ("tf.Multinomial", "tf.ParameterizedTruncatedNormal", *_FOR_EACH_PARAMETER):
        seeds = build(b, "AddV2", counter, constant(b, [seed, seed2], i64))
        if op.name == "tf.Multinomial":
            return b.value(name, [*op.operands, seeds], type)
        if op.name in _FOR_EACH_PARAMETER:
            shape, parameter = op.operands
            last = build(b, "Shape", parameter, out_type=shape.type.element)
            return b.value(name, [_joined(b, [shape, last]), seeds, parameter], type)
        return _draw_batch_last(b, name, op, seeds)
    # As in TensorFlow, one seed is the key and the other is the upper half of the counter.
    key = constant(b, np.array([seed], np.int64).view(np.uint64))
    words = build(b, "Cast", build(b, "AddV2", counter, constant(b, [0, seed2], i64)), DstT=_U64)
    first, *rest = op.operands
    return b.value(name, [first, key, words, constant(b, _PHILOX), *rest], type)


def _draw_batch_last(b: Builder, name: str, op: Operation, seeds: Value) -> Value:
    """The stateful op's parameters run along the first axis, the stateless op's along the last."""
    shape, *parameters = op.operands
    backwards = build(b, "ReverseV2", shape, constant(b, [0]))
    drawn = b.value(name, [backwards, seeds, *parameters], op.result.type.with_shape(None))
    axes = build(b, "Range", constant(b, 0), build(b, "Size", shape), constant(b, 1))
    order = build(b, "ReverseV2", axes, constant(b, [0]))
    return b.value("tf.Transpose", [drawn, order], op.result.type)


def _draw_from_generator(op: Operation) -> None:
    b = Builder.before(op)
    handle, algorithm, shape, *limits = op.operands
    size = build(b, "Prod", build(b, "Cast", shape, DstT=i64), constant(b, [0]))
    low, high, rest = _advance(b, handle, size)
    key = build(b, "Slice", rest, constant(b, [0]), constant(b, [1]))
    alg = build(b, "Cast", algorithm, DstT=i32)
    operands = [shape, key, _joined(b, [low, high]), alg, *limits]
    op.replace([b.value(f"tf.{_ON_GENERATOR[op.name]}", operands, op.result.type)])


def _skip(op: Operation) -> None:
    b = Builder.before(op)
    handle, algorithm, size = op.operands
    known = constant_array(algorithm)
    if known is not None and known.tolist() not in (_PHILOX, _AUTO_SELECT):
        raise op.error(
            f"uses the algorithm {known}, but only Philox is supported",
            "create the generator with alg='philox'",
        )
    state = build(b, "Cast", _joined(b, _advance(b, handle, size)), DstT=i64)
    before = [state, constant(b, [0]), constant(b, [3])]
    op.replace([b.value("tf.Slice", before, type) for type in op.result_types])


def _advance(b: Builder, handle: Value, size: Value) -> Sequence[Value]:
    """Skips `size` values. Returns the old state: the counter's halves, and the key onwards."""
    state = build(b, "Cast", b.value(READ, [handle], TensorType(None, i64)), DstT=_U64)
    parts = build_op(b, "SplitV", state, constant(b, [1, 1, -1]), constant(b, 0), num_split=3)
    low, high, rest = parts.results
    step = build(b, "Mul", build(b, "Cast", size, DstT=_U64), constant(b, _STRIDE, _U64))
    new_low = build(b, "AddV2", low, step)
    new_high = build(b, "AddV2", high, build(b, "Cast", build(b, "Less", new_low, low), DstT=_U64))
    new_state = build(b, "Cast", _joined(b, [new_low, new_high, rest]), DstT=i64)
    assign(b, handle, new_state)
    return parts.results


def _joined(b: Builder, vectors: Sequence[Value]) -> Value:
    return build(b, "ConcatV2", vectors, constant(b, 0))
