"""The dialect's names, and reading a module that follows its conventions."""

from tfbridge.dialects.func import FUNC, RETURN, argument_attributes, has_body
from tfbridge.dialects.tf.types import ResourceType, string
from tfbridge.ir import Operation, TensorType, lookup_symbol

ASSET = "tf_saved_model.asset"
GLOBAL_TENSOR = "tf_saved_model.global_tensor"
SESSION_INITIALIZER = "tf_saved_model.session_initializer"

SEMANTICS = "tf_saved_model.semantics"
UNDER_CONSTRUCTION = "tf_saved_model.under_construction"
EXPORTED_NAMES = "tf_saved_model.exported_names"
INITIALIZER_TYPE = "tf_saved_model.initializer_type"
BOUND_INPUT = "tf_saved_model.bound_input"
INDEX_PATH = "tf_saved_model.index_path"

RESTORE_OP, INIT_OP = "restore_op", "init_op"
"""The types of initializer: one restores the variables, the other sets up tables and the rest."""


def has_semantics(module: Operation) -> bool:
    return SEMANTICS in module.attributes


def exported_names(op: Operation) -> tuple[str, ...]:
    """Of a function or a global tensor."""
    names: tuple[str, ...] = op.attributes.get(EXPORTED_NAMES, ())
    return names


def is_exported(op: Operation) -> bool:
    return bool(exported_names(op))


def exported_functions(module: Operation) -> dict[str, Operation]:
    """By each of their exported names. Initializers are among them."""
    return {name: op for op in module.body if op.name == FUNC for name in exported_names(op)}


def global_tensors(module: Operation) -> list[Operation]:
    return [op for op in module.body if op.name == GLOBAL_TENSOR]


def is_mutable(global_tensor: Operation) -> bool:
    return "is_mutable" in global_tensor.attributes


def bound_inputs(function: Operation) -> dict[int, Operation]:
    """By argument number, the global tensor or asset that an argument stands for."""
    return {
        number: symbol
        for number, attributes in enumerate(argument_attributes(function))
        if BOUND_INPUT in attributes
        and (symbol := lookup_symbol(function, attributes[BOUND_INPUT])) is not None
    }


def bound_input_type(symbol: Operation) -> TensorType:
    """The type of an argument that is bound to this global tensor or asset."""
    if symbol.name == ASSET:
        return TensorType((), string)
    return TensorType((), ResourceType((symbol.attributes["type"],)))


def session_initializer(module: Operation) -> Operation | None:
    return next((op for op in module.body if op.name == SESSION_INITIALIZER), None)


def initializers(module: Operation) -> list[Operation]:
    """The functions to run once after loading, in order."""
    listing = session_initializer(module)
    references = listing.attributes["initializers"] if listing else ()
    return [function for each in references if (function := lookup_symbol(module, each))]


def does_nothing(function: Operation) -> bool:
    return has_body(function) and all(op.name in (RETURN, "tf.NoOp") for op in function.body)
