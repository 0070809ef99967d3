"""Native lowerings: patterns that write StableHLO directly, for the ops that models are made of.

They are far quicker than tracing a kernel. Each covers the common dtypes and leaves the rest to
the fallback.
"""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any, TypeVar

from tfbridge.dialects.tf.calling import OpFunction
from tfbridge.ir.loading import import_submodules

F = TypeVar("F", bound=Callable[..., Any])


class Lowering(OpFunction):
    """A native pattern, and whether it takes shapes that are not static."""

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
            if (name := f"tf.{op_type}") in _lowerings:
                raise ValueError(f"{name} has two native lowerings")
            _lowerings[name] = Lowering(function, ignores, any_shape)
        return function

    return register


@cache
def native_lowerings() -> dict[str, Lowering]:
    import_submodules(__name__)
    return _lowerings
