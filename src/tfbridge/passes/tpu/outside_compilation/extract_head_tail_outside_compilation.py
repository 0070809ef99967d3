"""The cheap part of outside compilation, which runs before the general extraction."""

from collections.abc import Collection, Iterable, Sequence

from tfbridge.analysis.producers import inputs_of, producers_beside
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.variables import is_string
from tfbridge.dialects.tf_device.structure import bypass_results, returned_values
from tfbridge.ir import Builder, Operation, Value, module_pass
from tfbridge.passes.tpu.outside_compilation.marks import is_marked
from tfbridge.passes.tpu.topology import host_device


@module_pass(
    "tf-extract-head-tail-outside-compilation", "tf-tpu-extract-head-tail-outside-compilation"
)
def extract_head_tail_outside_compilation(module: Operation, *, strict: bool = False) -> None:
    """Moves the host ops at the edges of a cluster into launches before and after it.

    These need no transfers while the device runs. Results that the cluster then only hands
    through are dropped. With `strict`, a replica's tail stays in if it needs a string from within,
    which only the process that runs the replica would have.
    """
    clusters = list(module.walk(tf_device.CLUSTER))
    if any(is_marked(op) for cluster in clusters for op in cluster.body):
        effects = SideEffectAnalysis(module)
        for cluster in clusters:
            _extract_head(cluster, effects)
            _extract_tail(cluster, effects, strict and bool(cluster.enclosing(tf_device.REPLICATE)))
    for cluster in clusters:
        bypass_results(cluster)


def _is_embedding(op: Operation) -> bool:
    return op.name in traits.EMBEDDING_TRANSFER


def _binding(op: Operation, neighbours: Iterable[Operation]) -> list[Operation]:
    """Embedding ops wait for each other in the hardware, wherever they are in the program."""
    return [
        each
        for each in neighbours
        if each.parent is op.parent and not _is_embedding(op) and not _is_embedding(each)
    ]


def _extract_head(cluster: Operation, effects: SideEffectAnalysis) -> None:
    head: dict[Operation, None] = {}
    for op in filter(is_marked, cluster.body):
        earlier = (*producers_beside(op), *_binding(op, effects.predecessors(op)))
        if all(each in head for each in earlier):
            head[op] = None
    if head:
        _launch(Builder.before(cluster), cluster, list(head))


def _extract_tail(cluster: Operation, effects: SideEffectAnalysis, only_numbers: bool) -> None:
    body, end = cluster.body, cluster.body.terminator
    tail: dict[Operation, None] = {}
    returned = dict.fromkeys(end.operands)
    for op in filter(is_marked, reversed(body.ops)):
        later = (*map(body.ancestor_of, op.users), *_binding(op, effects.successors(op)))
        if all(each is end or each in tail for each in later):
            tail[op] = None
            returned.update(dict.fromkeys(each for each in inputs_of(op) if each.block is body))
    kept = [value for value in returned if value.op not in tail]
    if not tail or (only_numbers and any(v.block is body and is_string(v) for v in kept)):
        return
    _launch(Builder.after(cluster), cluster, list(reversed(tail)))
    cluster.replace_uses(returned_values(cluster))
    _return_only(cluster, kept)


def _return_only(cluster: Operation, values: Collection[Value]) -> None:
    """Gives it a result for each value, which takes over the uses of that value outside it."""
    cluster.body.terminator.set_operands(values)
    cluster.set_results(Value(value.type) for value in values)
    for value, result in zip(values, cluster.results, strict=True):
        if value.block is cluster.body:
            value.replace_uses(result, lambda user: not cluster.contains(user))


def _launch(b: Builder, cluster: Operation, ops: Sequence[Operation]) -> None:
    for op in ops:
        del op.attributes[OUTSIDE_COMPILATION]
        op.attributes.pop("device", None)
    tf_device.wrap(b, tf_device.LAUNCH, ops, {"device": host_device(cluster)})
