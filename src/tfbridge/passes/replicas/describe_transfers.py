"""What XLA must know of a program's transfers: their order, and the shapes that come back."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tfbridge.analysis.producers import inputs_of
from tfbridge.analysis.tpu.dataflow import COMPILE, EXECUTE, EXECUTE_AND_UPDATE, source_of
from tfbridge.analysis.tpu.host_transfers import channel_keys, key_position
from tfbridge.dialects import func, tf
from tfbridge.dialects.builtin import new_module
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.ops.xla.host_compute import HOST_FUNCTION
from tfbridge.dialects.tf.variables import assign, local_variable, read
from tfbridge.ir import (
    Builder,
    Operation,
    TensorType,
    Value,
    i32,
    module_pass,
    run_pipeline,
    symbol_table,
    to_text,
)
from tfbridge.ir.dominance import is_available
from tfbridge.passes.replicas.marks import ANNOUNCES, HOST_CALL, SENT
from tfbridge.passes.replicas.tpu_program import TEXT, TpuProgram

_TOKEN = TensorType((), i32)
# A larger tensor of a known shape decides no other shape by its values.
_LARGEST_SIZES = 64


@module_pass("tfbridge-describe-transfers")
def describe_transfers(module: Operation) -> None:
    """Spells the transfers of each TPU program as `_XlaHostComputeMlir` ops that pass a token on.

    The token keeps their order. One that receives an open shape gets, as its `host_func`, a copy of
    the host's ops that compute what is sent. That copy serves shape inference, and never runs.
    """
    users = defaultdict(list)
    for op in module.walk(*traits.HOST_TRANSFER, EXECUTE, EXECUTE_AND_UPDATE):
        key = op.operands[key_position(op) if op.name in traits.HOST_TRANSFER else -1]
        users[source_of(key).op].append(op)
    has_hosts = any(module.walk(*traits.HOST_TRANSFER))
    for op in module.walk(COMPILE):
        entry = (program := TpuProgram(op)).entry()
        inner = symbol_table(entry)
        if not has_hosts:
            run_pipeline(inner, "tfbridge-call-host-functions", verify_each=False)
        if any(inner.walk(*traits.DEVICE_TRANSFER)):
            flat = "tf-functional-control-flow-to-regions, inline{force default-pipeline=}"
            run_pipeline(inner, flat, verify_each=False)
            _Description(program, entry, users[op]).write()
            op.attributes[TEXT] = to_text(inner, debug_info=True)


class _Description:
    """The two sides of one program's transfers."""

    def __init__(self, program: TpuProgram, entry: Operation, host: Sequence[Operation]) -> None:
        self._entry = entry
        self._sends = {op.attributes["key"]: op for op in host if op.name in traits.HOST_SEND}
        self._receives = [op for op in host if op.name in traits.HOST_RECEIVE]
        self._on_device: dict[Value, Value] = {}
        """For a value of the host, the same value in the program."""
        for op in (each for each in host if each.name not in traits.HOST_TRANSFER):
            arguments = program.arguments_of(entry, source_of(op.operands[-1]).index - 1)
            for operand, argument in zip(op.operands[:-1], arguments, strict=False):
                if argument is not None and operand.type.dtype != object:
                    self._on_device[source_of(operand)] = argument

    def write(self) -> None:
        b = Builder.at_start(self._entry.body, self._entry.location)
        assign(b, token := local_variable(b, _TOKEN), tf.constant(b, 0))
        for op in list(self._entry.walk(*traits.DEVICE_TRANSFER)):
            _join_with_previous(op)
        for op in self._entry.walk(*traits.DEVICE_TRANSFER):
            if op.attributes.get("manual_sharding"):
                raise op.error("runs on each core's shard, and manual sharding is not supported")
            send_key, recv_key = channel_keys(op)
            for receive in (each for each in self._receives if each.attributes["key"] == send_key):
                self._on_device.update(zip(receive.results, op.operands, strict=False))
            text, deciding = self._host_module(op, self._sends.get(recv_key))
            attributes = {"send_key": send_key, "recv_key": recv_key, "host_mlir_module": text}
            b = Builder.before(op)
            operands, types = [read(b, token), *op.operands, *deciding], [_TOKEN, *op.result_types]
            call = b.create(HOST_CALL, operands, types, {**attributes, SENT: len(op.operands)})
            assign(b, token, call.results[0])
            op.replace(call.results[1:])
        for loop in self._entry.walk(calls.WHILE_REGION, post_order=True):
            _join_condition_with_body(loop, token)

    def _host_module(self, op: Operation, send: Operation | None) -> tuple[str, list[Value]]:
        """With the values of the program that it takes after those that `op` sends."""
        if send is None or all(each.is_static for each in op.result_types):
            return "", []
        sent = send.operands[: key_position(send)]
        if len(sent) != len(op.results):
            raise send.error(f"sends {len(sent)} values, but the device expects {len(op.results)}")
        function = func.new_function(
            HOST_FUNCTION, [_TOKEN, *op.operand_types], location=op.location
        )
        b = Builder.at_end(function.body, op.location)
        copies: dict[Value, Value] = {}
        deciding, pending = [], list(sent)
        while pending:
            source = source_of(value := pending[-1])
            if source not in copies:
                twin = self._on_device.get(source)
                if twin is not None and twin.op is not None and twin.op.spec.constant:
                    copies[source] = b.clone(twin.op).result
                elif twin is not None and is_available(twin, op):
                    copies[source] = function.body.add_argument(twin.type)
                    deciding.append(twin)
                elif source.op is None or not _tells_a_shape(source):
                    copies[source] = b.value("tf.Placeholder", (), source.type)
                elif missing := [each for each in inputs_of(source.op) if each not in copies]:
                    pending += missing
                    continue
                else:
                    b.clone(source.op, copies)
            copies[value] = copies[source]
            pending.pop()
        b.create(func.RETURN, [function.body.arguments[0], *(copies[each] for each in sent)])
        func.refresh_type(function)
        (module := new_module()).body.append(function)
        return to_text(module, generic=True), deciding


def _join_with_previous(op: Operation) -> None:
    """A send and the receive right after it are one call of the host."""
    before = op.previous
    if before is None or not (before.name == op.name == HOST_CALL) or before.results or op.operands:
        return
    op.set_operands(before.operands)
    op.attributes["send_key"] = before.attributes["send_key"]
    before.erase()


def _join_condition_with_body(loop: Operation, token: Value) -> None:
    """The body's first transfer tells the host that the loop goes on, which saves a call a turn."""
    condition, body = (region.entry for region in loop.regions)
    sends, first = list(condition.walk(HOST_CALL)), next(body.walk(HOST_CALL), None)
    if len(sends) != 1 or first is None or first.block is not body:
        return
    send, goes_on = sends[0], condition.terminator.operands[0]
    is_plain = send.block is condition and len(send.results) == 1 and goes_on.type.shape == ()
    if not is_plain or list(send.operands[1:]) != [goes_on] or goes_on.type.dtype != bool:
        return
    first.attributes[ANNOUNCES] = send.attributes["send_key"]
    b = Builder.after(loop)
    ended = [read(b, token), tf.constant(b, np.array(False))]
    assign(b, token, b.create(HOST_CALL, ended, [_TOKEN], dict(send.attributes)).result)
    send.replace(send.operands[:1])


def _tells_a_shape(value: Value) -> bool:
    """Whether the op that gives it is worth copying, and makes sense on its own."""
    op, type = value.op, value.type
    assert op is not None
    if op.spec.dialect not in ("tf", "tensor") or (type.is_static and type.size > _LARGEST_SIZES):
        return False
    return not any(
        each.name in traits.TPU or each.name in traits.HOST_TRANSFER or calls.called_functions(each)
        for each in (op, *op.walk())
    )
