"""The last step for replicated programs: from numbers of replicas to a mesh of devices."""

import numpy as np

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.stablehlo.custom_calls import CUSTOM_CALL, KEY, host_calls
from tfbridge.ir import (
    UNIT,
    Block,
    DenseElements,
    OpaqueAttribute,
    Operation,
    TensorType,
    Value,
    function_pass,
    ui32,
)
from tfbridge.legalize.devices.divergence import ALL_TO_ALL, COLLECTIVES, PERMUTE, REPLICA_ID
from tfbridge.legalize.devices.host_calls import bytes_type, from_bytes
from tfbridge.legalize.devices.mesh import REPLICA, Mesh, mesh_of
from tfbridge.legalize.native.collectives import GROUPS, PAIRS, all_reduce

_RETURN = "sdy.return"
_NUMBER = TensorType((), ui32)


@function_pass("tfbridge-assign-devices")
def assign_devices(function: Operation) -> None:
    """Restates replicas as one axis of a Shardy mesh, which is partitioned manually.

    Collectives then name devices. Of the cores that reach a host call together, one makes it.
    """
    mesh = mesh_of(function)
    for op in function.walk(*COLLECTIVES):
        _name_devices(op, mesh)
    for number, call in enumerate(host_calls(function)):
        call.attributes[KEY] = str(number)
        _call_once(call, mesh)
    for number, op in enumerate(function.walk(*COLLECTIVES), 1):
        channel = f"#stablehlo.channel_handle<handle = {number}, type = 1>"
        op.attributes["channel_handle"] = OpaqueAttribute(channel)
        if op.name not in (ALL_TO_ALL, PERMUTE):
            op.attributes["use_global_device_ids"] = UNIT
    if mesh.replicas > 1:
        _partition_manually(function, mesh)


def _name_devices(op: Operation, mesh: Mesh) -> None:
    name, replicas = PAIRS if op.name == PERMUTE else GROUPS, np.arange(mesh.replicas)
    rows = op.attributes[name].array
    if op.name == PERMUTE:
        fits = bool(np.isin(rows, replicas).all())
    else:
        rows = rows if rows.size else replicas[None]
        fits = np.array_equal(np.sort(rows, None), replicas)
        fits &= op.attributes.get("split_count", rows.shape[1]) == rows.shape[1]
    if not fits:
        raise op.error(f"has the {name} {rows.tolist()}, which do not fit {mesh.replicas} replicas")
    op.attributes[name] = DenseElements(mesh.devices_of(rows))


def _call_once(call: Operation, mesh: Mesh) -> None:
    """A new first operand is the device's number. All but a replica's first core get zeros."""
    outer = b = HloBuilder.before(call)
    operands = list(call.operands)
    if mesh.cores > 1:
        b = HloBuilder.at_end(Block(call.operand_types), call.location)
        operands = list(b.block.arguments)
    device = b.hlo("partition_id", (), _NUMBER) if mesh.size > 1 else b.scalar(0, ui32)
    types = map(bytes_type, call.result_types)
    data = b.create(CUSTOM_CALL, [device, *operands], types, call.attributes).results
    if mesh.cores > 1:
        groups = np.arange(mesh.size).reshape(-1, mesh.cores)
        data = tuple(all_reduce(b, each, "maximum", groups) for each in data)
        b.create(_RETURN, data)
        axes = mesh.core_axes if mesh.replicas > 1 else mesh.axes
        data = mesh.manual_computation(outer, axes, call.operands, b.block).results
    call.replace([from_bytes(outer, *pair) for pair in zip(data, call.result_types, strict=True)])


def _partition_manually(function: Operation, mesh: Mesh) -> None:
    outer = function.body
    b = HloBuilder.at_end(Block(outer.argument_types), function.location)
    if asking := list(function.walk(REPLICA_ID)):
        number = _replica_number(b, mesh)
        for op in asking:
            op.replace([number])
    location = outer.terminator.location
    b.create(_RETURN, b.inline_block(outer, b.block.arguments))
    outside = HloBuilder.at_end(outer, location)
    outside.create(
        func.RETURN, mesh.manual_computation(outside, [REPLICA], outer.arguments, b.block).results
    )


def _replica_number(b: HloBuilder, mesh: Mesh) -> Value:
    """A device may ask for its own number only where no axis is left to the partitioner."""
    if mesh.cores == 1:
        return b.hlo("partition_id", (), _NUMBER)
    inner = HloBuilder.at_end(Block(), b.location)
    inner.create(_RETURN, [inner.divide(inner.hlo("partition_id", (), _NUMBER), mesh.cores)])
    return mesh.manual_computation(b, mesh.core_axes, (), inner.block).result
