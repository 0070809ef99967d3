"""The hand-over of the work on weights from the compiler to the runtime."""

from tfbridge.analysis.weights import PREPARE
from tfbridge.ir import Operation, lookup_symbol, module_pass, to_text

PREPARATION = "tfbridge.preparation"


@module_pass("tfbridge-serialize-preparation")
def serialize_preparation(module: Operation) -> None:
    """Moves `@prepare` into the attribute `tfbridge.preparation`, as text, which is not lowered."""
    if prepare := lookup_symbol(module, PREPARE):
        module.attributes[PREPARATION] = to_text(prepare.detach())
