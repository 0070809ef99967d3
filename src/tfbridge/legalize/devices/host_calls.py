"""Calls from a device to its host, as custom calls that the runtime ties to Python functions.

A call's first operand and result are a token: zero, unless the host has failed.
"""

from collections.abc import Sequence

from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.stablehlo.custom_calls import (
    CUSTOM_CALL,
    HOST_TARGET,
    RECEIVED,
    RECV_KEY,
    SEND_KEY,
    TURN_KEY,
)
from tfbridge.ir import ComplexType, Operation, Type, Value, f32, f64, i1, ui8
from tfbridge.legalize.structure import most_precise, stored_type, structural_lowering
from tfbridge.passes.replicas.marks import ANNOUNCES, HOST_CALL, SENT

FAULT = "outside compilation failed on a host"


@structural_lowering(HOST_CALL)
def _host_call(b: HloBuilder, op: Operation) -> Sequence[Value]:
    if SENT not in op.attributes:
        raise Declined("has neither a host to call nor a host_func")
    operands = list(map(most_precise, op.operands[: 1 + op.attributes[SENT]]))
    types = list(map(stored_type, op.result_types))
    if not all(each.type.is_static for each in (*operands, *op.results)):
        raise Declined("is outside compilation whose results have shapes that depend on data")
    attributes = {
        "call_target_name": HOST_TARGET,
        "has_side_effect": True,
        SEND_KEY: op.attributes["send_key"],
        RECV_KEY: op.attributes["recv_key"],
        RECEIVED: tuple(types[1:]),
    }
    if ANNOUNCES in op.attributes:
        attributes[TURN_KEY] = op.attributes[ANNOUNCES]
    return b.create(CUSTOM_CALL, operands, types, attributes).results


def bytes_type(type: Type) -> Type:
    """Results come back as bytes, since JAX would narrow 64-bit numbers."""
    return type.with_element(ui8).with_shape([type.size * type.dtype.itemsize])


def from_bytes(b: HloBuilder, data: Value, type: Type) -> Value:
    width = type.dtype.itemsize
    if not type.size:
        return b.constant(0, type)
    if isinstance(type.element, ComplexType):
        parts = type.with_element(f32 if width == 8 else f64)
        both = from_bytes(b, data, parts.with_shape([type.size, 2]))
        halves = [b.reshape(b.slice_along(both, 1, range(n, n + 1)), type.dims) for n in (0, 1)]
        return b.hlo("complex", halves, type)
    rows = b.reshape(data, (*type.dims, width) if width > 1 else type.dims)
    return b.convert(rows, i1) if type.element is i1 else b.hlo("bitcast_convert", [rows], type)
