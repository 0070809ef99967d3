"""Whether a function's batches may be cut and joined: proved once for a shape, and cached."""

from collections.abc import Sequence
from typing import NamedTuple

from tfbridge.compiler.progress import announce
from tfbridge.executor import writes_state
from tfbridge.ir import Shape
from tfbridge.runtime.definition import Artifact, Artifacts, Definition


class Independence(NamedTuple):
    """Holds if no state is written, and each row's answer depends on that row alone."""

    obstacle: str
    """Why that could not be proved; empty if it was."""
    row_bytes: int
    """What one row takes in the largest tensor whose shape is known."""


def independence(
    artifacts: Artifacts, shapes: Sequence[Shape], unsettled: Sequence[str]
) -> Independence:
    if artifacts.uses_user_kernels:
        return Independence("it uses a kernel of your own", 0)
    return Independence(*artifacts.get(prove_independence, tuple(shapes), unsettled).manifest)


def prove_independence(
    definition: Definition, shapes: Sequence[Shape], unsettled: Sequence[str]
) -> Artifact:
    """On the general tier's graph before it is tuned, which needs no JAX."""
    from tfbridge.compiler.general import can_be_tuned, executor_obstacle
    from tfbridge.compiler.running import run_passes
    from tfbridge.partition.row_independence import prove_rows_independent
    from tfbridge.passes.specialize.lift_weights import escaped

    announce("checking that rows are independent")
    module = definition.import_module()
    if obstacle := executor_obstacle(module):
        return Artifact([obstacle, 0])
    if writes_state(module):
        return Artifact(["it writes state", 0])
    if not can_be_tuned(module):
        return Artifact(["it has TensorFlow 1's references or control flow", 0])
    run_passes(
        module, f"tfbridge-simplify-general{{unsettled={','.join(map(escaped, unsettled))}}}"
    )
    return Artifact(list(prove_rows_independent(module, shapes)))
