"""Native lowerings: patterns that write StableHLO directly, for the ops that models are made of.

They are far quicker than tracing a kernel. Each covers the common dtypes and leaves the rest to
the fallback.
"""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any, TypeVar

from tfbridge.dialects.tf.calling import Invalid, OpFunction
from tfbridge.dialects.tf.dimensions import axis_in
from tfbridge.ir import Array, FloatType, IntegerType, Value, f32, i1
from tfbridge.ir.loading import import_submodules
from tfbridge.legalize.hlo_builder import Declined, HloBuilder

F = TypeVar("F", bound=Callable[..., Any])


class Lowering(OpFunction):
    def __init__(self, function: Callable[..., Any], ignores: Collection[str], any_shape: bool):
        super().__init__(function, ignores, leading=1)
        self.any_shape = any_shape


_lowerings: dict[str, Lowering] = {}


def lowering(
    *op_types: str, ignores: Collection[str] = (), any_shape: bool = False
) -> Callable[[F], F]:
    """Registers `f(builder, *operands, **attributes)`, in the form that kernels have.

    Operands have static shapes unless `any_shape`. It raises `Declined` for what it leaves.
    """

    def register(function: F) -> F:
        for op_type in op_types:
            _lowerings[f"tf.{op_type}"] = Lowering(function, ignores, any_shape)
        return function

    return register


@cache
def native_lowerings() -> dict[str, Lowering]:
    import_submodules(__name__)
    return _lowerings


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


def one_axis(axis: Array | int, rank: int) -> int:
    if not isinstance(axis, int):
        if axis.size != 1:
            raise Invalid(f"needs one axis, not {axis.size}")
        axis = int(axis.item())
    return axis_in(axis, rank, "the axis")


def vector(values: Array, name: str) -> list[int]:
    if values.ndim > 1:
        raise Invalid(f"needs a vector for {name}, not the shape {list(values.shape)}")
    listed: list[int] = values.reshape(-1).tolist()
    return listed
