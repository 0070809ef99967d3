"""The ops of the `tf_device` dialect: their rules and their simplifications."""

from tfbridge.dialects.func import FUNC
from tfbridge.dialects.tf_device.replicate import SIZES, Replicate
from tfbridge.dialects.tf_device.structure import (
    CLUSTER,
    CLUSTER_FUNC,
    LAUNCH,
    LAUNCH_FUNC,
    PARALLEL_EXECUTE,
    RECEIVE,
    REMOTE_RUN,
    REPLICATE,
    RETURN,
    SEND,
    bypass_results,
)
from tfbridge.errors import plural
from tfbridge.ir import (
    Dialect,
    Operation,
    Rewrite,
    Rewriter,
    SymbolRef,
    Type,
    canonicalizer,
    i32,
    lookup_symbol,
    spell_types,
    verifier,
)
from tfbridge.ir.types import shapes_compatible

dialect = Dialect("tf_device")
dialect.declare("cluster", operands=0, regions=1, single_block=True, properties="policy")
dialect.declare("launch", operands=0, regions=1, single_block=True, properties="device")
dialect.declare("parallel_execute", operands=0, regions=None, single_block=True)
dialect.declare("replicate", regions=1, single_block=True, properties=f"devices n {SIZES}")
dialect.declare("cluster_func", properties="func")
dialect.declare("launch_func", properties="device func")
dialect.declare("remote_run", properties="callee host")
dialect.declare("send", operands=1, results=0, properties="dst_host key")
dialect.declare("receive", operands=0, results=1, properties="key src_host")
dialect.declare("return", results=0, terminator=True, pure=True)


@verifier(LAUNCH, LAUNCH_FUNC, CLUSTER_FUNC, REMOTE_RUN, SEND, RECEIVE)
def _verify_attributes(op: Operation) -> None:
    for name in sorted(op.spec.properties):
        op.required(name, SymbolRef if name in ("func", "callee") else str)


@verifier(CLUSTER_FUNC)
def _verify_callee(op: Operation) -> None:
    callee = lookup_symbol(op, op.attributes["func"])
    if callee is None or callee.name != FUNC:
        raise op.error(f"calls @{op.attributes['func'].name}, but no function has that name")


@verifier(CLUSTER, LAUNCH, REPLICATE, PARALLEL_EXECUTE)
def _verify_regions(op: Operation) -> None:
    if not op.regions:
        raise op.error("needs a region to run")
    for number, region in enumerate(op.regions):
        if not region.blocks or region.entry.terminator.name != RETURN:
            raise op.error(f"needs one block in region {number}, which ends with '{RETURN}'")


@verifier(PARALLEL_EXECUTE)
def _verify_parallel_execute(op: Operation) -> None:
    returned = [type for region in op.regions for type in region.entry.terminator.operand_types]
    if returned != op.result_types:
        raise op.error(
            f"gives ({spell_types(op.result_types)}), but its regions together return "
            f"({spell_types(returned)})"
        )


def _agree(first: Type, second: Type) -> bool:
    return first.element is second.element and shapes_compatible(first.shape, second.shape)


@verifier(REPLICATE)
def _verify_replica_counts(op: Operation) -> None:
    n = op.attributes.get("n")
    if not isinstance(n, int) or getattr(n, "type", None) is not i32 or n < 2:
        raise op.error("needs a number of replicas, n, that is an i32 of 2 or more")
    for alias, names in op.required("devices", dict, {}).items():
        if not isinstance(names, tuple) or not all(isinstance(each, str) for each in names):
            raise op.error(f"needs a list of device names for {alias}")
        if len(names) != n:
            raise op.error(f"has {plural(len(names), 'device')} for {alias}, but {n:d} replicas")
    match op.attributes.get(SIZES):
        case (int(spread), int(packed)) if 0 <= spread == len(op.operands) - packed and packed >= 0:
            if spread % n:
                raise op.error(f"cannot share {spread} replicated operands among {n:d} replicas")
            if (wanted := spread // n + packed) != len(op.body.arguments):
                raise op.error(f"has operands for {plural(wanted, 'block argument')}")
        case _:
            raise op.error(f"needs {SIZES} that count its replicated and its packed operands")
    returned = len(op.body.terminator.operands)
    if len(op.results) != n * returned:
        raise op.error(f"has {plural(len(op.results), 'result')} for {n:d} times {returned} values")


@verifier(REPLICATE)
def _verify_replica_types(op: Operation) -> None:
    replicate = Replicate(op)
    for argument in op.body.arguments:
        for operand in replicate.operands(argument):
            if not _agree(operand.type, argument.type):
                raise op.error(
                    f"passes {operand.type} to block argument {argument.index}, a {argument.type}"
                )
    for number, type in enumerate(op.body.terminator.operand_types):
        for result in replicate.results(number):
            if not _agree(result.type, type):
                raise op.error(f"returns {type} for result {result.index}, a {result.type}")


@canonicalizer(LAUNCH)
def _drop_empty_launch(op: Operation, b: Rewriter) -> Rewrite:
    end = op.body.terminator
    is_empty = end is op.body.first and len(end.operands) == len(op.results)
    return list(end.operands) if is_empty else None


@canonicalizer(CLUSTER)
def _bypass_cluster(op: Operation, b: Rewriter) -> Rewrite:
    """Strings that a cluster only hands back need not enter it, where XLA could not hold them."""
    end = op.body.terminator
    if len(end.operands) != len(op.results):
        return None
    return bypass_results(op, lambda value: value.type.element.text == "!tf_type.string") or None
