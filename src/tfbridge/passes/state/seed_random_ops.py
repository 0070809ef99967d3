"""Giving stateful random ops the streams that TensorFlow's CPU kernels give them."""

import hashlib
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf import attribute, build, build_op, constant, constant_array
from tfbridge.dialects.tf.building import concatenate
from tfbridge.dialects.tf.types import element_of
from tfbridge.dialects.tf.variables import READ, SHARED_COUNTER, assign, named_variable, read
from tfbridge.ir import Builder, NameLoc, Operation, TensorType, Value, function_pass, i32, i64
from tfbridge.kernels.common.sampling import AUTO_SELECT, PHILOX, STRIDE
from tfbridge.passes.state.variables.terms import Term

_COUNTER_TYPE = TensorType((2,), i64)
_U64 = element_of(np.uint64)

# Each stateful op, and its stateless form, which takes a key and a counter after its first operand.
SEEDED = {
    "tf.Multinomial": "tf._StatelessMultinomialV2",
    "tf.ParameterizedTruncatedNormal": "tf._StatelessBatchedTruncatedNormal",
    "tf.RandomGamma": "tf.StatelessRandomGammaV3",
    "tf.RandomPoisson": "tf._StatelessRandomPoissonV2",
    "tf.RandomPoissonV2": "tf._StatelessRandomPoissonV2",
    "tf.RandomShuffle": "tf.StatelessShuffle",
    "tf.RandomStandardNormal": "tf.StatelessRandomNormalV2",
    "tf.RandomUniform": "tf.StatelessRandomUniformV2",
    "tf.RandomUniformInt": "tf.StatelessRandomUniformIntV2",
    "tf.TruncatedNormal": "tf.StatelessTruncatedNormalV2",
}
_ON_GENERATOR = {
    "tf.StatefulRandomBinomial": "tf._StatelessRandomBinomialV2",
    "tf.StatefulStandardNormalV2": "tf.StatelessRandomNormalV2",
    "tf.StatefulTruncatedNormal": "tf.StatelessTruncatedNormalV2",
    "tf.StatefulUniform": "tf.StatelessRandomUniformV2",
    "tf.StatefulUniformFullInt": "tf.StatelessRandomUniformFullIntV2",
    "tf.StatefulUniformInt": "tf.StatelessRandomUniformIntV2",
}
# These draw their whole shape for each parameter.
_FOR_EACH_PARAMETER = ("tf.RandomGamma", "tf.RandomPoisson", "tf.RandomPoissonV2")
# The stateless forms of these say, in a second result, how far the counter moves.
_COUNTS_ITS_BLOCKS = ("tf.ParameterizedTruncatedNormal", "tf.StatefulRandomBinomial")


@function_pass("tfbridge-seed-random-ops")
def seed_random_ops(function: Operation) -> None:
    """Spells stateful random ops as stateless ones, with their state in variables.

    Ops without a seed share a hidden counter. An op with one has a counter for each place that its
    function is called from, as in TensorFlow. Ops on a generator read and assign its variable.
    """
    for op in function.walk(*SEEDED):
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
        name += f"/{_instance_name(op)}/{seed}/{seed2}"
    handle = named_variable(b, name, _COUNTER_TYPE)
    counter = read(b, handle)
    # As in TensorFlow, one seed is the key and the other is the upper half of the counter.
    key = constant(b, np.array([seed], np.int64).view(np.uint64))
    words = build(b, "Cast", build(b, "AddV2", counter, constant(b, [0, seed2], i64)), DstT=_U64)
    drawn, blocks = draw_with_key(b, op, key, words)
    step = build(b, "Mul", blocks, constant(b, [1, 0], i64))
    assign(b, handle, build(b, "AddV2", counter, step))
    op.replace([drawn])


def draw_with_key(b: Builder, op: Operation, key: Value, counter: Value) -> tuple[Value, Value]:
    """The stateless form of a `SEEDED` op, and how many blocks of the stream it uses up."""
    first, *rest = op.operands
    if op.name in _FOR_EACH_PARAMETER:
        first = concatenate(b, [first, build(b, "Shape", rest[0], out_type=first.type.element)])
    return _draw(b, op, SEEDED[op.name], [first, key, counter, constant(b, PHILOX), *rest])


def _instance_name(op: Operation) -> str:
    """The node's name, and a digest of the calls that it was inlined through."""
    names = [each.name for each in op.location.walk() if isinstance(each, NameLoc)]
    digest = hashlib.blake2b(repr(names).encode(), digest_size=8).hexdigest()
    return f"{op.location.node_name or op.location.describe()}/{digest}"


def _draw(b: Builder, op: Operation, name: str, operands: list[Value]) -> tuple[Value, Value]:
    """What takes the op's place, and how many blocks of the stream TensorFlow sets aside for it."""
    if op.name in _COUNTS_ITS_BLOCKS:
        drawn, blocks = b.create(name, operands, [op.result.type, TensorType((), i64)]).results
        return drawn, blocks
    drawn = b.value(name, operands, op.result.type)
    size = build(b, "Size", drawn, out_type=i64)
    if op.name == "tf.RandomShuffle":  # A word for each row but the last, if there is any value.
        rows = build(b, "Minimum", _leading_size(b, drawn), size)
        return drawn, ((Term(b, rows) + 2) // 4).value
    if op.name == "tf.Multinomial":  # Two words for each sample, with rows rounded up to a block.
        samples = Term(b, build(b, "Cast", op.operands[1], DstT=i64))
        words = (samples + 3) // 4 * 8
        size = build(b, "Mul", _leading_size(b, drawn), words.value)
    return drawn, (Term(b, size) * STRIDE).value


def _leading_size(b: Builder, x: Value) -> Value:
    """It is 1 for a scalar."""
    sizes = concatenate(b, [build(b, "Shape", x, out_type=i64), constant(b, [1], i64)])
    return build(b, "Slice", sizes, constant(b, [0]), constant(b, [1]))


class _Generator(NamedTuple):
    """The state in a generator's variable, as vectors of uint64."""

    low: Value
    high: Value
    rest: Value
    """The key, and whatever follows it."""

    @classmethod
    def read(cls, b: Builder, handle: Value) -> "_Generator":
        state = build(b, "Cast", b.value(READ, [handle], TensorType(None, i64)), DstT=_U64)
        parts = build_op(b, "SplitV", state, constant(b, [1, 1, -1]), constant(b, 0), num_split=3)
        return cls(*parts.results)

    def write_skipping(self, b: Builder, handle: Value, blocks: Value) -> None:
        low = build(b, "AddV2", self.low, build(b, "Cast", blocks, DstT=_U64))
        carry = build(b, "Cast", build(b, "Less", low, self.low), DstT=_U64)
        state = concatenate(b, [low, build(b, "AddV2", self.high, carry), self.rest])
        assign(b, handle, build(b, "Cast", state, DstT=i64))


def _draw_from_generator(op: Operation) -> None:
    b = Builder.before(op)
    handle, algorithm, shape, *parameters = op.operands
    state = _Generator.read(b, handle)
    key = build(b, "Slice", state.rest, constant(b, [0]), constant(b, [1]))
    alg = build(b, "Cast", algorithm, DstT=i32)
    operands = [shape, key, concatenate(b, [state.low, state.high]), alg, *parameters]
    drawn, blocks = _draw(b, op, _ON_GENERATOR[op.name], operands)
    state.write_skipping(b, handle, blocks)
    op.replace([drawn])


def _skip(op: Operation) -> None:
    b = Builder.before(op)
    handle, algorithm, size = op.operands
    known = constant_array(algorithm)
    if known is not None and known.tolist() not in (PHILOX, AUTO_SELECT):
        raise op.error(
            f"uses the algorithm {known}, but only Philox is supported",
            "create the generator with alg='philox'",
        )
    state = _Generator.read(b, handle)
    state.write_skipping(b, handle, (Term(b, size) * STRIDE).value)
    before = [build(b, "Cast", concatenate(b, state), DstT=i64), constant(b, [0]), constant(b, [3])]
    op.replace([b.value("tf.Slice", before, type) for type in op.result_types])
