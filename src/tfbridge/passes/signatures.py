"""What a function must be for a pass to change its arguments and results."""

from tfbridge.dialects import func, tf_saved_model
from tfbridge.ir import Operation


def check_one_block(function: Operation) -> None:
    if len(function.regions[0].blocks) > 1 or function.body.terminator.name != func.RETURN:
        raise function.error(
            "must be one block that ends in func.return",
            "run tfbridge-raise first, which makes conditionals and loops of its branches",
        )


def check_not_exported(function: Operation) -> None:
    if tf_saved_model.is_exported(function):
        raise function.error(
            "is exported by a SavedModel, which fixes its arguments and results",
            "run tfbridge-promote-global-tensors first, which ends SavedModel form",
        )
