"""Clean-up of a SavedModel's initializers, once its variables come from a checkpoint."""

from tfbridge.dialects import tf_saved_model
from tfbridge.dialects.tf.variables import HANDLE
from tfbridge.ir import Operation, module_pass


@module_pass("tf-saved-model-remove-vars-in-session-initializer")
def remove_vars_in_session_initializer(module: Operation) -> None:
    """Strips from the initializers all that depends on a variable, and what only served that."""
    for function in tf_saved_model.initializers(module):
        block = function.body
        doomed: set[Operation] = set()
        for op in block.without_terminator:
            inside = (op, *op.walk())
            sources = (value.op for value in op.nested_operands())
            if any(each.name == HANDLE for each in inside) or not doomed.isdisjoint(sources):
                doomed.add(op)
        suppliers: set[Operation | None] = set()
        for op in reversed(block.without_terminator):
            if op in doomed or (op in suppliers and not op.is_used):
                suppliers.update(value.op for value in op.nested_operands())
                op.erase()
