"""Random numbers."""

from tfbridge.dialects.tf.arguments import named_operands
from tfbridge.dialects.tf.dimensions import checks_ranks, known_size, operand_shape
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import fixed_shapes, scalars, shape_of_operand
from tfbridge.dialects.tf.traits import family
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

checks_ranks("tf.RandomUniform", shape=1)
shape_rule("tf.RngReadAndSkip")(fixed_shapes((3,)))
shape_rule("tf.StatelessRandomGetAlg")(scalars)
shape_rule(*family("StatelessRandomGetKeyCounter*"))(fixed_shapes((1,), (2,), ()))
shape_rule("tf.RandomShuffle", "tf.StatelessShuffle")(shape_of_operand(0))


@shape_rule(*family(_TAKE_A_SHAPE))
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
    batch = operand_shape(op, 0, 2)[0]
    return batch, known_size(known, named_operands(op)["num_samples"], "num_samples")
