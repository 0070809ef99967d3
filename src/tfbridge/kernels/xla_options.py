"""Choosing XLA's compiler options for a program."""

import os
import re

from tfbridge.ir import Operation

_LIBRARY_FUSIONS = "xla_cpu_experimental_ynn_fusion_type"
_PRODUCTS_ONLY = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
_CONTRACTED = re.compile(r"([lr])hs_contracting_dimensions = \[(\d+)")
_MOST_TRANSPOSED = 0.1


def compiler_options(module: Operation | None, platform: str) -> dict[str, str]:
    """On the CPU, XLA has two libraries for products and convolutions.

    Eigen is the faster on operands as they lie, but several times slower than YNNPACK, the default,
    on those that it has to read transposed, as gradients do. YNNPACK never gets reductions: its
    maximum and minimum drop NaN. `tfbridge-keep-nans` guards exports against that.
    """
    if platform != "cpu" or _LIBRARY_FUSIONS in os.environ.get("XLA_FLAGS", ""):
        return {}
    wants_eigen = module is None or _transposed_share(module) <= _MOST_TRANSPOSED
    return {_LIBRARY_FUSIONS: "" if wants_eigen else _PRODUCTS_ONLY}


def _transposed_share(module: Operation) -> float:
    total = transposed = 0
    for op in module.walk("stablehlo.dot_general", "stablehlo.convolution"):
        total += sum(type.size for type in op.operand_types)
        for side, axis in _CONTRACTED.findall(str(op.attributes.get("dot_dimension_numbers"))):
            type = op.operands[side == "r"].type
            is_innermost = int(axis) == len(type.dims) - 1
            if is_innermost == (side == "r") and len(type.dims) > 1:
                transposed += type.size
    return transposed / (total or 1)
