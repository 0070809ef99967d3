"""Fusion of variable accesses into the op that executes a TPU program."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tfbridge.analysis.resource_aliases import UNKNOWN_RESOURCE, ResourceAliasAnalysis
from tfbridge.analysis.tpu.dataflow import (
    EXECUTE,
    EXECUTE_AND_UPDATE,
    drop_parallel_results,
    launch_of,
    only_assignment,
    outer_result,
    parent_named,
)
from tfbridge.dialects import tf, tf_device
from tfbridge.dialects.tf.devices import device_of, device_of_value
from tfbridge.dialects.tf.types import handles
from tfbridge.dialects.tf.variables import READ
from tfbridge.ir import Builder, Operation, Value, module_pass

_Accesses = dict[Operation, int]
"""Reads with the operand that each gives, or assignments with the result that each takes."""


@module_pass("tf-tpu-merge-variables-with-execute")
def tpu_merge_variables_with_execute(module: Operation) -> None:
    """Folds the reads and writes round a `TPUExecute` into a `TPUExecuteAndUpdateVariables`.

    The program can then update variables in place. A variable must be on the device that executes
    (in a replicate it is taken to be), with no other access between its own and the execution.
    """
    aliases = ResourceAliasAnalysis(module)
    for execute in module.walk(EXECUTE):
        if (launch := launch_of(execute)) is None:
            continue
        outer = parent_named(launch, tf_device.PARALLEL_EXECUTE) or launch
        reads = _reads(execute, outer, device_of(launch))
        if _repeats_a_variable(reads):
            continue
        reads = _undisturbed(reads, _ops_from(outer, forwards=False), aliases)
        writes = _writes(launch, outer, {read.operands[0] for read in reads})
        if reads and not _repeats_a_variable(writes):
            writes = _undisturbed(writes, _ops_from(outer, forwards=True), aliases)
            _merge(execute, launch, outer, reads, writes)


def _reads(execute: Operation, outer: Operation, device: str) -> _Accesses:
    is_replicated = parent_named(outer, tf_device.REPLICATE) is not None
    reads: _Accesses = {}
    for number, operand in enumerate(execute.operands):
        read = operand.defined_by(READ)
        if read is None or read.block is not outer.block:
            continue
        if is_replicated or (device and device_of_value(read.operands[0]) == device):
            if read in reads:
                return {}
            reads[read] = number
    return reads


def _writes(launch: Operation, outer: Operation, variables: set[Value]) -> _Accesses:
    return {
        assign: result.index
        for result in launch.results
        if (assign := only_assignment(outer_result(result)))
        and assign.block is outer.block
        and assign.operands[0] in variables
    }


def _repeats_a_variable(accesses: _Accesses) -> bool:
    return len({access.operands[0] for access in accesses}) < len(accesses)


def _ops_from(start: Operation, forwards: bool) -> Iterator[Operation]:
    op: Operation | None = start
    while op is not None and (op := op.next if forwards else op.previous):
        yield op


@dataclass
class _Touched:
    """The resources that the ops passed so far may use."""

    aliases: ResourceAliasAnalysis
    ids: set[int] = field(default_factory=set)

    def add(self, op: Operation) -> None:
        for handle in handles(op.nested_operands()):
            self.ids |= self.aliases.ids(handle)

    def __contains__(self, handle: Value) -> bool:
        if self.aliases.is_unknown(handle) or UNKNOWN_RESOURCE in self.ids:
            return bool(self.ids)
        return not self.ids.isdisjoint(self.aliases.ids(handle))


def _undisturbed(
    accesses: _Accesses, outwards: Iterable[Operation], aliases: ResourceAliasAnalysis
) -> _Accesses:
    """Those that can move to the execution, from which `outwards` leads to them."""
    waiting, blocked, touched = set(accesses), set(), _Touched(aliases)
    for op in outwards:
        if not waiting:
            break
        if op in waiting and op.operands[0] in touched:
            blocked.add(op)
        is_harmless = op.name == READ and next(iter(accesses)).name == READ
        if not is_harmless:
            touched.add(op)
        waiting.discard(op)
    return {access: number for access, number in accesses.items() if access not in blocked}


def _merge(
    execute: Operation, launch: Operation, outer: Operation, reads: _Accesses, writes: _Accesses
) -> None:
    operands = list(execute.operands)
    for number, operand in enumerate(operands):
        if tf.is_resource(operand.type):
            raise execute.error(
                f"takes a resource as operand {number}, which was not lifted out of its cluster"
            )
    for read, number in reads.items():
        operands[number] = read.operands[0]
    updates = {assign.operands[0]: number for assign, number in writes.items()}
    attributes = {
        "device_var_reads_indices": tuple(reads.values()),
        "device_var_updates_indices": tuple(updates.get(read.operands[0], -1) for read in reads),
    }
    stored, numbers = {assign.operands[1] for assign in writes}, set(writes.values())
    for assign in writes:
        assign.erase()
    if outer is not launch:
        drop_parallel_results(outer, stored)
    launch.set_results([result for result in launch.results if result.index not in numbers])
    b = Builder.before(execute)
    merged = b.create(EXECUTE_AND_UPDATE, operands, launch.result_types, attributes)
    launch.body.terminator.set_operands(merged.results)
    execute.erase()
    for read in reads:
        read.erase_if_unused()
