"""Making the kernel of an elementwise op from its formula."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfbridge.dialects.tf import traits
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import common_shape, expect_one_shape
from tfbridge.kernels.common.operands import is_float_type, on_numbers, widened
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel

Formula = Callable[..., Any]
_MOST_REMEMBERED = 4096


def mapping(op: Operation, formula: Formula, widens: bool = True) -> Runner:
    """TensorFlow computes with 16-bit floats in 32 bits, and rounds once; so does `widens`."""
    dtype, given, asarray = op.result.type.dtype, op.operands[-1].type.dtype, np.asarray
    if widens and given.itemsize < 4 and is_float_type(given):
        formula = _after(widened, formula)
    if len(op.operands) == 1:
        return lambda x: asarray(formula(x), dtype)

    def broadcasting(*operands: Array) -> Array:
        try:
            return asarray(formula(*operands), dtype)
        except ValueError:
            common_shape(*[each.shape for each in operands])
            raise

    def matching(*operands: Array) -> Array:
        expect_one_shape(operands)
        return asarray(formula(*operands), dtype)

    run = matching if op.name in traits.SAME_SHAPES else broadcasting
    is_counting = all(x.type.rank == 0 and x.type.dtype.kind in "ib" for x in op.operands)
    return _remembering(run) if len(op.operands) == 2 and is_counting else run


def _remembering(run: Runner) -> Runner:
    """For a loop's counters and tests, on which NumPy takes several times as long as a look-up."""
    results: dict[tuple[int, int], Array] = {}

    def remembered(x: Array, y: Array) -> Any:
        if x.ndim or y.ndim:
            return run(x, y)
        if (result := results.get(key := (x.item(), y.item()))) is None:
            result = np.asarray(run(x, y))
            if len(results) < _MOST_REMEMBERED:
                result.flags.writeable = False
                results[key] = result
        return result

    return remembered


def _after(convert: Callable[[Array], Array], formula: Formula) -> Formula:
    return lambda *operands: formula(*map(convert, operands))


def in_float64(formula: Formula) -> Formula:
    return _after(lambda x: x.astype(np.float64) if x.dtype.kind == "f" else x, formula)


def on_strings_too(op: Operation) -> bool:
    return op.operands[-1].type.dtype.hasobject or on_numbers(op)


def elementwise(
    op_types: str,
    formula: Formula,
    *,
    on_integers: Formula | None = None,
    on_complex: Formula | None = None,
    widens: bool = True,
    is_approximate: bool = False,
    when: Callable[[Operation], bool] = on_numbers,
) -> None:
    """Registers a formula for the ops that `op_types` names, with others for some kinds of type.

    An approximate one is off by a digit or two in float32, and differs between processors. So a
    constant, which is worked out only once, is worked out in float64.
    """
    by_kind = {"i": on_integers, "u": on_integers, "c": on_complex}

    @numpy_kernel(*op_types.split(), when=when)
    def plan(op: Operation, known: Known) -> Runner:
        chosen = by_kind.get(op.operands[-1].type.dtype.kind) or formula
        is_constant = is_approximate and all(each is not None for each in known)
        return mapping(op, in_float64(chosen) if is_constant else chosen, widens)
