"""MLIR's canonicalizer: the greedy rewrite driver, on the patterns that dialects register."""

from tfbridge.dialects.tf.ops.constants import fold_constants
from tfbridge.dialects.tf.replacing import inexact_canonicalizer
from tfbridge.errors import Error
from tfbridge.ir import (
    Operation,
    Rewrite,
    Rewriter,
    apply_patterns,
    canonicalizer,
    operation_pass,
    pattern_set,
)
from tfbridge.kernels.compile_time import evaluate_by_kernel

_REGION_MODES = ("disabled", "normal")
_UNTIL_CONVERGED = 1 << 30
_kernel_folder = pattern_set()


@operation_pass("canonicalize")
def canonicalize(
    op: Operation,
    *,
    test_convergence: bool = False,
    max_iterations: int = 10,
    top_down: bool = True,
    region_simplify: str = "normal",
    keep_values: bool = False,
    jax_kernels: bool = True,
) -> None:
    """Folds constants, applies each op's simplifications and drops dead code.

    `keep-values` leaves out those of TensorFlow's simplifications that can change a result, such
    as `a >= b` for `!(a < b)`. With `jax-kernels`, XLA folds the ops that NumPy cannot, one by one.
    """
    if region_simplify not in _REGION_MODES:
        raise Error(f"region-simplify is one of {', '.join(_REGION_MODES)}, not {region_simplify}")
    converged = apply_patterns(
        op,
        *([_kernel_folder] if jax_kernels else []),
        *([] if keep_values else [inexact_canonicalizer]),
        canonicalizer,
        top_down=top_down,
        max_iterations=_UNTIL_CONVERGED if max_iterations < 0 else max_iterations,
        simplify_regions=region_simplify != "disabled",
    )
    if test_convergence and not converged:
        raise op.error(f"was still changing after {max_iterations} rounds of canonicalization")


@_kernel_folder("tf.*")
def _fold_by_kernel(op: Operation, b: Rewriter) -> Rewrite:
    if op.spec.constant or (folded := fold_constants(op, evaluate_by_kernel)) is None:
        return None
    pairs = zip(op.result_types, folded, strict=True)
    return [b.value("tf.Const", (), type, value=value) for type, value in pairs]
