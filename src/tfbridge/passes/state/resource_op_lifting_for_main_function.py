"""Scalar promotion of variables in a whole program, in place of its clusters."""

from tfbridge.dialects import func
from tfbridge.dialects.tf.names import MAIN
from tfbridge.ir import Operation, module_pass, symbol_name
from tfbridge.passes.signatures import check_one_block
from tfbridge.passes.state.variables.lifting import Lifter


@module_pass("tf-resource-op-lifting-for-main-function")
def resource_op_lifting_for_main_function(module: Operation) -> None:
    """Pulls the reads and writes of variables out of the calls and control flow in @main."""
    for function in func.functions(module):
        if symbol_name(function) == MAIN:
            check_one_block(function)
            Lifter(module).lift_inside(function)
