"""CHLO: ops that broadcast their operands, and special functions. They expand to StableHLO."""

from tfbridge.dialects.stablehlo.syntax import parse_operands_and_types
from tfbridge.ir import Dialect, OpSpec, op_parser


def _look_up(name: str) -> OpSpec:
    properties = frozenset({"broadcast_dimensions", "comparison_direction", "compare_type", "k"})
    return OpSpec(name, regions=None, properties=properties, pure=True)


dialect = Dialect("chlo", opaque_parameters=True, look_up=_look_up)
op_parser("chlo.*")(parse_operands_and_types)
