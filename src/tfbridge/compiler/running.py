"""Running a pipeline as `load` does."""

from contextlib import AbstractContextManager, nullcontext

# By name, since a search for their flags would load every pass there is.
import tfbridge.compiler.pipelines.execution
import tfbridge.compiler.pipelines.hosting  # noqa: F401
from tfbridge.dialects import tf
from tfbridge.dialects.tf.evaluation import FALLBACK_EVALUATOR
from tfbridge.ir import Operation
from tfbridge.ir.pass_manager import PassManager, parse_pipeline
from tfbridge.ir.passes import Pass


def run_passes(module: Operation, pipeline: str) -> None:
    def without_slow_folding(action: Pass, _: Operation) -> AbstractContextManager[None]:
        # XLA folds what is left in the one compilation that follows, not in one for each op.
        return FALLBACK_EVALUATOR.provided(None) if action.flag == "canonicalize" else nullcontext()

    with tf.KEEP_VALUES.provided(True):
        PassManager(False, [without_slow_folding]).run(module, parse_pipeline(pipeline))
