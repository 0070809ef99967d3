"""Splitting a function between the host and XLA."""

from collections.abc import Callable

from tfbridge.analysis.callees import functions_reached
from tfbridge.analysis.constant_arguments import constant_arguments
from tfbridge.compiler.annotations import bridged
from tfbridge.compiler.progress import announce
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.names import ENTRY_FUNCTION
from tfbridge.dialects.tf.variables import (
    ASSIGN,
    IS_INITIALIZED,
    LOCAL,
    READ,
    RESOURCE_NAME,
)
from tfbridge.errors import plural
from tfbridge.ir import Block, CompileError, Operation, Region, erase_dead_ops, error_at
from tfbridge.ir.gc_pause import paused_gc
from tfbridge.kernels.runners import runs_in_numpy
from tfbridge.legalize.services import constant_operands
from tfbridge.partition.host_ops import (
    HOST_REASON,
    NO_LOWERING,
    describe_ops,
    host_ops,
)
from tfbridge.partition.refusals import forbidden_reason
from tfbridge.passes.replicas.marks import REPLICAS

# Each leaves more of TensorFlow 1 to the executor than the last.
_ATTEMPTS = ("", "keep-references", "keep-references keep-dataflow")
_PROMOTED = (READ, ASSIGN, IS_INITIALIZED, LOCAL, "tf.VariableShape")


def split(import_module: Callable[[], Operation], open_control_flow: bool) -> Operation:
    """A module for the host executor, in which each cluster is a function."""
    announce("partitioning")
    for kept in _ATTEMPTS:
        module, options = bridged(import_module()), f"{kept} open-control-flow={open_control_flow}"
        func.main_of(module).attributes.setdefault(ENTRY_FUNCTION, {})
        try:
            with paused_gc():
                run_passes(module, f"tfbridge-split-for-host{{{options.strip()}}}")
        except CompileError:
            if kept == _ATTEMPTS[-1]:
                raise
        else:
            break
    erase_dead_ops(func.main_of(module))
    for op in module.walk(tf_device.LAUNCH):
        if HOST_REASON in op.attributes and op.attributes.get(REPLICAS, 1) > 1:
            raise op.error(f"runs replicas, but {op.attributes[HOST_REASON]}")
    return module


def _searched_operands(op: Operation) -> list[int]:
    """Those whose contents, which are data rather than sizes, decide the shape of a result."""
    return constant_operands(op) if op.name in traits.DATA_DEPENDENT_SHAPE else []


def needs_host(main: Operation) -> bool:
    """Of a flattened function. Passes may yet rewrite an op that only lacks a lowering."""
    if any(each.dtype == object for each in main.body.terminator.operand_types):
        return True
    marks = func.argument_attributes(main)
    if any(RESOURCE_NAME not in marks[n] for n in constant_arguments(main, _searched_operands)):
        return True
    return any(
        reason != NO_LOWERING or runs_in_numpy(op) or forbidden_reason(op.name)
        for op, reason in host_ops(main).items()
    )


def strictly_host_ops(module: Operation) -> dict[Operation, str]:
    """Of a split module: the ops that compiling it whole would not get rid of either."""
    return {
        op: forbidden_reason(op.name) or reason
        for function in func.functions(module)
        for op, reason in host_ops(function).items()
        if op.spec.dialect == "tf" and op.name not in _PROMOTED
    }


def refusal_of_host_ops(import_module: Callable[[], Operation]) -> CompileError | None:
    """For a function that must do without the host."""
    try:
        found = strictly_host_ops(split(import_module, open_control_flow=False))
    except CompileError:
        return None
    if not found:
        return None
    message = f"XLA cannot compile {plural(len(found), 'op')}, and host fallback is off"
    return error_at(next(iter(found)).location, message, *describe_ops(found.items()))


def module_of(function: Operation) -> Operation:
    """A new module whose `@main` is a copy of an outlined function."""
    parent = function.parent_op
    assert parent is not None
    module = Operation(parent.name, regions=[Region(Block())], location=parent.location)
    main = function.clone()
    main.attributes["sym_name"] = "main"
    main.attributes.pop("sym_visibility", None)
    module.body.append(main)
    for callee in functions_reached([function]):
        if callee is not function:
            module.body.append(callee.clone())
    return module
