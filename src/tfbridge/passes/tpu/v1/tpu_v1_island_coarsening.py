"""The V1 bridge's first step, which sets TPU nodes apart from TF1 control flow."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from tfbridge.analysis.callees import functions_reached
from tfbridge.analysis.producers import sort_by_uses
from tfbridge.analysis.tpu import dataflow, markers
from tfbridge.dialects import func, tf_executor
from tfbridge.dialects.tf import calls
from tfbridge.ir import Operation, module_pass
from tfbridge.ir.ordering import reachable
from tfbridge.passes.executor.islands import merge_islands
from tfbridge.passes.tpu.v1.names import SKIP_OUTLINING

_IDENTITY = "tf.Identity"
_INPUTS = (dataflow.REPLICATED_INPUT, dataflow.PARTITIONED_INPUT, "tf.TPUPartitionedInput")
_OUTPUTS = (dataflow.REPLICATED_OUTPUT, dataflow.PARTITIONED_OUTPUT, "tf.TPUPartitionedOutput")
_UNREPLICATED = "__no_replication_cluster"

Wrapped = Mapping[Operation, Operation]
"""For each island of one op, that op."""


@module_pass("tf-executor-tpu-v1-island-coarsening")
def tpu_v1_island_coarsening(module: Operation) -> None:
    """Gathers the nodes of each TPU computation in a V1 graph into one island.

    Its replicated and partitioned inputs and outputs go with it. Functions that a
    `TPUPartitionedCall` reaches are left alone, since they are compiled when they are called.
    """
    for function in functions_reached(module.walk("tf.TPUPartitionedCall")):
        function.attributes[SKIP_OUTLINING] = True
    held = {
        function: {name for op in function.walk() if (name := _computation(op)) is not None}
        for function in func.functions(module)
    }
    for function in held:
        if SKIP_OUTLINING not in function.attributes:
            for graph in function.walk(tf_executor.GRAPH):
                _coarsen(graph, held)


def _computation(op: Operation) -> str | None:
    if markers.COMPILATION_STATUS in op.attributes:
        return op.required(markers.COMPILATION_STATUS, str)
    if op.attributes.get(markers.COMPILE_DEVICE_TYPE) != "TPU":
        return None
    return str(op.attributes.get(markers.REPLICATION_INFO, _UNREPLICATED))


def _coarsen(graph: Operation, held: Mapping[Operation, set[str]]) -> None:
    wrapped = {node: op for node in graph.body if (op := tf_executor.wrapped_op(node))}
    owners: dict[Operation, str] = {}
    seen: dict[str, None] = {}
    for island, op in wrapped.items():
        name = _computation(op)
        if name is None and (functions := calls.called_functions(op)):
            name = next((n for n in seen if any(n in held.get(f, ()) for f in functions)), None)
        if name is not None:
            owners[island], seen[name] = name, None
    if not owners:
        return
    for name, islands in _grouped(wrapped, owners).items():
        for edge in (*_inputs(islands, wrapped), *_outputs(islands, wrapped)):
            if owners.setdefault(edge, name) != name:
                raise graph.error(
                    f"has a {wrapped[edge].name} that belongs to two TPU computations, "
                    f"'{owners[edge]}' and '{name}'"
                )
    for islands in _grouped(wrapped, owners).values():
        if len(islands) > 1:
            _merge(islands)
    if sort_by_uses(graph.body.without_terminator, graph.body.terminator):
        raise graph.error(
            "has a node outside a TPU computation that both uses it and feeds it",
            "move that node into the computation, with outside compilation if it needs the host",
        )


def _grouped(wrapped: Wrapped, owners: Mapping[Operation, str]) -> dict[str, list[Operation]]:
    groups = defaultdict(list)
    for island in wrapped:
        if island in owners:
            groups[owners[island]].append(island)
    return groups


def _inputs(islands: Sequence[Operation], wrapped: Wrapped) -> set[Operation]:
    return _edge(islands, wrapped, _INPUTS, lambda each: [v.op for v in wrapped[each].operands])


def _outputs(islands: Sequence[Operation], wrapped: Wrapped) -> set[Operation]:
    def readers(island: Operation) -> list[Operation | None]:
        users = (user for value in island.results[:-1] for user in value.users)
        return [island.block.ancestor_of(user) for user in users]

    return _edge(islands, wrapped, _OUTPUTS, readers)


def _edge(
    islands: Sequence[Operation],
    wrapped: Wrapped,
    names: tuple[str, ...],
    onward: Callable[[Operation], Iterable[Operation | None]],
) -> set[Operation]:
    """The ops of these names in one direction, and the identities that lead only to them."""

    def may_join(island: Operation) -> bool:
        op = wrapped.get(island)
        return op is not None and (
            op.name in names or (op.name == _IDENTITY and _computation(op) is None)
        )

    found = set(reachable(islands, lambda each: filter(may_join, filter(None, onward(each)))))
    kept = set(islands) | {each for each in found if wrapped[each].name in names}
    identities = [each for each in wrapped if each in found and each not in kept]
    for each in identities if names is _INPUTS else reversed(identities):
        if (neighbours := list(onward(each))) and kept.issuperset(neighbours):
            kept.add(each)
    return kept.difference(islands)


def _merge(islands: Sequence[Operation]) -> None:
    merged = merge_islands(islands, islands[0])
    # An untagged identity would cut the computation off from its inputs and outputs.
    for op in merged.body:
        is_plain = _computation(op) is None and markers.XLA_SHARDING not in op.attributes
        if op.name == _IDENTITY and is_plain and op.operand_types == op.result_types:
            op.replace(op.operands)
