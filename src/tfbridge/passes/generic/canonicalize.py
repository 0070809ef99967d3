from tfbridge.errors import Error
from tfbridge.ir import Operation, apply_patterns, canonicalizer, operation_pass

_REGION_MODES = ("disabled", "normal")
_UNTIL_CONVERGED = 1 << 30


@operation_pass("canonicalize")
def canonicalize(
    op: Operation,
    *,
    test_convergence: bool = False,
    max_iterations: int = 10,
    top_down: bool = True,
    region_simplify: str = "normal",
) -> None:
    """Folds constants, applies each op's simplifications and drops dead code."""
    if region_simplify not in _REGION_MODES:
        raise Error(f"region-simplify is one of {', '.join(_REGION_MODES)}, not {region_simplify}")
    converged = apply_patterns(
        op,
        canonicalizer,
        top_down=top_down,
        max_iterations=_UNTIL_CONVERGED if max_iterations < 0 else max_iterations,
        simplify_regions=region_simplify != "disabled",
    )
    if test_convergence and not converged:
        raise op.error(f"was still changing after {max_iterations} rounds of canonicalization")
