"""Clustering of ops by the device that they name."""

from tfbridge.analysis.producers import producers_beside
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects import func, tf_device, tf_executor
from tfbridge.ir import Block, Builder, Operation, module_pass
from tfbridge.ir.ordering import topological_order

_Needs = dict[Operation, list[Operation]]


@module_pass("tf-device-cluster-formation")
def device_cluster_formation(module: Operation) -> None:
    """Gathers ops of one device into a `tf_device.launch`, as far as their order allows."""
    effects = SideEffectAnalysis(module)
    for function in func.functions(module):
        islands = [island.body for island in function.walk(tf_executor.ISLAND)]
        for block in (*function.regions[0].blocks, *islands):
            if any(map(_device, block)):
                _form_clusters(block, effects)


def _device(op: Operation) -> str:
    is_launched = op.name in (tf_device.LAUNCH, tf_device.LAUNCH_FUNC)
    return "" if is_launched else op.attributes.get("device", "")


def _form_clusters(block: Block, effects: SideEffectAnalysis) -> None:
    end = block.terminator
    needs = {op: _prerequisites(op, effects) for op in block.without_terminator}
    for group in _in_order(_groups(needs), needs):
        if device := _device(group[0]):
            for op in group:
                del op.attributes["device"]
            b = Builder(block, end, group[-1].location)
            tf_device.wrap(b, tf_device.LAUNCH, group, {"device": device})
        else:
            group[0].move_before(end)


def _prerequisites(op: Operation, effects: SideEffectAnalysis) -> list[Operation]:
    earlier = [each for each in effects.predecessors(op) if each.parent is op.parent]
    return [*producers_beside(op), *earlier]


def _groups(needs: _Needs) -> dict[Operation, list[Operation]]:
    """The ops that each op runs with. One joins a cluster if it could have run at its start."""
    groups: dict[Operation, list[Operation]] = {}
    latest: dict[str, list[Operation]] = {}
    for op, earlier in needs.items():
        cluster = latest.get(device) if (device := _device(op)) else None
        if not cluster or not all(
            groups[each] is cluster or each.is_before(cluster[0]) for each in earlier
        ):
            cluster = latest[device] = []
        cluster.append(op)
        groups[op] = cluster
    return groups


def _in_order(groups: dict[Operation, list[Operation]], needs: _Needs) -> list[list[Operation]]:
    """Each group where its last op was, or as soon after as what it needs is ready."""
    awaited: dict[Operation, set[Operation]] = {op: set() for op in needs if op is groups[op][-1]}
    for op, earlier in needs.items():
        last = groups[op][-1]
        awaited[last] |= {groups[each][-1] for each in earlier} - {last}
    return [groups[last] for last in topological_order(awaited)]
