"""Whether a function's batches may be cut and joined: proved once for a shape, and cached."""

from collections.abc import Sequence
from typing import NamedTuple

from tfbridge.compiler.plans import Declined
from tfbridge.compiler.progress import announce
from tfbridge.ir import Shape
from tfbridge.runtime.definition import Artifact, Artifacts, Definition


class Independence(NamedTuple):
    """Holds if no state is written, and each row's answer depends on that row alone."""

    obstacle: str
    """Why that could not be proved; empty if it was."""
    row_bytes: int
    """What one row takes in the largest tensor whose shape is known."""


def independence(artifacts: Artifacts, shapes: Sequence[Shape]) -> Independence:
    if artifacts.uses_user_kernels:
        return Independence("it uses a kernel of your own", 0)
    return Independence(*artifacts.get(prove_independence, tuple(shapes)).manifest)


def prove_independence(definition: Definition, shapes: Sequence[Shape]) -> Artifact:
    from tfbridge.compiler.annotations import is_for_tpus
    from tfbridge.partition.row_independence import prove_rows_independent

    if is_for_tpus(definition.import_module()):
        return Artifact(["it is written for several devices", 0])
    if isinstance(flattened := definition.flatten(), Declined):
        return Artifact([flattened.reason, 0])
    if any(each.kind == "state" for each in flattened.interface.arguments):
        return Artifact(["it writes variables", 0])
    announce("checking that rows are independent")
    return Artifact(list(prove_rows_independent(flattened.module.clone(), shapes)))
