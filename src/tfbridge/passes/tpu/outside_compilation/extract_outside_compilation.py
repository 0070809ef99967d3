"""The general step of outside compilation. `transfers.py` does it for one cluster."""

from tfbridge.analysis.tpu.host_transfers import DEVICE_ORDINAL
from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf_device.structure import returned_values
from tfbridge.ir import Builder, Operation, Value, module_pass
from tfbridge.passes.tpu.outside_compilation.mapping import MAPPED, is_mapped
from tfbridge.passes.tpu.outside_compilation.marks import is_marked
from tfbridge.passes.tpu.outside_compilation.transfers import Extraction, can_travel
from tfbridge.passes.tpu.topology import core_hosts, host_device


@module_pass("tf-extract-outside-compilation", "tf-tpu-extract-outside-compilation")
def extract_outside_compilation(module: Operation, *, strict: bool = False) -> None:
    """Runs the host ops of a cluster beside it, in a `parallel_execute`, linked by transfers.

    The host gets a copy of each conditional and loop that holds host ops, and follows the device
    through it. Ops tagged `_xla_map_outside_compilation` run once for each core, on its shard.
    With `strict`, the numbers that a replica returns pass through its device, and so reach every
    process.
    """
    for cluster in module.walk(tf_device.CLUSTER):
        if marked := [op for op in cluster.walk() if is_marked(op)]:
            _check_marks(cluster, marked)
            mapped = is_mapped(marked[0])
            _return_through_device(cluster, strict and bool(cluster.enclosing(tf_device.REPLICATE)))
            extraction = Extraction(cluster, host_device(cluster))
            extraction.run()
            others = _launches_for_other_cores(cluster, extraction.launch) if mapped else []
            _run_in_parallel(cluster, extraction.launch, others)
        for type in cluster.result_types:
            if not can_travel(type):
                raise cluster.error(f"returns a {type}, which XLA cannot produce")
    for op in module.walk():
        op.attributes.pop(OUTSIDE_COMPILATION, None)


def _check_marks(cluster: Operation, marked: list[Operation]) -> None:
    for op in marked:
        if any(map(is_marked, op.ancestors())):
            raise op.error("is marked for outside compilation inside an op that is marked too")
        if is_mapped(op) != is_mapped(marked[0]):
            raise op.error(f"is in a cluster where only some of the host ops have {MAPPED}")
        if is_mapped(op) and op.parent is not cluster.body:
            raise op.error(f"cannot have {MAPPED} inside control flow")


def _return_through_device(cluster: Operation, all_numbers: bool) -> None:
    """No host has the whole of a mapped result: the device must put the shards together."""
    end = cluster.body.terminator
    for number, value in enumerate(end.operands):
        if (op := value.op) is None:
            continue
        if is_mapped(op) or (all_numbers and is_marked(op) and value.type.dtype != object):
            end.set_operand(number, Builder.before(end).value("tf.Identity", [value], value.type))


def _launches_for_other_cores(cluster: Operation, first: Operation) -> list[Operation]:
    launches = []
    for core, host in enumerate(core_hosts(cluster)[1:], start=1):
        launch = Builder.before(cluster).clone(first)
        launch.attributes["device"] = host
        for op in launch.walk():
            if op.name == DEVICE_ORDINAL:
                op.attributes["logical_core"] = core
            elif "_xla_has_host_transfer" in op.attributes and "device_ordinal" in op.attributes:
                op.attributes["device_ordinal"] = core
        launches.append(launch)
    return launches


def _run_in_parallel(cluster: Operation, launch: Operation, others: list[Operation]) -> None:
    """The results that the host computes come first, and from its launch."""
    sources: dict[Operation, dict[Value, Value]] = {launch: {}, cluster: {}}
    for result, value in zip(cluster.results, returned_values(cluster), strict=True):
        sources[launch if value.block is launch.body else cluster][result] = value
    position: dict[Operation | None, int] = {op: number for number, op in enumerate(launch.body)}
    sources[launch] = dict(sorted(sources[launch].items(), key=lambda pair: position[pair[1].op]))
    for op, returned in sources.items():
        op.body.terminator.set_operands(returned.values())
        op.set_results(returned)
    results = [*launch.results, *cluster.results]
    b = Builder.after(cluster)
    sides = (launch, *others, cluster)
    parallel = tf_device.build_parallel_execute(
        b, [tf_device.returning([op], op.results, cluster.location) for op in sides]
    )
    for old, new in zip(results, parallel.results, strict=True):
        old.replace_uses(new, lambda user: not parallel.contains(user))
