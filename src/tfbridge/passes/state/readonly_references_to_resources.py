"""TensorFlow's upgrade of TF1 variables, for those that are only read."""

from tfbridge.dialects.tf.types import without_ref
from tfbridge.dialects.tf.variables import named_variable
from tfbridge.ir import Builder, Operation, function_pass
from tfbridge.passes.state.references_to_resources import replace_reference


@function_pass("tf-readonly-references-to-resources")
def readonly_references_to_resources(function: Operation) -> None:
    """Swaps each VariableV2, which only Identity ops may use, for a handle and reads."""
    for op in function.walk("tf.VariableV2"):
        for user in op.users:
            if user.name != "tf.Identity":
                raise op.error(
                    f"is used by '{user.name}', so it is not only read",
                    "tfbridge-references-to-resources converts any reference variable",
                )
        if op.is_used:
            handle = named_variable(Builder.before(op), _name(op), without_ref(op.result.type))
            replace_reference(op.result, handle)
        op.erase()


def _name(variable: Operation) -> str:
    """A variable, or else its reader, asks to be placed with itself."""
    holders = (op for op in (variable, *variable.users) if "_class" in op.attributes)
    if (holder := next(holders, None)) is None:
        if not (shared_name := variable.attributes.get("shared_name")):
            raise variable.error("has no name: it needs the attribute shared_name or _class")
        return str(shared_name)
    classes = holder.attributes["_class"]
    places = [each for each in classes if isinstance(each, str) and each.startswith("loc:@")]
    if len(places) != 1:
        raise variable.error(f"needs one 'loc:@' entry in _class to name it, not {len(places)}")
    return places[0].removeprefix("loc:@")
