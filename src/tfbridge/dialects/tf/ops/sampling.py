"""Random numbers."""

from tfbridge.dialects.tf.arguments import named_operands
from tfbridge.dialects.tf.dimensions import check_rank, checks, known_size
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.op_defs import tf_names
from tfbridge.dialects.tf.ops.common_rules import shape_of_operand
from tfbridge.ir import Operation, Shape

_TAKE_A_SHAPE = """
    NonDeterministicInts ParameterizedTruncatedNormal RandomStandardNormal RandomUniform
    RandomUniformInt StatefulRandomBinomial StatefulStandardNormal StatefulStandardNormalV2
    StatefulTruncatedNormal StatefulUniform StatefulUniformFullInt StatefulUniformInt
    StatelessParameterizedTruncatedNormal StatelessRandomBinomial StatelessRandomGammaV2
    StatelessRandomGammaV3 StatelessRandomNormal StatelessRandomNormalV2 StatelessRandomPoisson
    StatelessRandomUniform StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2
    StatelessRandomUniformInt StatelessRandomUniformIntV2 StatelessRandomUniformV2
    StatelessTruncatedNormal StatelessTruncatedNormalV2 TruncatedNormal _StatelessRandomPoissonV2
"""
_STATE_SHAPES: dict[str, list[Shape]] = {
    "tf.RngReadAndSkip": [(3,)],
    "tf.StatelessRandomGetAlg": [()],
    "tf.StatelessRandomGetKeyCounter": [(1,), (2,)],
    "tf.StatelessRandomGetKeyCounterAlg": [(1,), (2,), ()],
}

shape_rule("tf.RandomShuffle", "tf.StatelessShuffle")(shape_of_operand(0))


@shape_rule(*tf_names(_TAKE_A_SHAPE))
def _sample_shape(op: Operation, known: Known) -> Shape:
    return known.as_shape(named_operands(op)["shape"])


@shape_rule("tf._StatelessBatchedTruncatedNormal", "tf._StatelessRandomBinomialV2")
def _samples_and_blocks_shape(op: Operation, known: Known) -> list[Shape]:
    return [_sample_shape(op, known), ()]


@shape_rule("tf.RandomGamma", "tf.RandomPoisson", "tf.RandomPoissonV2")
def _samples_per_parameter_shape(op: Operation, known: Known) -> Shape:
    samples, parameters = known.as_shape(op.operands[0]), op.operands[1].type.shape
    return None if samples is None or parameters is None else samples + parameters


@shape_rule("tf.Multinomial", "tf.StatelessMultinomial", "tf._StatelessMultinomialV2")
def _multinomial_shape(op: Operation, known: Known) -> Shape:
    batch = check_rank(op.operands[0].type.shape, "'logits'", 2)[0]
    return batch, known_size(known, named_operands(op)["num_samples"], "num_samples")


@shape_rule(*_STATE_SHAPES)
def _state_shape(op: Operation, known: Known) -> list[Shape]:
    return _STATE_SHAPES[op.name]


@checks("tf.RandomUniform")
def _verify_uniform(op: Operation) -> None:
    check_rank(op.operands[0].type.shape, "'shape'", 1)
