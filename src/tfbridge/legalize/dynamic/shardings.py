"""Sharding annotations, in the form in which XLA's partitioners read them."""

from collections.abc import Sequence

from tfbridge.analysis.tpu.markers import SHARDING
from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.stablehlo.custom_calls import CUSTOM_CALL
from tfbridge.ir import Attribute, DenseElements, Operation, TensorType, Value, i64
from tfbridge.legalize.dynamic import sizes
from tfbridge.legalize.structure import most_precise
from tfbridge.passes.replicas.spell_shardings import stated_sharding


def lower_sharding(b: HloBuilder, op: Operation) -> Sequence[Value]:
    """An `XlaSharding` that states none is left to its kernel, the identity."""
    if (sharding := stated_sharding(op)) is None or (
        not sharding and "_XlaSharding" not in op.attributes
    ):
        raise Declined("states no sharding")
    x = most_precise(op.operands[0])
    operands = [x]
    attributes: dict[str, Attribute] = {"call_target_name": "Sharding", SHARDING: sharding}
    if free := tf.attribute(op, "unspecified_dims"):
        attributes["backend_config"] = f"unspecified_dims=[{','.join(str(int(n)) for n in free)}]"
    if not x.type.is_static:  # Refinement reads the result's shape from this operand, and drops it.
        operands.append(sizes.as_vector(b, sizes.shape_of(b, x)))
        attributes["indices_of_shape_operands"] = DenseElements([1], TensorType((1,), i64))
    return b.create(CUSTOM_CALL, operands, [x.type], attributes).results
