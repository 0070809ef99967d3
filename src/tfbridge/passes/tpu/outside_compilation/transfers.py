"""Moving the host ops of one cluster out of it, with the transfers that then link the two sides.

XLA must know the shape of all that it receives. So ops with results of unknown shape travel in a
group, and the device is given a copy of the group, and all of its inputs, to infer shapes from.
"""

from collections.abc import Collection, Iterable, Sequence

from tfbridge.analysis.tpu.host_transfers import (
    DEVICE_ORDINAL,
    HOST_COMPUTE,
    PROGRAM_KEY,
    PROGRAM_KEY_TYPE,
    RECEIVE_AT_HOST,
    SEND_FROM_HOST,
    SEND_TO_HOST,
)
from tfbridge.analysis.tpu.markers import COMPILE_DEVICE_TYPE, OUTSIDE_COMPILATION
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.builtin import new_module
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.ops.xla.host_compute import HOST_FUNCTION
from tfbridge.dialects.tf.types import HandleType, is_resource, string, without_ref
from tfbridge.ir import (
    Attribute,
    Block,
    Builder,
    Operation,
    Region,
    TensorType,
    Type,
    Value,
    i64,
    to_text,
)
from tfbridge.passes.tpu.outside_compilation.mapping import MAPPED, MappedValues, is_mapped
from tfbridge.passes.tpu.outside_compilation.marks import is_for_host, is_marked

Group = dict[Operation, None]


def can_travel(type: Type) -> bool:
    return without_ref(type.element) is not string and not is_resource(type)


def _is_dynamic(value: Value) -> bool:
    element = value.type.element
    if isinstance(element, HandleType) and not (
        element.subtypes and all(each.is_static for each in element.subtypes)
    ):
        return True
    return not value.type.is_static


def _any_dynamic(values: Iterable[Value]) -> bool:
    return any(map(_is_dynamic, values))


def _used_inside(op: Operation) -> list[Value]:
    return [value for each in (*op.walk(post_order=True), op) for value in each.operands]


def _is_within(op: Operation, block: Block) -> bool:
    return block.ancestor_of(op) is not None


class Extraction:
    """Fills `launch`, which it puts before the cluster, with the cluster's host ops."""

    def __init__(self, cluster: Operation, host: str) -> None:
        self._cluster = cluster
        self._channels = 0
        self.launch = tf_device.wrap(
            Builder.before(cluster), tf_device.LAUNCH, [], {"device": host}
        )
        b = Builder.before(self.launch.body.terminator)
        self._program = [b.value(PROGRAM_KEY, (), PROGRAM_KEY_TYPE)]
        if cluster.enclosing(tf_device.REPLICATE):
            self._program.append(b.value(DEVICE_ORDINAL, (), TensorType((), i64), logical_core=0))

    def run(self) -> None:
        cluster = self._cluster
        for op in cluster.walk(post_order=True):
            if any(is_marked(inner) for region in op.regions for inner in region.entry):
                self._mirror(op)
        self._move_block(cluster.body, self.launch.body.terminator)
        for value in self._program:
            if value.op is not None and not value.use_count:
                value.op.erase()

    def _mirror(self, op: Operation) -> None:
        """Puts control flow of the same shape before `op`, for the host, with `op`'s host ops."""
        if op.name not in calls.REGION_CONTROL_FLOW:
            raise op.error("holds ops for the host, which only a conditional or a loop may do")
        is_loop = op.name == calls.WHILE_REGION
        regions = [Region(Block()) for _ in op.regions]
        ends = [each.entry.append(Operation(calls.YIELD, location=op.location)) for each in regions]
        attributes = calls.stored_attributes(
            op, "_then_func_name", "_else_func_name", "parallel_iterations"
        )
        attributes |= {"is_stateless": False, OUTSIDE_COMPILATION: "temp"}
        Builder.before(op).create(op.name, () if is_loop else op.operands, (), attributes, regions)
        op.attributes["is_stateless"] = False
        if is_loop:
            key = f"while_condition_channel_{self._channels}"
            self._channels += 1
            decision = op.body.terminator.operands[:1]
            Builder.before(op.body.terminator).create(SEND_TO_HOST, decision, (), {"key": key})
            receive = self._receive(Builder.before(ends[0]), [decision[0].type], key)
            ends[0].set_operands(receive.results)
            ends[0] = receive
        for region, anchor in zip(op.regions, ends, strict=True):
            self._move_block(region.entry, anchor)

    def _move_block(self, block: Block, anchor: Operation) -> None:
        group: Group = {}
        for op in filter(is_marked, block.ops):
            if group and not _any_dynamic(_used_inside(op)):
                self._move_group(group, anchor)
                group = {}
            group[op] = None
            if self._is_complete(group):
                self._move_group(group, anchor)
                group = {}
        if group:
            self._move_group(group, anchor)

    def _is_complete(self, group: Group) -> bool:
        outputs = self._outputs(group)
        device_waits = any(not is_for_host(user) for each in outputs for user in each.users)
        return device_waits or not _any_dynamic(outputs)

    def _outputs(self, group: Group) -> list[Value]:
        """What the device receives. What the cluster only returns does not pass through it."""
        dynamic = _has_dynamic_outputs(group)
        outputs: dict[Value, None] = {}
        for op in group:
            for user in (user for result in op.results for user in reversed(result.users)):
                if user in group or user is self._cluster.body.terminator:
                    continue
                if dynamic or not is_for_host(user) or _any_dynamic(user.results):
                    sent = (v for v in user.operands if v.op is op and can_travel(v.type))
                    outputs.update(dict.fromkeys(sent))
        return list(outputs)

    def _inputs(self, group: Group) -> list[Value]:
        """What the device sends."""
        everything = _has_dynamic_outputs(group)
        block = next(iter(group)).block

        def is_sent(value: Value) -> bool:
            owner = value.op or value.block.parent_op
            assert owner is not None
            if not can_travel(value.type) or block.ancestor_of(owner) in group:
                return False
            if value.op is None:
                return everything or value.block is block
            if self._cluster.contains(owner):
                return not is_for_host(owner)
            return everything and not self.launch.contains(owner)

        return list({each: None for op in group for each in _used_inside(op) if is_sent(each)})

    def _move_group(self, group: Group, anchor: Operation) -> None:
        inputs, outputs, last = self._inputs(group), self._outputs(group), next(reversed(group))
        device, host = Builder.before(last), Builder(anchor.block, anchor, last.location)
        self._check_crossings(group)
        shards = MappedValues(last, self._cluster, inputs, outputs) if is_mapped(last) else None
        compute = None
        if inputs or outputs:
            attributes = self._open_channel(group, inputs, outputs)
            sent, received = inputs, [each.type for each in outputs]
            if shards:
                sent, received = shards.split(device), shards.output_types
                attributes["manual_sharding"] = True
            compute = device.create(HOST_COMPUTE, sent, received, attributes)
        receive = None
        if compute and inputs:
            receive = self._receive(
                host, [each.type for each in inputs], compute.attributes["send_key"]
            )
        for op in group:
            host.insert(op).attributes.pop("device", None)
            op.attributes.pop(MAPPED, None)
        if compute and outputs:
            self._transfer(host, SEND_FROM_HOST, outputs, (), compute.attributes["recv_key"])
        if compute and receive:
            _use_received(inputs, receive, compute.block)
        if compute:
            results = shards.join(Builder.after(compute), compute) if shards else compute.results
            _use_computed(outputs, results, anchor.block)

    def _check_crossings(self, group: Group) -> None:
        for op in group:
            for value in _used_inside(op):
                source = value.op or value.block.parent_op
                if can_travel(value.type) or source is None or source is self._cluster:
                    continue
                if self._cluster.contains(source) and not is_for_host(source):
                    raise op.error(f"needs a {value.type} from the device, which cannot send one")
            for value in (each for each in op.results if not can_travel(each.type)):
                for user in value.users:
                    if not is_for_host(user) and user is not self._cluster.body.terminator:
                        raise user.error(
                            f"needs a {value.type} from the host, which cannot send one",
                            "mark this op for outside compilation too",
                        )

    def _open_channel(
        self, group: Group, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> dict[str, Attribute]:
        number = self._channels
        self._channels += 1
        is_predicate = [op.name for op in group] == [calls.IF_REGION] and len(inputs) == 1
        channel = f"host_compute_channel_{number}"
        return {
            "send_key": f"if_predicate_channel_{number}" if is_predicate else f"{channel}_args",
            "recv_key": f"{channel}_retvals",
            "host_mlir_module": _as_text(group, inputs, outputs) if _any_dynamic(outputs) else "",
        }

    def _receive(self, b: Builder, types: Sequence[Type], key: str) -> Operation:
        return self._transfer(b, RECEIVE_AT_HOST, (), types, key)

    def _transfer(
        self, b: Builder, name: str, sent: Sequence[Value], types: Sequence[Type], key: str
    ) -> Operation:
        attributes: dict[str, Attribute] = {"key": key, "_xla_has_host_transfer": True}
        if device_type := self._cluster.attributes.get(COMPILE_DEVICE_TYPE):
            attributes["device_type"] = device_type
        if len(self._program) > 1:
            name += "V2"
        else:
            attributes["device_ordinal"] = 0
        return b.create(name, [*sent, *self._program], types, attributes)


def _has_dynamic_outputs(group: Group) -> bool:
    results = (each for op in group for each in op.results)
    return _any_dynamic(each for each in results if any(u not in group for u in each.users))


def _use_received(inputs: Sequence[Value], receive: Operation, source: Block) -> None:
    """Host ops that are still to move use the host's copy too, if no shape hangs on it."""
    for value, received in zip(inputs, receive.results, strict=True):
        for user, number in value.uses:
            is_static = not _any_dynamic((value, *user.results))
            is_waiting = is_static and user.parent is source and is_marked(user)
            if is_waiting or _is_within(user, receive.block):
                user.set_operand(number, received)


def _use_computed(outputs: Sequence[Value], results: Sequence[Value], host: Block) -> None:
    dynamic = _any_dynamic(outputs)
    for value, result in zip(outputs, results, strict=True):
        for user, number in value.uses:
            needs_device_copy = dynamic or _any_dynamic(user.results) or not is_for_host(user)
            if needs_device_copy and not _is_within(user, host):
                user.set_operand(number, result)


def _as_text(ops: Collection[Operation], inputs: Sequence[Value], outputs: Sequence[Value]) -> str:
    """A module whose `host_func` does what the ops do; empty if they need more than `inputs`."""
    where = next(iter(ops)).location
    function = func.new_function(HOST_FUNCTION, [each.type for each in inputs], location=where)
    mapping: dict[Value, Value] = dict(zip(inputs, function.body.arguments, strict=True))
    b = Builder.at_end(function.body, where)
    for op in ops:
        b.clone(op, mapping)
    b.create(func.RETURN, [mapping[each] for each in outputs])
    func.refresh_type(function)
    module = new_module()
    module.body.append(function)
    text = "" if function.regions[0].captured_values() else to_text(module, debug_info=True)
    module.erase()
    return text
