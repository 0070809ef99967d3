"""Outside compilation as `load` does it: callbacks from inside a compiled program."""

from collections.abc import Sequence

from tfbridge.analysis.producers import inputs_of
from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.builtin import new_module
from tfbridge.dialects.tf.ops.xla.host_compute import HOST_FUNCTION
from tfbridge.dialects.tf.variables import ASSIGN, READ, assign, is_string, local_variable, read
from tfbridge.ir import (
    Block,
    Builder,
    Operation,
    TensorType,
    Value,
    erase_dead_ops,
    function_pass,
    i32,
    is_removable,
    to_text,
)
from tfbridge.kernels.runners import runs_in_numpy
from tfbridge.partition.host_ops import ASSERT, NO_LOWERING, host_ops
from tfbridge.passes.replicas.marks import HOST_CALL, SHARDING
from tfbridge.passes.tpu.markers import OUTSIDE_COMPILATION

_TOKEN = TensorType((), i32)


@function_pass("tfbridge-extract-host-calls")
def extract_host_calls(function: Operation) -> None:
    """Outlines the ops of a cluster that are marked for the host, or that need it, as host calls.

    Only numbers travel, so each call makes its own strings and handles. A token passes from call to
    call, and keeps their order. Ops that need a string from outside the cluster stay as they are.
    """
    for number, cluster in enumerate(function.walk(tf_device.CLUSTER)):
        _Extraction(cluster, f"cluster{number}").run()


def _travels(value: Value) -> bool:
    return value.type.dtype != object


def _for_host(cluster: Operation) -> set[Operation]:
    """Variables and assertions stay on the device, whatever their marks."""
    found, reasons = set(), host_ops(cluster)
    for op in cluster.walk():
        if op.spec.constant or op.spec.terminator or op.name in (ASSERT, SHARDING):
            continue
        if op.name in (READ, ASSIGN) and _travels((*op.operands, *op.results)[-1]):
            continue
        needs_host = op in reasons and (reasons[op] != NO_LOWERING or runs_in_numpy(op))
        is_marked = OUTSIDE_COMPILATION in op.attributes and not any(map(is_string, op.results))
        if needs_host or is_marked:
            found.add(op)
    return found


class _Extraction:
    """The outlining of one cluster's host ops."""

    def __init__(self, cluster: Operation, name: str) -> None:
        self._cluster, self._name = cluster, name
        self._hosted = _for_host(cluster)
        self._holders = {holder for op in self._hosted for holder in op.ancestors()}
        self._calls = 0

    def run(self) -> None:
        if not self._hosted:
            return
        b = Builder.at_start(self._cluster.body, self._cluster.location)
        token = local_variable(b, _TOKEN)
        assign(b, token, tf.constant(b, 0))
        pending, outlined = [self._cluster.body], list[Operation]()
        while pending:
            run: dict[Operation, None] = {}
            for op in pending.pop().ops:
                if op in self._hosted:
                    run[op] = None
                    continue
                holds = op in self._holders
                if run and (holds or op.spec.terminator or any(v.op in run for v in inputs_of(op))):
                    if self._outline(list(run), Builder.before(op), token):
                        outlined += run
                    run = {}
                pending += [region.entry for region in op.regions if holds]
        self._erase(outlined)

    def _erase(self, outlined: Sequence[Operation]) -> None:
        """A string that the cluster returns is left for the host to make again."""
        for op in reversed(outlined):
            if not op.is_used:
                op.erase()
            elif not is_removable(op):
                raise op.error("has an effect, and gives a string or handle that is used elsewhere")
        erase_dead_ops(self._cluster)
        left = [op for op in self._cluster.walk() if op in self._hosted]
        if left and self._cluster.enclosing(tf_device.REPLICATE):
            raise left[0].error(
                "needs a string or a handle to enter or leave a replicated computation",
                "move it out of the computation",
            )

    def _outline(self, ops: list[Operation], b: Builder, token: Value) -> bool:
        function = func.new_function(HOST_FUNCTION, [_TOKEN], location=ops[0].location)
        if (copied := self._copy(ops, function.body)) is None:
            return False
        copies, sent = copied
        members = set(ops)

        def is_outside(user: Operation) -> bool:
            return ops[0].block.ancestor_of(user) not in members

        given = [
            v for op in ops for v in op.results if _travels(v) and any(map(is_outside, v.users))
        ]
        returned = [function.body.arguments[0], *(copies[value] for value in given)]
        Builder.at_end(function.body, function.location).create(func.RETURN, returned)
        func.refresh_type(function)
        module = new_module()
        module.body.append(function)
        key, self._calls = f"{self._name}_call{self._calls}", self._calls + 1
        text = to_text(module, generic=True, debug_info=True)
        attributes = {"send_key": key, "recv_key": key, "host_mlir_module": text}
        b.location = function.location
        types = [value.type for value in returned]
        call = b.create(HOST_CALL, [read(b, token), *sent], types, attributes)
        assign(b, token, call.results[0])
        for value, result in zip(given, call.results[1:], strict=True):
            value.replace_uses(result, is_outside)
        return True

    def _copy(
        self, ops: Sequence[Operation], body: Block
    ) -> tuple[dict[Value, Value], list[Value]] | None:
        """Returns the copy of each value, and those that the device must send."""
        copies: dict[Value, Value] = {}
        sent, done, pending = [], set(), list(reversed(ops))
        while pending:
            makers = []
            for value in (each for each in inputs_of(pending[-1]) if each not in copies):
                if _travels(value) and not value.defined_by("tf.Const"):
                    copies[value] = body.add_argument(value.type)
                    sent.append(value)
                elif value.op is None or not self._may_repeat(value.op):
                    return None
                else:
                    makers.append(value.op)
            pending += makers
            if not makers and (op := pending.pop()) not in done:
                done.add(op)
                body.append(op.clone(copies))
        return copies, sent

    def _may_repeat(self, op: Operation) -> bool:
        is_timeless = op.spec.pure or not op.operands
        return is_removable(op) and (is_timeless or self._cluster.contains(op))
