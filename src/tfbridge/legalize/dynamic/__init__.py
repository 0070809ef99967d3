"""Lowerings to StableHLO whose shapes, or streams of data, are known only as the program runs.

They are the last to be tried, and `load` takes none of them. Most ops with open sizes need no
entry here: `polymorphic.py` traces their kernels.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from tfbridge.ir import Hook, Value
from tfbridge.ir.loading import import_submodules

DynamicLowerings: TypeAlias = Hook[Callable[..., Sequence[Value]]]

dynamic_lowering: DynamicLowerings = Hook()
"""Registers `f(builder, op, *operands)`, which raises `Declined` for what it leaves."""


@cache
def dynamic_lowerings() -> DynamicLowerings:
    import_submodules(__name__)
    return dynamic_lowering
