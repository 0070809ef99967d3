"""Freezing of a SavedModel's assets."""

from tfbridge.dialects import func, tf, tf_saved_model
from tfbridge.ir import Builder, Operation, module_pass, to_bytes
from tfbridge.passes.state.editing import drop_arguments


@module_pass("tf-saved-model-freeze-assets")
def freeze_assets(module: Operation) -> None:
    """Gives table initializers their assets' file names as constants, not as arguments."""
    for function in func.functions(module) if tf_saved_model.has_semantics(module) else ():
        unused = set()
        for number, symbol in tf_saved_model.bound_inputs(function).items():
            if symbol.name != tf_saved_model.ASSET:
                continue
            argument = function.body.arguments[number]
            if any(map(_initializes_table, argument.users)):
                b = Builder.at_start(function.body, symbol.location)
                filename = tf.constant(b, [to_bytes(symbol.attributes["filename"])], tf.string)
                argument.replace_uses(filename, _initializes_table)
            if not argument.use_count:
                unused.add(number)
        drop_arguments(function.body, unused)


def _initializes_table(op: Operation) -> bool:
    return op.name == "tf.InitializeTableFromTextFileV2"
