"""Token threading, by which HLO orders the transfers between a device and its host."""

from collections.abc import Mapping, Sequence
from itertools import count

from tfbridge.analysis.tpu import host_transfers as transfers
from tfbridge.analysis.tpu.markers import SHARDING
from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.formats import protos
from tfbridge.formats.shardings import Kind, on_core
from tfbridge.ir import (
    Attribute,
    Block,
    Builder,
    DenseElements,
    OpaqueAttribute,
    Operation,
    SymbolRef,
    TensorType,
    Type,
    Value,
    from_bytes,
    i64,
    insert_symbol,
    is_public,
    module_pass,
    symbol_name,
)
from tfbridge.ir.types import OpaqueType

_TRANSFERS = (transfers.HOST_COMPUTE, transfers.SEND_TO_HOST, transfers.RECEIVE_FROM_HOST)
_CONTROL_FLOW = {f"{d}.{name}" for d in ("mhlo", "stablehlo") for name in ("if", "case", "while")}
_TO_HOST, _TO_DEVICE = 2, 3


@module_pass("xla-legalize-tf-communication")
def xla_legalize_tf_communication(module: Operation) -> None:
    """Lowers host transfers to `send` and `recv` ops, and threads a token through them in order.

    A private function takes and returns the token. A public one keeps its signature and makes its
    own, so its callers get a private copy. The ops are StableHLO if the module has any, else MHLO.
    """
    involved = _involved_ops(module)
    functions = [op for op in func.functions(module) if op in involved]
    private: dict[Operation, Operation] = {}
    for call in [op for op in module.walk(func.CALL) if op in involved]:
        callee = calls.function_of(call, "callee")
        if is_public(callee) and callee not in private:
            private[callee] = callee.clone()
            private[callee].attributes["sym_visibility"] = "private"
            insert_symbol(module, private[callee])
    involved = _involved_ops(module) if private else involved
    is_stable = any(op.spec.dialect == "stablehlo" for op in module.walk())
    lowering = _Lowering("stablehlo" if is_stable else "mhlo", involved, private)
    for function in (*functions, *private.values()):
        lowering.lower_function(function)


def _involved_ops(module: Operation) -> set[Operation]:
    involved = set()
    for op in transfers.communicating_ops(module, lambda op: op.name in _TRANSFERS):
        involved.add(op)
        if op.name == func.FUNC:
            if len(op.regions[0].blocks) > 1:
                raise op.error("has host transfers, so it may have only one block")
            continue
        if op.name not in (*_TRANSFERS, *_CONTROL_FLOW, func.CALL):
            raise op.error("runs host transfers, but cannot pass a token to them")
        for outer in op.ancestors():
            if outer.name == func.FUNC:
                break
            if outer.name not in _CONTROL_FLOW:
                raise op.error(f"talks to the host, which it cannot do inside a {outer.name}")
    return involved


class _Lowering:
    """Lowers the transfers of a module, function by function."""

    def __init__(
        self, dialect: str, involved: set[Operation], private: Mapping[Operation, Operation]
    ) -> None:
        self._dialect, self._involved, self._private = dialect, involved, private
        self._token = OpaqueType(f"!{dialect}.token")
        self._channels = count(1)

    def lower_function(self, function: Operation) -> None:
        body = function.body
        if is_public(function):
            b = Builder.at_start(body, function.location)
            self._lower_block(body, b.value(f"{self._dialect}.create_token", (), self._token))
        else:
            token = func.add_argument(function, self._token)
            func.add_result(function, self._lower_block(body, token))

    def _lower_block(self, block: Block, token: Value) -> Value:
        for op in block.ops:
            if op not in self._involved:
                continue
            if op.name in _TRANSFERS:
                token = self._lower_transfer(op, token)
                continue
            if op.name == func.CALL:
                callee = calls.function_of(op, "callee")
                op.attributes["callee"] = SymbolRef(symbol_name(self._private.get(callee, callee)))
            is_loop = op.spec.mnemonic == "while"
            if is_loop or op.name == func.CALL:
                op.append_operand(token)
            for region in op.regions:
                inner = region.entry
                last = self._lower_block(
                    inner, inner.add_argument(self._token) if is_loop else token
                )
                if not (is_loop and region is op.regions[0]):
                    inner.terminator.append_operand(last)
            token = op.append_result(self._token)
        return token

    def _lower_transfer(self, op: Operation, token: Value) -> Value:
        names = ("send_key", "recv_key") if op.name == transfers.HOST_COMPUTE else ("key", "key")
        send_key, receive_key = (op.required(name, str) for name in names)
        b = Builder.before(op)
        sends = [
            self._create(b, op, "send", [value, token], [], transfers.to_host_key(send_key, number))
            for number, value in enumerate(op.operands)
        ]
        token = self._after(b, sends, token)
        receives = [
            self._create(
                b, op, "recv", [token], [type], transfers.to_device_key(receive_key, number)
            )
            for number, type in enumerate(op.result_types)
        ]
        token = self._after(b, receives, token)
        op.replace(each.results[0] for each in receives)
        return token

    def _create(
        self,
        b: Builder,
        op: Operation,
        name: str,
        operands: list[Value],
        types: list[Type],
        key: str,
    ) -> Operation:
        kind = _TO_HOST if name == "send" else _TO_DEVICE
        handle = f"#{self._dialect}.channel_handle<handle = {next(self._channels)}, type = {kind}>"
        manual = from_bytes(protos.OpSharding(type=Kind.MANUAL).SerializeToString())
        attributes: dict[str, Attribute] = {
            "channel_handle": OpaqueAttribute(handle),
            "is_host_transfer": True,
            "mhlo.frontend_attributes": {
                "_xla_host_transfer_handler_name": "tf_rendezvous",
                "_xla_host_transfer_rendezvous": key,
            },
            SHARDING: manual if op.attributes.get("manual_sharding") is True else on_core(0),
        }
        if self._dialect == "mhlo":
            attributes["source_target_pairs"] = DenseElements([], TensorType((0,), i64))
        return b.create(f"{self._dialect}.{name}", operands, [*types, self._token], attributes)

    def _after(self, b: Builder, ops: Sequence[Operation], otherwise: Value) -> Value:
        tokens = [op.results[-1] for op in ops] or [otherwise]
        if len(tokens) == 1:
            return tokens[0]
        return b.value(f"{self._dialect}.after_all", tokens, self._token)
