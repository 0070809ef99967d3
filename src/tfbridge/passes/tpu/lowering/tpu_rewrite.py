"""The bridge's last main step: from clusters to the ops of the TPU runtime."""

from collections import defaultdict
from collections.abc import Sequence

from tfbridge.analysis.tpu import markers
from tfbridge.analysis.tpu.dataflow import (
    ASSERT_COMPILED,
    COMPILE,
    EXECUTE,
    PARTITIONED_INPUT,
    PARTITIONED_OUTPUT,
)
from tfbridge.analysis.tpu.host_transfers import PROGRAM_KEY, PROGRAM_KEY_TYPE
from tfbridge.analysis.tpu.markers import core_alias
from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.devices import device_of, module_devices
from tfbridge.dialects.tf_device import Replicate
from tfbridge.formats import protos
from tfbridge.ir import Builder, Operation, Region, TensorType, Value, from_bytes, i64, module_pass
from tfbridge.ir.dominance import is_available
from tfbridge.passes.tpu.lowering.compile_metadata import build_metadata
from tfbridge.passes.tpu.lowering.programs import program_text
from tfbridge.passes.tpu.lowering.shards import Shards
from tfbridge.passes.tpu.topology import Assignment, assign_devices, host_alias

_STATUS = TensorType((), tf.string)
_RESULT_PLACEHOLDER = "tf.TPUCompilationResult"


@module_pass("tf-tpu-rewrite")
def tpu_rewrite(module: Operation, *, tpu_compile_metadata_debug: bool = False) -> None:
    """Replaces each TPU `cluster_func` by ops that compile its function and execute the program.

    The compile op holds the function as the text of a module, and a `TPUCompileMetadataProto`: in
    text format with the option, for reading only. With several cores for a replica, each executes
    its part in a `parallel_execute`, and tiled values are split before it and joined after it.
    """
    module_devices(module)
    for function in func.functions(module):
        placeholders: dict[str, list[Operation]] = defaultdict(list)
        for op in function.walk(_RESULT_PLACEHOLDER):
            placeholders[str(op.attributes.get(markers.COMPILATION_STATUS))].append(op)
        clusters = list(filter(_is_for_tpu, function.walk(tf_device.CLUSTER_FUNC)))
        for cluster in clusters:
            waiting = placeholders.pop(cluster.attributes[markers.REPLICATION_INFO], [])
            _rewrite(cluster, waiting, tpu_compile_metadata_debug)
        for op in function.walk(_RESULT_PLACEHOLDER):
            op.erase_if_unused()
        if clusters:
            _drop_partitioning(function)


def _is_for_tpu(cluster: Operation) -> bool:
    markers.check_markers(cluster)
    return bool(cluster.attributes.get(markers.COMPILE_DEVICE_TYPE) == "TPU")


def _rewrite(cluster: Operation, placeholders: list[Operation], readable: bool) -> None:
    parallel = _enclosing_parallel_execute(cluster)
    replicate = cluster.enclosing(tf_device.REPLICATE)
    assignment = assign_devices(cluster, Replicate(replicate).n if replicate else 1)
    outer = parallel or cluster
    b = Builder(outer.block, outer, cluster.location)
    status, *programs = _compile(b, cluster, assignment, readable)
    _check_status(b, status, placeholders, assignment.compilation_device)
    for key in parallel.walk(PROGRAM_KEY) if parallel else ():
        key.replace(programs[:1])

    shards = Shards(cluster, len(programs))
    devices = _name_devices(replicate, assignment)
    launches = [
        tf_device.wrap_in_launch(b.create(EXECUTE, [*operands, program], types), device)
        for operands, program, types, device in zip(
            shards.inputs(b), programs, shards.output_types(), devices, strict=True
        )
    ]
    shards.replace_outputs(b, _run_together(b, launches, cluster, parallel))
    outer.erase()


def _enclosing_parallel_execute(cluster: Operation) -> Operation | None:
    parallel = cluster.enclosing(tf_device.PARALLEL_EXECUTE)
    if parallel and (cluster.parent_op is not parallel or len(cluster.block.ops) != 2):
        raise cluster.error("must be all that is in its region of the parallel_execute round it")
    return parallel


def _compile(
    b: Builder, cluster: Operation, assignment: Assignment, readable: bool
) -> Sequence[Value]:
    """The status, and then the key of each core's program."""
    metadata = build_metadata(cluster, assignment)
    text = protos.to_text(metadata) if readable else from_bytes(metadata.SerializeToString())
    attributes = {"metadata": text, "mlir_module": program_text(calls.function_of(cluster, "func"))}
    shapes = [
        b.value("tf.Shape", [operand], TensorType((None,), i64))
        for operand in cluster.operands
        if not operand.type.is_static
    ]
    types = [_STATUS, *[PROGRAM_KEY_TYPE] * metadata.num_cores_per_replica]
    compile = b.create(COMPILE, shapes, types, attributes)
    return tf_device.wrap_in_launch(compile, assignment.compilation_device).results


def _check_status(b: Builder, status: Value, placeholders: list[Operation], device: str) -> None:
    checked = status
    for op in placeholders:
        # An identity keeps the placeholder's name, under which the status may be fetched.
        named = Builder(b.block, b.anchor, op.location)
        checked = named.value("tf.Identity", [checked], _STATUS, device=device_of(op) or device)
        op.result.replace_uses(status, lambda user: is_available(status, user))
        if op.is_used:  # A failure ends the step at the assertion, so other users see success.
            op.replace_uses([tf.constant(Builder.before(op), b"", tf.string)])
        op.erase()
    tf_device.wrap_in_launch(b.create(ASSERT_COMPILED, [checked]), device)


def _name_devices(replicate: Operation | None, assignment: Assignment) -> list[str]:
    """What to launch each core on. A replicate is told what these names stand for."""
    cores = range(len(assignment.tpus[0]))
    if replicate is None:
        return [assignment.devices(core)[0] for core in cores]
    replicate.attributes["devices"] = {
        **Replicate(replicate).devices,
        **{core_alias(core): tuple(assignment.devices(core)) for core in cores},
        **{host_alias(core): tuple(assignment.hosts(core)) for core in cores},
    }
    return [core_alias(core) for core in cores]


def _run_together(
    b: Builder, launches: list[Operation], cluster: Operation, parallel: Operation | None
) -> Sequence[Sequence[Value]]:
    """Runs the cores beside each other and the host's regions, and returns each core's results.

    Afterwards the users of `parallel` use the new op, or the cluster itself.
    """
    before: list[Region] = []
    after: list[Region] = []
    kept: list[Value] = []
    if parallel is not None:
        side, old_groups = before, tf_device.region_results(parallel)
        for region, results in zip(parallel.regions, old_groups, strict=True):
            if region is cluster.block.parent:
                side = after
                for result, value in zip(results, region.entry.terminator.operands, strict=True):
                    result.replace_uses(value)
            else:
                side.append(region.take())
                kept += results
    if len(launches) == 1 and not before and not after:
        return [launches[0].results]
    cores = [tf_device.returning([each], each.results, b.location) for each in launches]
    together = tf_device.build_parallel_execute(b, [*before, *cores, *after])
    groups = tf_device.region_results(together)
    start, end = len(before), len(before) + len(cores)
    others = [result for group in (*groups[:start], *groups[end:]) for result in group]
    for old, new in zip(kept, others, strict=True):
        old.replace_uses(new)
    return groups[start:end]


def _drop_partitioning(function: Operation) -> None:
    for op in reversed(list(function.walk(PARTITIONED_INPUT, PARTITIONED_OUTPUT))):
        if op.is_used:
            side = "feed" if op.name == PARTITIONED_INPUT else "take a result of"
            raise op.error(f"must directly {side} a TPU computation, and nothing else")
        op.erase()
