"""The bridge's first main step: from marks on ops to regions."""

from collections import defaultdict
from functools import cmp_to_key

from tfbridge.analysis.producers import producers_beside
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.analysis.tpu.dataflow import METADATA
from tfbridge.analysis.tpu.markers import COMPILE_DEVICE_TYPE, REPLICATION_INFO, check_markers
from tfbridge.dialects import func, tf_device
from tfbridge.ir import Block, Builder, Operation, module_pass
from tfbridge.passes.tpu.clustering.cleanup_cluster_attributes import drop_placement
from tfbridge.passes.tpu.clustering.replication import drop_replication_ops, replicate_cluster

_Computations = dict[Block, dict[str, Operation]]
"""For each block, the metadata op of each computation in it."""


@module_pass("tf-tpu-cluster-formation")
def tpu_cluster_formation(module: Operation) -> None:
    """Gathers the ops of each TPU computation into a `tf_device.cluster`.

    The cluster takes the attributes of the computation's `TPUReplicateMetadata`. With several
    replicas it goes in a `tf_device.replicate`, which stands for the replicated inputs and
    outputs. Other ops that lay among its own end up before it, or after it if they depend on it.
    """
    # Equal constants get merged, whatever they were marked with. They are sunk into clusters later.
    for constant in module.walk("tf.Const"):
        constant.attributes = {"value": constant.attributes["value"]}
    computations = _take_metadata(module)
    effects = SideEffectAnalysis(module)
    for function in func.functions(module):
        pending = list(function.regions[0].blocks)
        while pending:
            if (block := pending.pop()) in computations:
                _form_clusters(block, computations[block], effects)
            else:
                pending += [each for op in block for each in op.blocks]
        drop_replication_ops(function)


def _take_metadata(module: Operation) -> _Computations:
    computations: _Computations = defaultdict(dict)
    for op in (op for function in func.functions(module) for op in function.walk(METADATA)):
        if not (name := op.required(REPLICATION_INFO, str)):
            raise op.error(f"needs the name of its computation in {REPLICATION_INFO}")
        if computations[op.block].setdefault(name, op) is not op:
            raise op.error(f"is the second one for the computation '{name}'")
        op.erase()
    return dict(computations)


def _form_clusters(
    block: Block, metadata: dict[str, Operation], effects: SideEffectAnalysis
) -> None:
    owner = block.parent_op
    assert owner is not None
    for name, ops in _members(block, owner).items():
        if name not in metadata:
            owner.warn(f"holds ops of the computation '{name}', but no {METADATA} for it")
            continue
        # Forming an earlier cluster may have moved some of them.
        ops.sort(key=cmp_to_key(lambda first, second: -1 if first.is_before(second) else 1))
        cluster = _gather(ops, effects)
        cluster.attributes |= metadata[name].attributes
        cluster.attributes[COMPILE_DEVICE_TYPE] = "TPU"
        cluster.attributes.pop("name", None)
        replicate_cluster(cluster, cluster.attributes.pop("num_replicas"))


def _members(block: Block, owner: Operation) -> dict[str, list[Operation]]:
    members: dict[str, list[Operation]] = defaultdict(list)
    device_types = set()
    for op in block:
        device_type = op.attributes.get(COMPILE_DEVICE_TYPE, "")
        if REPLICATION_INFO in op.attributes or device_type not in ("", "CPU", "GPU"):
            check_markers(op)
        if device_type:
            device_types.add(device_type)
        if device_type == "TPU":
            members[op.attributes[REPLICATION_INFO]].append(op)
    if len(device_types) > 1:
        listed = " and ".join(sorted(device_types))
        raise owner.error(f"has ops to compile for {listed} in one block, which takes one type")
    return members


def _gather(ops: list[Operation], effects: SideEffectAnalysis) -> Operation:
    """The cluster takes the place of the last op."""
    followers = _followers(ops, effects)
    cluster = tf_device.wrap(Builder.before(ops[-1]), tf_device.CLUSTER, ops)
    for op in reversed(followers):
        op.move_after(cluster)
    for op in cluster.walk():
        drop_placement(op)
    return cluster


def _followers(ops: list[Operation], effects: SideEffectAnalysis) -> list[Operation]:
    """The other ops among `ops` that must run after them."""
    span = [ops[0]]
    while span[-1] is not ops[-1] and span[-1].next is not None:
        span.append(span[-1].next)
    inputs = {op: set(producers_beside(op)) for op in span}
    needs = {op: inputs[op] | _earlier_effects(op, effects) for op in span}

    members, needed = set(ops), set(ops)
    for op in reversed(span):
        if op in needed:
            needed |= needs[op]
    later = set(ops)
    for op in span:
        if op in members or needs[op].isdisjoint(later):
            continue
        if op not in needed:
            later.add(op)
            continue
        op.warn("must run both before and after a TPU computation; it is put before")
        if not inputs[op].isdisjoint(later):
            raise op.error(
                "uses a result of a TPU computation that in turn depends on it",
                "make it part of the computation, with outside compilation if it needs the host",
            )
    return [op for op in span if op in later and op not in members]


def _earlier_effects(op: Operation, effects: SideEffectAnalysis) -> set[Operation]:
    """The analysis knows the ops that are now inside earlier clusters, not those clusters."""
    earlier = (other for each in (op, *op.walk()) for other in effects.predecessors(each))
    return {beside for each in earlier if (beside := op.block.ancestor_of(each))} - {op}
