"""Running a pipeline as `load` does."""

import tfbridge.compiler.pipelines  # noqa: F401
from tfbridge.compiler.dumps import dumped
from tfbridge.ir import Operation, run_pipeline


def run_passes(module: Operation, pipeline: str) -> None:
    """As `opt` would, but with no verifier between the passes."""
    with dumped(module, pipeline):
        run_pipeline(module, pipeline, verify_each=False)
