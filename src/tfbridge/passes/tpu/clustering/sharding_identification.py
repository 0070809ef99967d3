"""Sharding inference at the boundary of a cluster."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tfbridge.analysis.tpu import markers
from tfbridge.analysis.tpu.dataflow import (
    PARTITIONED_INPUT,
    PARTITIONED_OUTPUT,
    only_assignment,
    outer_result,
)
from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.devices import device_of
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tf.variables import READ
from tfbridge.formats import shardings
from tfbridge.formats.shardings import Kind, read_sharding
from tfbridge.ir import Operation, Type, Value, module_pass, while_blocks
from tfbridge.ir.region_flow import carriers
from tfbridge.passes.tpu.topology import logical_core

_ANNOTATION = "tf.XlaSharding"
_KEEPS_INPUT_SHARDING = ("tf.Cast", "tf.XlaAllReduce", READ)

_Step = list[Value] | str | None
"""The values to look at next, or else the answer: None for an annotation that states nothing."""


@module_pass("tf-tpu-sharding-identification")
def tpu_sharding_identification(module: Operation, *, strict: bool = False) -> None:
    """Records the sharding of each input and output of a `cluster_func`, on it and its function.

    A partitioned input or output decides; failing that, the nearest annotation in the function,
    through ops that keep the layout; failing that, the value is replicated under SPMD and on core
    0 otherwise. Shardings that SPMD cannot take turn it off, and the annotations are then ignored.
    With `strict`, so they are where a shape is open, as the host might fail to split it evenly.
    """
    for cluster in module.walk(tf_device.CLUSTER_FUNC):
        cores = cluster.required(markers.CORES_PER_REPLICA, int)
        _Identification(cluster, calls.function_of(cluster, "func"), cores, strict).record()


@dataclass
class _Identification:
    """The search for the shardings of one cluster."""

    cluster: Operation
    function: Operation
    cores: int
    strict: bool

    def record(self) -> None:
        cluster, function = self.cluster, self.function
        spmd = cluster.attributes.get(markers.USE_SPMD) is True
        inputs, outputs = self._identify(spmd, look_inside=True)
        on_one_core = (
            each and each.kind is Kind.MAXIMAL for each in map(read_sharding, inputs + outputs)
        )
        if (spmd and any(on_one_core)) or not self._fit(inputs, outputs):
            cluster.attributes[markers.USE_SPMD] = False
            inputs, outputs = self._identify(spmd=False, look_inside=False)
        cluster.attributes[markers.INPUT_SHARDINGS] = tuple(inputs)
        cluster.attributes[markers.OUTPUT_SHARDINGS] = tuple(outputs)
        func.mark_arguments(function, markers.SHARDING, inputs)
        func.mark_results(function, markers.SHARDING, outputs)

    def _identify(self, spmd: bool, look_inside: bool) -> tuple[list[str], list[str]]:
        cluster, function = self.cluster, self.function
        inputs = [self._stated(_partitioned_source(each)) for each in cluster.operands]
        outputs = [self._stated(_partitioned_target(each)) for each in cluster.results]
        if look_inside and func.has_body(function):
            stated = [*inputs], [*outputs]
            _Walk(self._downstream, breadth_first=True).fill(inputs, function.body.arguments)
            returned = function.body.terminator.operands
            _Walk(self._upstream, breadth_first=False).fill(outputs, returned)
            if self.strict and not all(v.type.is_static for v in (*cluster.operands, *returned)):
                inputs, outputs = stated
        self._share_between_aliases(inputs, outputs)
        default = shardings.REPLICATED if spmd else shardings.on_core(0)
        return (
            [default if each is None else each for each in inputs],
            [default if each is None else each for each in outputs],
        )

    def _share_between_aliases(self, inputs: list[str | None], outputs: list[str | None]) -> None:
        for number, attributes in enumerate(func.argument_attributes(self.function)[: len(inputs)]):
            if (result := attributes.get(ALIASING_OUTPUT, -1)) not in range(len(outputs)):
                continue
            known = [each for each in (inputs[number], outputs[result]) if each is not None]
            if len({read_sharding(each) or each for each in known}) > 1:
                raise self.cluster.error(
                    f"has different shardings for input {number} and output {result}, "
                    "which are one variable"
                )
            if known:
                inputs[number] = outputs[result] = known[0]

    def _fit(self, inputs: list[str], outputs: list[str]) -> bool:
        """Whether no sharding cuts more dimensions than its tensor has."""
        signature, cluster = func.function_type(self.function), self.cluster
        sources = map(_partitioned_source, cluster.operands)
        targets = map(_partitioned_target, cluster.results)
        ends = (
            *zip(inputs, signature.inputs, sources, strict=False),
            *zip(outputs, signature.results, targets, strict=False),
        )
        misfits = [(type, op) for sharding, type, op in ends if not _fits(sharding, type)]
        for type, op in misfits:
            if op is not None and self._stated(op) is not None:
                raise op.error(f"has a sharding of a higher rank than its tensor, a {type}")
        return not misfits

    def _stated(self, op: Operation | None) -> str | None:
        """An op may spell its sharding twice, the second time with its devices in short."""
        attributes = op.attributes if op else {}
        first, second = map(attributes.get, (markers.XLA_SHARDING, markers.XLA_SHARDING_V2))
        if op and first and second and read_sharding(first) != read_sharding(second):
            raise self.cluster.error(
                f"depends on a '{op.name}' whose {markers.XLA_SHARDING} and "
                f"{markers.XLA_SHARDING_V2} disagree"
            )
        return next((each for each in (second, first) if isinstance(each, str)), None)

    def _placed(self, op: Operation) -> str | None:
        if (core := logical_core(device_of(op))) is None:
            return None
        if core >= self.cores:
            raise op.error(f"is on logical core {core}, but a replica has only {self.cores}")
        return shardings.on_core(core)

    def _downstream(self, value: Value) -> _Step:
        following = []
        for user, number in reversed(value.uses):
            if user.name == _ANNOTATION:
                return self._stated(user)
            if (placed := self._placed(user)) is not None:
                return placed
            following += _continuations(user, number)
        return following

    def _upstream(self, value: Value) -> _Step:
        if (op := value.op) is None:
            return []
        if (stated := self._stated(op)) is not None or op.name == _ANNOTATION:
            return stated
        placed = self._placed(op)
        return list(_origins(op, value.index)) if placed is None else placed


@dataclass
class _Walk:
    """Looks for a sharding from one value after another, and follows no path twice."""

    step: Callable[[Value], _Step]
    breadth_first: bool
    _known: dict[Value, str | None] = field(default_factory=dict)

    def fill(self, found: list[str | None], values: Sequence[Value]) -> None:
        """Searches from each value whose entry in `found` is still open."""
        for number, value in enumerate(values[: len(found)]):
            if found[number] is None:
                found[number] = self._search(value)

    def _search(self, start: Value) -> str | None:
        pending, explored = deque([start]), None
        came_from: dict[Value, Value | None] = {start: None}
        while pending:
            value = pending.popleft() if self.breadth_first else pending.pop()
            if value in self._known:
                if explored is None and self._known[value] is not None:
                    explored = value  # Its answer may be far off, so a nearer one still wins.
                    if not self.breadth_first:
                        break
            elif isinstance(found := self.step(value), list):
                fresh = [each for each in found if each not in came_from]
                came_from |= dict.fromkeys(fresh, value)
                pending += fresh
            else:
                return self._remember(value, came_from, found)
        if explored is not None:
            return self._remember(explored, came_from, self._known[explored])
        self._known |= dict.fromkeys(came_from)
        return None

    def _remember(
        self, end: Value | None, came_from: dict[Value, Value | None], found: str | None
    ) -> str | None:
        while end is not None:
            self._known[end], end = found, came_from[end]
        return found


def _fits(attribute: str, type: Type) -> bool:
    sharding = read_sharding(attribute)
    return sharding is None or type.rank is None or len(sharding.tiles) <= type.rank


def _partitioned_source(operand: Value) -> Operation | None:
    read = operand.defined_by(READ)
    return (read.operands[0] if read else operand).defined_by(PARTITIONED_INPUT)


def _partitioned_target(result: Value) -> Operation | None:
    result = outer_result(result)
    if assign := only_assignment(result):
        return assign.operands[0].defined_by(PARTITIONED_INPUT)
    return result.only_user(PARTITIONED_OUTPUT)


def _keeps_type(op: Operation) -> bool:
    return op.name == "tf.Identity" or tf.has_trait(op.name, "SameOperandsAndResultTypeResolveRef")


def _is_arithmetic(op: Operation) -> bool:
    return op.name in ("tf.AddV2", "tf.Sub", "tf.Mul")


def _continuations(user: Operation, number: int) -> list[Value]:
    """The values that are laid out as the user's operand is."""
    if carried := carriers(user, number):
        return carried[:-1]
    if _keeps_type(user) or user.name in _KEEPS_INPUT_SHARDING:
        return list(user.results[:1])
    if _is_arithmetic(user):
        return [user.result] if _same_extent(user.operands[number].type, user.result.type) else []
    callee = calls.callee(user)
    return [*callee.body.arguments[number : number + 1]] if callee and func.has_body(callee) else []


def _origins(op: Operation, number: int) -> Sequence[Value]:
    """The values that are laid out as the op's result is."""
    if loop := while_blocks(op):
        return [loop[1].terminator.operands[number]]
    if _keeps_type(op) or _is_arithmetic(op):
        return op.operands
    if (callee := calls.callee(op)) and func.has_body(callee):
        return callee.body.terminator.operands[number : number + 1]
    return ()


def _same_extent(operand: Type, result: Type) -> bool:
    """Whether the operand is broadcast along no dimension of a known size."""
    if operand.shape is None or result.shape is None:
        return False
    known = [[size for size in each if size is not None] for each in (operand.shape, result.shape)]
    return known[0] == known[1]
