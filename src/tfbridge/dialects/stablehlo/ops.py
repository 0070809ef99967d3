"""The ops of StableHLO and MHLO."""

from collections.abc import Sequence

from tfbridge.dialects.stablehlo import long_forms, syntax
from tfbridge.ir import (
    Attribute,
    Builder,
    DenseElements,
    Dialect,
    Effect,
    Operation,
    RegionEdge,
    Type,
    Value,
    constant_builder,
    effect_rule,
    region_edges,
    region_flow,
)

_ELEMENTWISE = """
    abs add and atan2 cbrt ceil clamp complex convert cosine count_leading_zeros divide erf
    exponential exponential_minus_one floor imag is_finite log log_plus_one logistic maximum minimum
    multiply negate not or popcnt power real remainder round_nearest_afz round_nearest_even rsqrt
    select shift_left shift_right_arithmetic shift_right_logical sign sine sqrt subtract tan tanh
    xor
"""
_WITHOUT_ATTRIBUTES = """
    after_all bitcast_convert create_token dynamic_pad dynamic_reshape dynamic_update_slice
    optimization_barrier partition_id real_dynamic_slice replica_id reshape tuple uniform_dequantize
    uniform_quantize
"""
_WINDOW = "window_dimensions window_strides padding"
_CONVOLUTION = """window_strides padding lhs_dilation rhs_dilation window_reversal dimension_numbers
    feature_group_count batch_group_count precision_config"""
_PURE = {
    "batch_norm_grad batch_norm_inference batch_norm_training": "epsilon feature_index",
    "broadcast": "broadcast_sizes",
    "broadcast_in_dim dynamic_broadcast_in_dim": "broadcast_dimensions",
    "cholesky": "lower",
    "compare": "comparison_direction compare_type",
    "concatenate get_dimension_size set_dimension_size": "dimension",
    "convolution dynamic_conv": _CONVOLUTION,
    "dot dot_general": "dot_dimension_numbers precision_config algorithm",
    "dynamic_slice": "slice_sizes",
    "einsum unary_einsum": "einsum_config",
    "fft": "fft_type fft_length",
    "gather dynamic_gather": "dimension_numbers slice_sizes indices_are_sorted",
    "get_tuple_element": "index",
    "iota dynamic_iota": "iota_dimension",
    "pad": "edge_padding_low edge_padding_high interior_padding",
    "reduce_precision": "exponent_bits mantissa_bits",
    "reverse": "dimensions",
    "rng_bit_generator": "rng_algorithm",
    "slice": "start_indices limit_indices strides",
    "topk": "k largest",
    "torch_index_select": "dim batch_dims",
    "transpose": "permutation",
    "triangular_solve": "left_side lower unit_diagonal transpose_a",
}
_WITH_REGIONS = {
    "if case while": "",
    "map reduce": "dimensions",
    "reduce_window select_and_scatter": f"{_WINDOW} base_dilations window_dilations",
    "scatter": "scatter_dimension_numbers indices_are_sorted unique_indices",
    "sort": "dimension is_stable",
}
_COLLECTIVE = "replica_groups channel_handle use_global_device_ids"
_WITH_EFFECTS = {
    "all_gather": f"{_COLLECTIVE} all_gather_dim",
    "all_reduce collective_broadcast cross-replica-sum": _COLLECTIVE,
    "all_to_all": f"{_COLLECTIVE} split_dimension concat_dimension split_count",
    "collective_permute": "source_target_pairs channel_handle",
    "composite": "name composite_attributes decomposition version",
    "custom_call": """call_target_name has_side_effect backend_config api_version
        called_computations operand_layouts result_layouts output_operand_aliases""",
    "infeed outfeed": "infeed_config outfeed_config layout",
    "reduce_scatter": f"{_COLLECTIVE} scatter_dimension",
    "rng": "rng_distribution",
    "send recv": "channel_handle is_host_transfer source_target_pairs",
}


def declare_hlo_dialect(name: str) -> Dialect:
    # A newer jaxlib may emit ops that are not listed here.
    dialect = Dialect(name, allows_unknown_ops=True, opaque_parameters=True)
    dialect.declare("constant", operands=0, results=1, properties="value", pure=True, constant=True)
    dialect.declare("return", results=0, terminator=True, pure=True)
    dialect.declare(*_ELEMENTWISE.split(), results=1, pure=True)
    dialect.declare(*_WITHOUT_ATTRIBUTES.split(), pure=True)
    for names, properties in _PURE.items():
        dialect.declare(*names.split(), properties=properties, pure=True)
    for names, properties in _WITH_REGIONS.items():
        dialect.declare(*names.split(), properties=properties, regions=None, recursive_effects=True)
    for names, properties in _WITH_EFFECTS.items():
        dialect.declare(*names.split(), properties=properties, regions=None)

    syntax.register_common_forms(name, _ELEMENTWISE.split(), _WITHOUT_ATTRIBUTES.split())
    long_forms.register_long_forms(name)
    effect_rule(f"{name}.custom_call")(_effects_of_custom_call)
    region_edges(f"{name}.if", f"{name}.case", f"{name}.while")(_control_flow_edges)

    @constant_builder(f"{name}.*")
    def build_constant(b: Builder, value: Attribute, type: Type) -> Value | None:
        fits = isinstance(value, DenseElements) and value.type is type
        return b.value(f"{name}.constant", (), type, value=value) if fits else None

    return dialect


def _control_flow_edges(op: Operation) -> list[RegionEdge]:
    """We do not verify these ops, so one that is malformed has none."""
    ends = [each.entry.last if len(each.blocks) == 1 else None for each in op.regions]
    given = [len(each.operands) if each else None for each in ends]
    if op.spec.mnemonic != "while":
        return region_flow.branch_edges(op) if set(given) == {len(op.results)} else []
    counts = {len(op.operands), len(op.results), *(len(each.arguments) for each in op.blocks)}
    is_valid = len(counts) == 1 and given == [1, len(op.results)]
    return region_flow.while_edges(op, op.body.arguments) if is_valid else []


def _effects_of_custom_call(op: Operation) -> Sequence[Effect] | None:
    return None if op.attributes.get("has_side_effect") else ()
