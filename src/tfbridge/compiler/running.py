"""Running a pipeline as `load` does."""

# By name, since a search for their flags would load every pass there is.
import tfbridge.compiler.pipelines.execution
import tfbridge.compiler.pipelines.hosting  # noqa: F401
from tfbridge.compiler.dumps import dumped
from tfbridge.ir import Operation, run_pipeline


def run_passes(module: Operation, pipeline: str) -> None:
    """As `opt` would, but with no verifier between the passes."""
    with dumped(module, pipeline):
        run_pipeline(module, pipeline, verify_each=False)
