"""Whether a function can be one XLA program, as far as can be told before shapes are known."""

from tfbridge.analysis.constant_arguments import constant_arguments
from tfbridge.compiler.driver import Flattened
from tfbridge.compiler.plans import Compilability, Declined
from tfbridge.dialects import func
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calls import REGION_CONTROL_FLOW
from tfbridge.dialects.tf.libraries import library_of
from tfbridge.dialects.tf.op_defs import op_def
from tfbridge.dialects.tf.variables import RESOURCE_NAME
from tfbridge.ir import Operation
from tfbridge.legalize.passes.split_stages import deciding_results
from tfbridge.legalize.services import constant_operands
from tfbridge.partition.host_ops import host_ops, is_final
from tfbridge.partition.refusals import forbidden_reason


def compilability(flattened: Flattened | Declined) -> Compilability:
    if isinstance(flattened, Declined):
        return Compilability(None, flattened.reason, has_structure=True, has_deciding_loop=False)
    main = func.main_of(flattened.module)
    has_structure = any(main.walk(*REGION_CONTROL_FLOW, *traits.CONTAINER))
    has_deciding_loop = bool(deciding_results(main))
    return Compilability(flattened.interface, _obstacle(main), has_structure, has_deciding_loop)


def _obstacle(main: Operation) -> str:
    for op, reason in host_ops(main).items():
        is_foreign = library_of(op.name) or not op_def(op.name)  # No pass rewrites such an op.
        if is_final(op, reason) or forbidden_reason(op) or is_foreign:
            return f"'{op.name}' {reason}"
    if any(each.dtype == object for each in main.body.terminator.operand_types):
        return "an output holds strings"
    marks = func.argument_attributes(main)
    if any(RESOURCE_NAME not in marks[n] for n in constant_arguments(main, _searched_operands)):
        return "the data in an input decides a shape"
    return ""


def _searched_operands(op: Operation) -> list[int]:
    """Those whose contents, which are data rather than sizes, decide the shape of a result."""
    return constant_operands(op) if op.name in traits.DATA_DEPENDENT_SHAPE else []
