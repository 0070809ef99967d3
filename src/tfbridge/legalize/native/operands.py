"""What native lowerings ask of their operands."""

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.ir import FloatType, IntegerType, Value, f32, i1


def kind_of(x: Value) -> str:
    """NumPy's letter for the elements: b, i, u or f; anything else is `?`."""
    element = x.type.element
    if isinstance(element, IntegerType) and element.width not in (2, 4):
        return "b" if element is i1 else "u" if element.is_unsigned else "i"
    return "f" if isinstance(element, FloatType) and element.dtype.itemsize > 1 else "?"


def require(kinds: str, *operands: Value) -> None:
    for operand in operands:
        if kind_of(operand) not in kinds or operand.type.element is not operands[0].type.element:
            raise Declined(f"has no native lowering for {operand.type.element}")


def widened(b: HloBuilder, x: Value) -> Value:
    """Sums of float16 and bfloat16 are taken in float32."""
    return b.convert(x, f32) if kind_of(x) == "f" and x.type.dtype.itemsize < 4 else x
