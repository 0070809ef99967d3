"""Turning a SavedModel's module into one of pure functions."""

from collections.abc import Mapping

from tfbridge.dialects import func, tf_saved_model
from tfbridge.dialects.tf.variables import RESOURCE_NAME
from tfbridge.dialects.tf_saved_model.structure import does_nothing
from tfbridge.dialects.tfbridge import NAME
from tfbridge.ir import Attribute, Operation, is_public, module_pass, symbol_name
from tfbridge.passes.state.promote_resources_to_args import promote_resources_to_args

INITIAL_VALUE = "tfbridge.initial_value"
EXPORTED_NAMES = "tfbridge.exported_names"


@module_pass("tfbridge-promote-global-tensors")
def promote_global_tensors(module: Operation) -> None:
    """Makes the variables of every public function arguments and results, and ends SavedModel form.

    Such an argument has `tf.resource_name`, and the saved value in `tfbridge.initial_value`. Inputs
    and outputs keep their names in `tfbridge.name`. An initializer that does something stays, as a
    function to call first.
    """
    idle = [op for op in tf_saved_model.initializers(module) if does_nothing(op)]
    public = [op for op in func.functions(module) if is_public(op) and func.has_body(op)]
    for function in public:
        _unbind(function)
    for op in list(module.body.ops):
        if op in idle or op.spec.dialect == "tf_saved_model":
            op.erase()
    module.attributes.pop(tf_saved_model.SEMANTICS, None)
    if names := [symbol_name(each) for each in public if each not in idle]:
        promote_resources_to_args(module, functions=names, strict=True)


def _unbind(function: Operation) -> None:
    arguments = list(map(_named, func.argument_attributes(function)))
    for number, symbol in tf_saved_model.bound_inputs(function).items():
        if symbol.name != tf_saved_model.GLOBAL_TENSOR:
            raise symbol.error(
                "is a file, which StableHLO cannot read", "run the model with `load`"
            )
        del arguments[number][tf_saved_model.BOUND_INPUT]
        arguments[number][RESOURCE_NAME] = symbol_name(symbol)
        if "value" in symbol.attributes:
            arguments[number][INITIAL_VALUE] = symbol.attributes["value"]
    func.set_argument_attributes(function, arguments)
    func.set_result_attributes(function, list(map(_named, func.result_attributes(function))))
    function.attributes.pop(tf_saved_model.INITIALIZER_TYPE, None)
    if names := function.attributes.pop(tf_saved_model.EXPORTED_NAMES, None):
        function.attributes[EXPORTED_NAMES] = names


def _named(attributes: Mapping[str, Attribute]) -> dict[str, Attribute]:
    marks = dict(attributes)
    if path := marks.pop(tf_saved_model.INDEX_PATH, None):
        marks[NAME] = "/".join(str(int(key) if isinstance(key, int) else key) for key in path)
    return marks
