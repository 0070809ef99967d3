"""Running the bridge's output: the ops that compile and execute programs, and the host's transfers.

The executions of all replicas and cores of a program meet, and the last to arrive runs it for all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tfbridge.analysis.side_effects import PARALLEL_IDS
from tfbridge.analysis.tpu import dataflow as ops
from tfbridge.analysis.tpu.host_transfers import DEVICE_ORDINAL, key_position
from tfbridge.analysis.tpu.markers import core_alias
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.variables import HANDLE, READ
from tfbridge.executor.planner import (
    Planner,
    Reader,
    Results,
    Starter,
    coroutine_planner,
    op_planner,
)
from tfbridge.executor.programs import (
    ELSEWHERE,
    Channel,
    Execution,
    ServedElsewhere,
    device_of,
    type_key,
)
from tfbridge.executor.steps import Registers
from tfbridge.executor.tasks import current_task
from tfbridge.ir import Array, Operation, Type, Value, from_bytes
from tfbridge.ir.types import shapes_compatible
from tfbridge.kernels.cells import Cell
from tfbridge.kernels.context import shared_name


@op_planner(ops.COMPILE)
def _compile(planner: Planner, op: Operation) -> Reader:
    """XLA itself waits for the execution, whose operands may decide shapes by their values."""
    results = [np.array(b"", object), *planner.executor.programs.keys_for(op)]
    return lambda registers: results


@op_planner(ops.ASSERT_COMPILED)
def _assert_compiled(planner: Planner, op: Operation) -> Reader:
    read = planner.reader(op.operands)

    def check(registers: Registers) -> Sequence[Array]:
        if status := read(registers)[0].item():
            raise Invalid(f"finds that compilation has failed: {from_bytes(status)!r}")
        return ()

    return check


@coroutine_planner(ops.EXECUTE, ops.EXECUTE_AND_UPDATE)
def _execute(planner: Planner, op: Operation) -> Starter:
    read, programs = planner.reader(op.operands), planner.executor.programs
    reads, updates = ops.updated_variables(op) if op.name == ops.EXECUTE_AND_UPDATE else ((), {})
    origins = {n: cell for n, each in enumerate(op.operands) if (cell := _origin(planner, each))}
    device, stated = _placement(op), _stated_replica(op)
    kept = [n for n in range(len(op.results) + len(updates)) if n not in updates]
    checks = [_checker([type]) for type in op.result_types]
    unused: dict[int | None, frozenset[int]] = {}

    def execute(registers: Registers) -> Results:
        *operands, key = read(registers)
        cells = {number: _cell(operands[number]) for number in reads}
        for number, cell in cells.items():
            operands[number] = cell.read()
        replica = current_task().replica
        own = replica.number if replica else stated
        if own not in unused:
            unused[own] = frozenset(kept[r.index] for r in op.results if not _is_used(r, own))
        execution = Execution(own, device_of(device), operands, origins | cells, unused[own])
        results = yield from programs.execute(key, execution)
        if len(results) != len(checks) + len(updates):
            raise Invalid(f"does not fit its program, which gives it {len(results)} results")
        for position, source in updates.items():
            cells[source].write(results[position])
        for position, check in zip(kept, checks, strict=True):
            if position not in execution.unused:
                check([results[position]])
        return [results[position] for position in kept]

    return execute


def _is_used(value: Value, replica: int | None) -> bool:
    """By more than the regions that hand it on. Often only the first replica's is."""
    for user, number in value.uses:
        owner = user.parent_op
        if owner is None or user.name != tf_device.RETURN:
            return True
        if owner.name == tf_device.REPLICATE:
            if replica is None or tf_device.Replicate(owner).results(number)[replica].use_count:
                return True
            continue
        groups = tf_device.region_results(owner)
        group = next(g for g, r in zip(groups, owner.regions, strict=True) if r.entry is user.block)
        if _is_used(group[number], replica):
            return True
    return False


def _cell(handle: Array) -> Cell:
    if handle.ndim or not isinstance(cell := handle.item(), Cell):
        raise Invalid("lists an operand that is no variable in device_var_reads_indices")
    return cell


def _origin(planner: Planner, value: Value) -> Cell | None:
    """The variable that it was read from."""
    read = ops.source_of(value).defined_by(READ)
    variable = read and ops.source_of(read.operands[0]).defined_by(HANDLE)
    return planner.executor.context.variable(shared_name(variable)) if variable else None


def _placement(op: Operation) -> str:
    devices = (each.attributes.get("device") for each in (op, *op.ancestors()))
    return next((each for each in devices if each and isinstance(each, str)), "")


def _stated_replica(op: Operation) -> int | None:
    """What remains of a replicate that has become islands, as in `r0:1,p0:0`."""
    branches = (each.partition(":") for each in str(op.attributes.get(PARALLEL_IDS, "")).split(","))
    return next((int(n) for group, _, n in branches if group[:1] == "r" and n.isdecimal()), None)


def _checker(types: Sequence[Type]) -> Callable[[Sequence[Array]], Sequence[Array]]:
    """What refuses values from a device that are not of these types."""
    accepted: object = None

    def check(values: Sequence[Array]) -> Sequence[Array]:
        nonlocal accepted
        if (found := [*map(type_key, values)]) != accepted:
            if len(values) != len(types):
                raise Invalid(f"expects {len(types)} values, but the device gives {len(values)}")
            for value, type in zip(values, types, strict=True):
                if value.dtype != type.dtype or not shapes_compatible(value.shape, type.shape):
                    given = f"{value.dtype}{list(value.shape)}"
                    raise Invalid(f"expects {type}, but the device gives {given}")
            accepted = found
        return values

    return check


def _channel(planner: Planner, op: Operation, to_host: bool) -> Callable[[Registers], Channel]:
    read = planner.reader(op.operands[key_position(op) :])
    programs, device = planner.executor.programs, _placement(op)
    is_v2 = len(op.operands) > key_position(op) + 1
    key, stated = op.attributes["key"], op.attributes.get("device_ordinal", 0)
    lone: tuple[Array, Channel] | None = None
    """A program with one replica has one channel, whatever the ordinal."""

    def channel(registers: Registers) -> Channel:
        nonlocal lone
        operands, known = read(registers), lone
        if known and known[0] is operands[0]:
            return known[1]
        program, ordinal = programs.find(operands[0])[0], operands[1].item() if is_v2 else stated
        found = Channel(program.address(device_of(device).task, int(ordinal)), key, to_host)
        if program.runnable.replicas == 1:
            lone = operands[0], found
        return found

    return channel


@coroutine_planner(*traits.HOST_RECEIVE)
def _receive(planner: Planner, op: Operation) -> Starter:
    channel, check = _channel(planner, op, to_host=True), _checker(op.result_types)
    expects_any = bool(op.results)

    def receive(registers: Registers) -> Results:
        if (message := (yield channel(registers)) if expects_any else ()) is ELSEWHERE:
            raise ServedElsewhere("a result of outside compilation stays in another process")
        return check(message)

    return receive


@op_planner(*traits.HOST_SEND)
def _send(planner: Planner, op: Operation) -> Reader:
    channel = _channel(planner, op, to_host=False)
    read = planner.reader(op.operands[: key_position(op)])

    def send(registers: Registers) -> Sequence[Array]:
        if values := read(registers):
            current_task().rendezvous.put(channel(registers), values)
        return ()

    return send


@op_planner(DEVICE_ORDINAL)
def _device_ordinal(planner: Planner, op: Operation) -> Reader:
    alias = core_alias(op.attributes.get("logical_core", 0))

    def ordinal(registers: Registers) -> Sequence[Array]:
        if (replica := current_task().replica) is None:
            raise Invalid("is in no replicate")
        number = device_of(alias).id
        return [np.array(replica.number if number is None else number, np.int64)]

    return ordinal


# XLA chooses the layouts of a program's operands, and converts to them as it takes those.


@op_planner(ops.GET_LAYOUT)
def _layout(planner: Planner, op: Operation) -> Reader:
    return lambda registers: [np.zeros(0, np.int64)]


@op_planner(ops.COPY_WITH_LAYOUT, ops.RESHARD)
def _relayout(planner: Planner, op: Operation) -> Reader:
    return planner.reader(op.operands[: len(op.results)])
