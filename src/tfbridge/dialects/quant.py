"""Quantized element types, such as `!quant.uniform<i8:f32, 0.5>`, which are kept as text."""

from tfbridge.ir import Dialect

dialect = Dialect("quant", opaque_parameters=True)
