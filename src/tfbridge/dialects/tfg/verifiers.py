"""What makes graphs, functions and their nodes well formed."""

import itertools
from collections.abc import Sequence

from tfbridge.dialects.func.ops import verify_signature
from tfbridge.dialects.func.signatures import argument_attributes, function_type, result_attributes
from tfbridge.dialects.tf import FuncAttr, PlaceholderAttr, compatible
from tfbridge.dialects.tf.agreement import check_agree
from tfbridge.dialects.tf.graph_attributes import VersionAttr
from tfbridge.dialects.tf_type import control, opaque_tensor
from tfbridge.dialects.tfg.functions import RegionAttr, find_function
from tfbridge.dialects.tfg.ops import (
    CASE,
    CONDITION,
    CONTROL_ATTRIBUTES,
    FOR,
    FUNC,
    FUNCTIONAL_OPS,
    GET_RESULT,
    GRAPH,
    IF,
    REGION_OPS,
    RETURN,
    WHILE,
    YIELD,
    Form,
    controls,
    data,
    data_types,
)
from tfbridge.errors import plural
from tfbridge.ir import (
    Attribute,
    Block,
    FunctionType,
    Operation,
    Region,
    TensorType,
    Type,
    Value,
    i1,
    i32,
    region_flow,
    region_verifier,
    verifier,
)


def _may_be(first: Type, second: Type) -> bool:
    return opaque_tensor in (first, second) or compatible(first, second)


def _same_element(first: Type, second: Type) -> bool:
    return opaque_tensor in (first, second) or compatible(first.element, second.element)


def _check_tensor(op: Operation, what: str, values: Sequence[Value], element: Type) -> None:
    """Of the first of `values`."""
    type = values[0].type if values else None
    if type is not opaque_tensor and not (isinstance(type, TensorType) and type.element is element):
        raise op.error(f"needs a tensor of {element} as {what}, but has {type or 'none'}")


def _is_list_of(value: Attribute, kind: type) -> bool:
    return isinstance(value, tuple) and all(isinstance(each, kind) for each in value)


@verifier("tfg.*")
def _verify_controls_come_last(op: Operation) -> None:
    for noun, values in (("operand", op.operands), ("result", op.results)):
        for number, (before, value) in enumerate(itertools.pairwise(values), 1):
            if before.type is control and value.type is not control:
                raise op.error(f"has data as {noun} {number}, after a control; controls come last")


@verifier(GRAPH)
def _verify_graph(op: Operation) -> None:
    if not isinstance(op.attributes.get("version"), VersionAttr):
        raise op.error("needs a #tf_type.version as its attribute version")
    if not op.regions[0].blocks or op.body.arguments:
        raise op.error("needs one block, with no arguments")


@verifier(FUNC)
def _verify_function(op: Operation) -> None:
    if not op.regions[0].blocks or op.body.terminator.name != RETURN:
        raise op.error(f"needs a body that ends with '{RETURN}'")
    verify_signature(op)
    arguments = op.body.arguments
    if len(arguments) % 2 or controls(arguments) != arguments[1::2]:
        raise op.error("needs arguments in pairs: a value, and then its control")
    results = function_type(op).results
    returned = op.body.terminator.operands
    handed = [value.type for value in returned[: len(results)]] + data_types(
        returned[len(results) :]
    )
    check_agree(op, ("what it returns", handed), ("its signature", results), _may_be)


@verifier(RETURN)
def _verify_return(op: Operation) -> None:
    given, count = op.attributes.get(CONTROL_ATTRIBUTES), len(controls(op.operands))
    if not _is_list_of(given, dict) or len(given or ()) != count:
        raise op.error(
            f"returns {plural(count, 'control')}, "
            f"and needs a dictionary for each in its attribute {CONTROL_ATTRIBUTES}"
        )


@verifier(GET_RESULT)
def _verify_get_result(op: Operation) -> None:
    if {*op.operand_types, *op.result_types} != {opaque_tensor}:
        raise op.error(f"works on {opaque_tensor} only")
    name, number = op.attributes.get("name"), op.attributes.get("number")
    if not isinstance(name, str) or not isinstance(number, int) or number < 0:
        raise op.error("needs the name of an output, and a number within it")


@verifier(CONDITION)
def _verify_condition(op: Operation) -> None:
    _check_tensor(op, "its answer", op.operands, i1)


def _check_steering(op: Operation, form: Form) -> None:
    # A GraphDef's If may test a value of any type, which it then states.
    stated = op.attributes.get("Tcond") if op.name in IF.names() else None
    for number, element in enumerate([stated] if isinstance(stated, Type) else form.leading):
        _check_tensor(op, f"operand {number}", op.operands[number:], element)
    if len(controls(op.results)) != 1:
        raise op.error("needs one control, as its last result")
    if form is WHILE:
        op.required("parallel_iterations", int)


def _check_attributes(
    op: Operation, form: Form, keys: Sequence[str], kind: type, noun: str
) -> None:
    """The functions of a functional op are required; all attributes of a region op are optional."""
    for key in keys:
        if (value := op.attributes.get(key)) is None and op.name in REGION_OPS:
            continue
        if not (_is_list_of(value, kind) if form is CASE else isinstance(value, kind)):
            each = ", for each branch," if form is CASE else ""
            raise op.error(f"needs {noun}{each} in its attribute {key}")
        if op.name in REGION_OPS and (count := len(form.gather(op, keys))) != len(op.regions):
            raise op.error(f"has {plural(len(op.regions), 'region')}, but {key} lists {count}")


@verifier(*FUNCTIONAL_OPS)
def _verify_functional(op: Operation) -> None:
    form = FUNCTIONAL_OPS[op.name]
    if any(isinstance(each, PlaceholderAttr) for each in op.attributes.values()):
        return  # It cannot be judged until its generic function is instantiated.
    _check_steering(op, form)
    _check_attributes(op, form, form.functions, FuncAttr, "a #tf_type.func")
    inputs, results = data_types(op.operands[len(form.leading) :]), data_types(op.results)
    for key, label, types in zip(
        ("T", "T") if form.is_loop else ("Tin", "Tout"),
        ("its inputs", "its results"),
        (inputs, results),
        strict=True,
    ):
        if (listed := op.attributes.get(key)) is not None and opaque_tensor not in types:
            if not _is_list_of(listed, Type):
                raise op.error(f"needs a list of types as its attribute {key}")
            check_agree(op, (label, types), (f"its attribute {key}", listed), _same_element)
    if opaque_tensor in (*inputs, *results) and _is_generic(op.enclosing(FUNC)):
        return  # Each may stand for any number of values.
    if form is FOR:
        inputs = [TensorType(None, i32), *inputs]
    for number, callee in enumerate(form.gather(op, form.functions)):
        wanted = [TensorType(None, i1)] if form is WHILE and number == 0 else results
        _check_callee(op, callee.name, inputs, wanted)


def _is_generic(function: Operation | None) -> bool:
    return function is not None and "generic" in function.attributes


def _takes_lists(function: Operation) -> bool:
    described = (*argument_attributes(function), *result_attributes(function))
    return any("tfg.number_attr" in each or "tfg.type_list_attr" in each for each in described)


def _check_callee(op: Operation, name: str, inputs: list[Type], results: Sequence[Type]) -> None:
    """The function may be missing: a graph need not come with its library."""
    function = find_function(op, name)
    signature = function.attributes.get("function_type") if function else None
    if function and isinstance(signature, FunctionType) and not _takes_lists(function):
        check_agree(
            op, ("its inputs", inputs), (f"@{name}'s arguments", signature.inputs[::2]), _may_be
        )
        check_agree(
            op, ("what it expects", results), (f"@{name}'s results", signature.results), _may_be
        )


@verifier(*REGION_OPS)
def _verify_region_op(op: Operation) -> None:
    form = REGION_OPS[op.name]
    _check_steering(op, form)
    if not form.is_loop and len(data(op.operands)) > 1:
        raise op.error("takes one value; its regions use outer values directly")
    _check_attributes(op, form, form.call_attributes, dict, "a dictionary")
    _check_attributes(op, form, form.preserved, RegionAttr, "a #tfg.region_attrs")
    for number, preserved in enumerate(form.gather(op, form.preserved)):
        block = _checked_block(op, form, number)
        if preserved is not None:
            _check_preserved(op, number, block, preserved)


def _checked_block(op: Operation, form: Form, number: int) -> Block:
    region, ending = op.regions[number], CONDITION if form is WHILE and number == 0 else YIELD
    if not region.blocks or region.entry.terminator.name != ending:
        raise op.error(f"needs region {number} to end with '{ending}'")
    arguments = region.entry.arguments
    if arguments and not form.is_loop:
        raise op.error(f"has arguments on branch {number}, which takes none")
    if len(arguments) % 2 or controls(arguments) != arguments[len(arguments) // 2 :]:
        raise op.error(f"needs region {number} to take its values, and then a control for each")
    if form is FOR:
        _check_tensor(op, "the first argument of its body", arguments, i32)
    return region.entry


def _check_preserved(op: Operation, number: int, block: Block, preserved: RegionAttr) -> None:
    end = block.terminator
    for noun, count, listed in (
        ("argument", len(block.arguments) // 2, preserved.arguments),
        ("result", 1 if end.name == CONDITION else len(data(end.operands)), preserved.results),
    ):
        if count != len(listed):
            raise op.error(
                f"has {plural(count, noun)} in region {number}, "
                f"but preserves the attributes of {len(listed)}"
            )


@region_verifier(*REGION_OPS)
def _verify_edges(op: Operation) -> None:
    def place(region: Region | None, otherwise: str) -> str:
        return otherwise if region is None else f"region {numbers[region]}"

    numbers = {region: number for number, region in enumerate(op.regions)}
    for edge in region_flow.edges_of(op):
        sent = f"what comes from {place(edge.source, 'its operands')}", data_types(edge.values)
        taken = place(edge.target, "its results"), data_types(edge.receivers)
        check_agree(op, sent, taken, _same_element)
