"""Dividing the ops of one block between the host and clusters for XLA.

Ops run in stages: the even ones on the host, and each odd one as a cluster. An op takes the first
stage of its kind that its operands and the order of side effects allow, which makes for the fewest
clusters. Ops that give static values have no stage, as each cluster gets its own copy of them.
"""

from collections.abc import Iterable, Sequence

from tfbridge.analysis.producers import inputs_of
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.variables import is_handle, is_string
from tfbridge.ir import Operation, Value, is_loop, region_edges
from tfbridge.ir.ordering import connected_components
from tfbridge.kernels.runners import runs_in_numpy
from tfbridge.partition.binding_times import BindingTimeAnalysis, is_static_tensor
from tfbridge.partition.host_ops import host_reason, is_container_op
from tfbridge.passes.replicas.marks import REPLICAS

DATA_SHAPE = "gives a shape that depends on data"
_DYNAMIC_SHAPE = "is cheap, and its shapes vary"
_LIGHT = "is too cheap for a cluster of its own"
_SHARED_LIST = "shares a list or a handle with the host"

# From about this many elements, fusion saves more than a call of XLA costs.
_LARGE = 1 << 16


class Placement:
    """The stage of each op of a block, and the reason for each that stays on the host."""

    def __init__(
        self,
        ops: Sequence[Operation],
        binding_times: BindingTimeAnalysis,
        effects: SideEffectAnalysis,
        open_control_flow: bool,
    ) -> None:
        """`ops` are those of a block, but for its terminator and those with static results."""
        self.reasons: dict[Operation, str] = {}
        """For each op on the host."""
        self.stages: dict[Operation, int] = {}
        self._ops, self._binding_times = ops, binding_times
        self._inputs = {
            op: [v for v in inputs_of(op) if v not in binding_times.static] for op in ops
        }
        self._producers = {op: self._defining(self._inputs[op]) for op in ops}
        self._earlier = {
            op: [*self._producers[op], *effects.predecessors(op, self._inputs.__contains__)]
            for op in ops
        }
        for op in ops:
            if reason := self._obstacle(op, open_control_flow):
                self.reasons[op] = reason
        self._heavy = {op for op in ops if op not in self.reasons and self._is_heavy(op)}
        self._keep_dynamic_shapes_out()
        self._schedule()
        while self._keep_split_handles() or self._keep_light_groups():
            self._schedule()

    def _defining(self, values: Iterable[Value]) -> list[Operation]:
        return [each.op for each in values if each.op is not None and each.op in self._inputs]

    def _obstacle(self, op: Operation, open_control_flow: bool) -> str | None:
        if op.attributes.get(REPLICAS, 1) > 1:
            return None  # Its ops mean nothing apart.
        if reason := host_reason(op):
            return reason
        if open_control_flow and (region_edges.get(op.name) or is_container_op(op)):
            return "could not be compiled with fixed shapes"
        if any(map(host_reason, op.walk())) or any(map(is_string, self._inputs[op])):
            return "holds ops that run on the host"
        if op.attributes.get(REPLICAS) == 1 and any(map(self._binding_times.needs_data, op.walk())):
            return DATA_SHAPE
        return DATA_SHAPE if self._binding_times.needs_data(op) else None

    def _is_heavy(self, op: Operation) -> bool:
        """Whether it is reason enough for a cluster."""
        if region_edges.get(op.name):
            inner = (each for each in op.walk() if not (each.regions or each.spec.terminator))
            loops = is_loop(op) or any(map(is_loop, op.walk()))
            return loops or any(not each.spec.constant and self._is_heavy(each) for each in inner)
        if op.name in traits.PRODUCT or not runs_in_numpy(op):
            return True
        types = [self._binding_times.types[each] for each in op.results]
        has_steady_shapes = op.spec.pure and self._binding_times.dynamic_shape.isdisjoint(
            op.operands
        )
        return has_steady_shapes and any(
            is_static_tensor(each) and each.size >= _LARGE for each in types
        )

    def _keep_dynamic_shapes_out(self) -> None:
        """A cheap op must not bring more shapes into a cluster, unless it joins two heavy ones."""
        before_heavy, after_heavy = set(self._heavy), set(self._heavy)
        for op in reversed(self._ops):
            if op in before_heavy and op not in self.reasons:
                before_heavy.update(self._producers[op])
        for op in self._ops:
            if op in self.reasons or op in self._heavy:
                continue
            follows = not after_heavy.isdisjoint(self._producers[op])
            brings_shapes = any(
                value in self._binding_times.dynamic_shape
                and (value.op not in self._inputs or value.op in self.reasons)
                for value in self._inputs[op]
            )
            if brings_shapes and not is_container_op(op) and not (follows and op in before_heavy):
                self.reasons[op] = _DYNAMIC_SHAPE
            elif follows:
                after_heavy.add(op)

    def _schedule(self) -> None:
        stages, anchored = self.stages, set(self._heavy)
        for op in self._ops:
            least = max((stages[each] for each in self._earlier[op]), default=0)
            stages[op] = least + (least % 2 == (op in self.reasons))
            if any(each in anchored and stages[each] == stages[op] for each in self._producers[op]):
                anchored.add(op)
        # A cheap op that follows no heavy one waits for the cluster that needs it.
        latest: dict[Operation, int] = {}
        for op in reversed(self._ops):
            if op in latest and op not in anchored and op not in self.reasons:
                stages[op] = latest[op] - (latest[op] % 2 == 0)
            for each in self._earlier[op]:
                latest[each] = min(latest.get(each, stages[op]), stages[op])

    def _keep_split_handles(self) -> bool:
        """A list has no form in which it could enter or leave a cluster."""
        handles = {op: list(filter(is_handle, self._inputs[op])) for op in self._ops}
        links = [(op, each) for op in self._ops for each in self._defining(handles[op])]
        kept = False
        for group in connected_components(self._ops, links):
            enters = any(value.op not in self._inputs for op in group for value in handles[op])
            users = (
                u for op in group for each in op.results if is_handle(each) for u in each.users
            )
            leaves = any(user.spec.terminator and user.parent is group[0].parent for user in users)
            if enters or leaves or len({self.stages[op] for op in group}) > 1:
                kept |= self._keep(group, _SHARED_LIST)
        return kept

    def _keep_light_groups(self) -> bool:
        links = [
            (op, each)
            for op in self._ops
            for each in self._producers[op]
            if self.stages[op] == self.stages[each]
        ]
        light = [
            group
            for group in connected_components(self._ops, links)
            if self._heavy.isdisjoint(group)
        ]
        return self._keep([op for group in light for op in group], _LIGHT)

    def _keep(self, ops: Sequence[Operation], reason: str) -> bool:
        """Moves them to the host, and says whether any was not there yet."""
        moved = [op for op in ops if op not in self.reasons]
        self.reasons.update(dict.fromkeys(moved, reason))
        self._heavy.difference_update(moved)
        return bool(moved)
