"""Tuning a function for the general tier, whose shapes stay open."""

from tfbridge.ir import pipeline


@pipeline("tfbridge-tune-general")
def tune_general(*, vector_bits: int = 0) -> list[str]:
    """Chooses the forms that the executor runs fastest, and sets the work on weights aside."""
    return ["tfbridge-fold-batch-norm", "tfbridge-split-preparation"]
