"""Ops that carry a program, or call back from a device to its host."""

from functools import lru_cache

from tfbridge.dialects import func
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.calls import find_function
from tfbridge.dialects.tf.dimensions import checks
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import as_listed_in, as_stated, stated_shapes
from tfbridge.dialects.tf.traits import family
from tfbridge.errors import plural
from tfbridge.ir import CompileError, FunctionType, Operation, parse_module, spell_attribute

HOST_FUNCTION = "host_func"

shape_rule("tf.XlaRecv", "tf.XlaRecvFromHost", "tf.XlaCustomCall", "tf.InfeedDequeue")(as_stated)
shape_rule("tf.XlaCustomCallV2")(as_listed_in("result_shapes"))
shape_rule(*family("InfeedDequeueTuple OutfeedDequeueTuple*"))(as_listed_in("shapes"))


def host_function(op: Operation) -> Operation | None:
    """The `host_func` of a verified `tf._XlaHostComputeMlir`; None if its module is empty.

    It is parsed afresh, in a module of its own, so the caller may change or move it.
    """
    text = op.attributes.get("host_mlir_module")
    return _parse_host_function(text) if text else None


def _parse_host_function(text: str) -> Operation:
    try:
        module = parse_module(text, "host_mlir_module", allow_unregistered=True)
    except CompileError as error:
        reason = error.diagnostics[0]
        where = reason.location.describe()
        raise Invalid(f"has a module that cannot be read: {reason.message} ({where})") from None
    function = module.body.symbol(HOST_FUNCTION)
    if function is None or function.name != func.FUNC:
        raise Invalid(f"has a host_mlir_module with no function @{HOST_FUNCTION}")
    return function


@lru_cache(maxsize=256)
def _host_signature(text: str) -> FunctionType:
    """The verifier runs after every pass."""
    return func.function_type(_parse_host_function(text))


@checks("tf._XlaHostComputeMlir")
def _check_host_compute(op: Operation) -> None:
    if not (text := op.attributes.get("host_mlir_module")):
        return
    signature = _host_signature(text)
    if len(signature.inputs) != len(op.operands):
        given = plural(len(op.operands), "operand")
        raise Invalid(f"has {given}, but its @{HOST_FUNCTION} takes {len(signature.inputs)}")
    if len(signature.results) != len(op.results):
        given = plural(len(op.results), "result")
        raise Invalid(f"has {given}, but its @{HOST_FUNCTION} returns {len(signature.results)}")


@shape_rule("tf.XlaHostCompute")
def _host_compute_rule(op: Operation, known: Known) -> list[Inferred]:
    """A graph for shape inference overrides the stated shapes."""
    if find_function(op, op.attributes.get("shape_inference_graph")):
        return [None] * len(op.results)
    return stated_shapes(op, "shapes")


@checks("tf.XlaCallModule")
def _check_call_module(op: Operation) -> None:
    for reference in op.attributes.get("function_list", ()):
        if find_function(op, reference) is None:
            raise Invalid(f"lists {spell_attribute(reference)}, but no function has that name")
