"""Which elementwise `tf` op each HLO mnemonic stands for. Lowering and raising both go by it.

The two need not agree for every type of element. Each user says for which it relies on that.
"""

UNARY = {
    "abs": "Abs",
    "acos": "Acos",
    "acosh": "Acosh",
    "asin": "Asin",
    "asinh": "Asinh",
    "atan": "Atan",
    "atanh": "Atanh",
    "bessel_i1e": "BesselI1e",
    "ceil": "Ceil",
    "conj": "Conj",
    "cosh": "Cosh",
    "cosine": "Cos",
    "digamma": "Digamma",
    "erf": "Erf",
    "erf_inv": "Erfinv",
    "erfc": "Erfc",
    "exponential": "Exp",
    "exponential_minus_one": "Expm1",
    "floor": "Floor",
    "is_finite": "IsFinite",
    "is_inf": "IsInf",
    "lgamma": "Lgamma",
    "log": "Log",
    "log_plus_one": "Log1p",
    "logistic": "Sigmoid",
    "negate": "Neg",
    "round_nearest_even": "Round",
    "rsqrt": "Rsqrt",
    "sign": "Sign",
    "sine": "Sin",
    "sinh": "Sinh",
    "sqrt": "Sqrt",
    "square": "Square",
    "tan": "Tan",
    "tanh": "Tanh",
}
BINARY = {
    "add": "AddV2",
    "and": "BitwiseAnd",
    "atan2": "Atan2",
    "complex": "Complex",
    "divide": "Div",
    "maximum": "Maximum",
    "minimum": "Minimum",
    "multiply": "Mul",
    "next_after": "NextAfter",
    "or": "BitwiseOr",
    "polygamma": "Polygamma",
    "power": "Pow",
    "remainder": "Mod",
    "shift_left": "LeftShift",
    "shift_right_arithmetic": "RightShift",
    "shift_right_logical": "RightShift",
    "subtract": "Sub",
    "xor": "BitwiseXor",
    "zeta": "Zeta",
}
LOGICAL = {
    "add": "LogicalOr",
    "and": "LogicalAnd",
    "maximum": "LogicalOr",
    "minimum": "LogicalAnd",
    "multiply": "LogicalAnd",
    "or": "LogicalOr",
    "xor": "NotEqual",
}
"""The binary ones, on booleans."""
COMPARISONS = {
    "EQ": "Equal",
    "GE": "GreaterEqual",
    "GT": "Greater",
    "LE": "LessEqual",
    "LT": "Less",
    "NE": "NotEqual",
}
"""By direction."""

MNEMONICS = {op_type: mnemonic for mnemonic, op_type in (UNARY | BINARY).items()}
"""The way back, on which several ops may share a mnemonic."""
MNEMONICS |= {"Add": "add", "FloorDiv": "divide", "FloorMod": "remainder", "RealDiv": "divide"}
MNEMONICS |= {"LogicalAnd": "and", "LogicalNot": "not", "LogicalOr": "or"}
