import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator

from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects import func, tf_device, tf_executor
from tfbridge.ir import Block, Builder, Operation, module_pass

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
    return "" if op.name == tf_device.LAUNCH else op.attributes.get("device", "")


def _form_clusters(block: Block, effects: SideEffectAnalysis) -> None:
    end = block.terminator
    needs = {op: _prerequisites(op, effects) for op in block.without_terminator}
    for group in list(_in_order(_groups(needs), needs)):
        if device := _device(group[0]):
            for op in group:
                del op.attributes["device"]
            b = Builder(block, end, group[-1].location)
            tf_device.wrap(b, tf_device.LAUNCH, group, {"device": device})
        else:
            group[0].move_before(end)


def _prerequisites(op: Operation, effects: SideEffectAnalysis) -> list[Operation]:
    producers = (value.op for value in op.nested_operands())
    earlier = (*producers, *effects.predecessors(op))
    return [each for each in earlier if each is not None and each.parent is op.parent]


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


def _in_order(groups: dict[Operation, list[Operation]], needs: _Needs) -> Iterator[list[Operation]]:
    """Each group where its last op was, or as soon after as what it needs is ready."""
    ops = list(needs)
    position = {op: number for number, op in enumerate(ops)}
    place = {op: position[group[-1]] for op, group in groups.items()}
    missing: Counter[int] = Counter()
    waiting: dict[int, list[int]] = defaultdict(list)
    for op, earlier in needs.items():
        for other in {place[each] for each in earlier} - {place[op]}:
            missing[place[op]] += 1
            waiting[other].append(place[op])
    ready = sorted(each for each in set(place.values()) if not missing[each])
    while ready:
        yield groups[ops[done := heapq.heappop(ready)]]
        for follower in waiting[done]:
            missing[follower] -= 1
            if not missing[follower]:
                heapq.heappush(ready, follower)
