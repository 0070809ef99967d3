"""Conversion of the bridge's output to one program that all devices run (SPMD)."""

from collections.abc import Sequence

from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE, READ, assign
from tfbridge.dialects.tf_device import Replicate
from tfbridge.formats.shardings import read_sharding
from tfbridge.ir import Builder, Operation, TensorType, Value, i32, i64, module_pass
from tfbridge.passes.replicas import marks
from tfbridge.passes.replicas.partitions import lower_partitions
from tfbridge.passes.replicas.spell_shardings import annotate, sharded
from tfbridge.passes.state.seed_random_ops import SHARED_COUNTER
from tfbridge.passes.tpu import markers
from tfbridge.passes.tpu.dataflow import REPLICATED_INPUT, REPLICATED_OUTPUT

# Sets the replicas' streams of random numbers far apart, and apart from those of nearby seeds.
_STREAM_SPACING = 1 << 40


@module_pass("tfbridge-dissolve-computations")
def dissolve_computations(module: Operation) -> None:
    """Rewrites each `cluster_func` and `replicate` as plain ops, for every device to run.

    All devices then hold the values from outside a computation. A `TPUReplicatedInput` picks the
    replica's own, and a `TPUReplicatedOutput` gives everybody's results to all. A variable that
    the replicas share takes the first one's value. A launch keeps a replicated computation whole.
    """
    for cluster in module.walk(tf_device.CLUSTER_FUNC):
        _inline(cluster)
    for function in func.functions(module):
        lower_partitions(function)
        for op in function.walk(*traits.COLLECTIVE):
            if not op.enclosing(tf_device.REPLICATE):
                op.replace([_alone(op)])
        for op in function.walk(tf_device.REPLICATE):
            _dissolve(Replicate(op))


def _inline(cluster: Operation) -> None:
    function, replicate = calls.function_of(cluster, "func"), cluster.enclosing(tf_device.REPLICATE)
    counts = len(cluster.operands), len(cluster.results)
    signature = func.function_type(function)
    if not func.has_body(function) or counts != (len(signature.inputs), len(signature.results)):
        raise cluster.error("needs a function with a body, and with its own inputs and results")
    body, end = function.body, function.body.terminator
    b = Builder.at_start(body, cluster.location)
    for number, stated in _split_ones(cluster, markers.INPUT_SHARDINGS):
        annotate(b, body.arguments[number], stated)
    for number, stated in _split_ones(cluster, markers.OUTPUT_SHARDINGS):
        end.set_operand(number, sharded(Builder.before(end), end.operands[number], stated))
    for op in function.walk(marks.SHARDING):
        op.attributes[marks.CORES] = cluster.attributes.get(markers.CORES_PER_REPLICA, 1)
    for op in function.walk(marks.HOST_CALL):
        op.attributes[marks.REPLICAS] = Replicate(replicate).n if replicate else 1
    cluster.replace(Builder.before(cluster).inline_block(body, cluster.operands))
    function.erase()


def _split_ones(cluster: Operation, side: str) -> list[tuple[int, str]]:
    """The others are left to XLA, since they may only be the default."""
    numbered = enumerate(cluster.attributes.get(side, ()))
    return [(n, text) for n, text in numbered if (each := read_sharding(text)) and each.is_split]


def _alone(op: Operation) -> Value:
    """What a collective gives to an only replica."""
    b = Builder.before(op)
    if op.name == marks.REPLICA_ID:
        return tf.constant(b, 0)
    x, members = op.operands[0], tf.constant_array(op.operands[1])
    if members is None or members.any() or op.attributes.get("split_count", 1) != 1:
        raise op.error("needs constant groups that name only replica 0, as there is no other")
    return tf.build(b, "ZerosLike", x) if op.name == marks.PERMUTE and not members.size else x


def _dissolve(replicate: Replicate) -> None:
    op, end = replicate.op, replicate.op.body.terminator
    for inner in op.body.ops:
        if inner.name == READ:
            _read_own(replicate, inner)
        elif inner.name == ASSIGN:
            _write_back(replicate, inner)
    for argument in op.body.arguments:
        if argument.use_count:
            if argument.type.dtype == object:
                raise argument.users[0].error(
                    f"cannot take a {argument.type} of its own in each replica"
                )
            b = Builder.at_start(op.body, op.location)
            argument.replace_uses(_select_by_replica(b, replicate.operands(argument), argument))
    b = Builder.before(end)
    results = [each for value in end.operands for each in _all_gather(b, value, replicate.n)]
    ops = op.body.without_terminator
    attributes = {"device": "", marks.REPLICAS: replicate.n}
    end.set_operands(())
    op.replace_uses(results)
    tf_device.wrap(Builder.before(op), tf_device.LAUNCH, ops, attributes)
    op.erase()


def _select_by_replica(b: Builder, values: Sequence[Value], like: Value) -> Value:
    return values[0] if len(set(values)) == 1 else b.value(REPLICATED_INPUT, values, like.type)


def _all_gather(b: Builder, value: Value, replicas: int) -> Sequence[Value]:
    return b.create(REPLICATED_OUTPUT, [value], [value.type] * replicas).results


def _handles(replicate: Replicate, handle: Value) -> list[Value]:
    """One for each replica, or one for all."""
    is_argument = handle.op is None and handle.block is replicate.op.body
    return replicate.operands(handle) if is_argument else [handle]


def _read_own(replicate: Replicate, read: Operation) -> None:
    b, handles = Builder.before(read), _handles(replicate, read.operands[0])
    values = {handle: b.value(READ, [handle], read.result.type) for handle in handles}
    own = _select_by_replica(b, [values[handle] for handle in handles], read.result)
    variable = handles[0].defined_by(HANDLE)
    if variable and variable.attributes["shared_name"].startswith(SHARED_COUNTER):
        number = tf.build(b, "Cast", b.value(marks.REPLICA_ID, (), TensorType((), i32)), DstT=i64)
        offset = tf.build(b, "Mul", number, tf.constant(b, [0, _STREAM_SPACING], i64))
        own = tf.build(b, "AddV2", own, offset)
    read.replace([own])


def _write_back(replicate: Replicate, write: Operation) -> None:
    b, (handle, value) = Builder.before(write), write.operands
    pairs = zip(_handles(replicate, handle), _all_gather(b, value, replicate.n), strict=False)
    for variable, written in dict(reversed(list(pairs))).items():
        assign(b, variable, written)
    write.erase()
