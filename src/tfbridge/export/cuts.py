"""Cutting a signature at tensors inside the functions that it calls, and suggesting where.

Such a tensor is named `node:0`, or `node@function:0` if several functions have that node.
"""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from tfbridge.analysis.producers import inputs_of
from tfbridge.compiler.running import run_passes
from tfbridge.compiler.splitting import split, strictly_host_ops
from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import ENTRY_FUNCTION
from tfbridge.dialects.tf.types import without_ref
from tfbridge.errors import InvalidInput, did_you_mean, plural
from tfbridge.formats.stored_model import StoredSignature, TensorInfo
from tfbridge.ir import CompileError, NameLoc, Operation, Value, error_at
from tfbridge.partition.binding_times import inferred_types
from tfbridge.partition.host_ops import HOST_REASON, describe_ops
from tfbridge.partition.placement import DATA_SHAPE

ImportModule = Callable[[], Operation]

_CORES_SUGGESTED = 3


def _full_name(value: Value) -> str:
    names = (each.name for each in value.location.walk() if isinstance(each, NameLoc))
    return f"{next((name for name in names if not name.endswith(':')), '?')}:{value.index}"


def _short_name(value: Value) -> str:
    return f"{value.location.node_name}:{value.index}"


class _Tensors:
    """The tensors of a signature with its calls inlined, but for those in loops and branches."""

    def __init__(self, import_module: ImportModule, signature: StoredSignature) -> None:
        self.module = import_module()
        run_passes(self.module, "tfbridge-inline-graph")
        self.main = func.main_of(self.module)
        self._named: dict[str, list[Value]] = defaultdict(list)
        for op in self.main.body:
            for value in op.results if op.name != "tf.Cast" or _converts(op) else ():
                for name in {_short_name(value), _full_name(value)}:
                    self._named[name].append(value)
        for side, values in (
            (signature.outputs, self.main.body.terminator.operands),
            (signature.inputs, self.main.body.arguments),
        ):
            for (key, info), value in zip(side.items(), values, strict=True):
                self._named[key] = self._named[info.tensor] = [value]

    def find(self, name: str) -> Value:
        found = self._named.get(name) or self._named.get(f"{name}:0")
        if not found:
            raise InvalidInput(f"there is no tensor '{name}'{did_you_mean(name, self._named)}")
        if len(found) > 1:
            choices = ", ".join(dict.fromkeys(map(_full_name, found)))
            raise InvalidInput(f"'{name}' names {len(found)} tensors, in several calls: {choices}")
        return found[0]

    def name_for(self, value: Value) -> str:
        """For a value of another copy of the function."""
        short = _short_name(value)
        return short if len(self._named.get(short, ())) == 1 else _full_name(value)


def _converts(cast: Operation) -> bool:
    """Inlining adds casts that only change what is known of a shape."""
    return cast.result.type.dtype != cast.operands[0].type.dtype


def cut(
    import_module: ImportModule,
    signature: StoredSignature,
    feeds: Sequence[str],
    fetches: Sequence[str],
) -> tuple[Operation, StoredSignature]:
    """The module that computes `fetches` from `feeds` and does nothing else, and its signature."""
    tensors = _Tensors(import_module, signature)
    block, types = tensors.main.body, inferred_types(tensors.module)
    fed, fetched = ({name: tensors.find(name) for name in names} for names in (feeds, fetches))
    inputs, outputs = (
        {
            name: TensorInfo(name, without_ref(types[value]).with_shape(types[value].shape))
            for name, value in side.items()
        }
        for side in (fed, fetched)
    )
    block.terminator.set_operands(fetched.values())
    old = dict(zip(signature.inputs, block.arguments, strict=True))
    for name, value in fed.items():
        value.replace_uses(block.add_argument(inputs[name].type))
    _keep_needed(tensors.main, old)
    block.set_arguments(block.arguments[len(old) :])
    for key in (ENTRY_FUNCTION, "arg_attrs", "res_attrs"):
        tensors.main.attributes.pop(key, None)
    func.refresh_type(tensors.main)
    return tensors.module, StoredSignature(inputs, outputs)


def _keep_needed(main: Operation, old_inputs: Mapping[str, Value]) -> None:
    """An op that has no results stays if it writes through a handle that a later one uses."""
    needed = set(main.body.terminator.operands)
    for op in reversed(main.body.without_terminator):
        writes = not op.results and any(
            each in needed and tf.is_resource(each.type) for each in op.operands
        )
        if writes or not needed.isdisjoint(op.results):
            needed.update(inputs_of(op))
        else:
            op.erase()
    for name, value in old_inputs.items():
        if value.use_count:
            raise InvalidInput(
                f"the outputs also depend on the input '{name}'; add it to the inputs"
            )


def refusal_to_export(
    import_module: ImportModule, signature: StoredSignature
) -> CompileError | None:
    """Names every op that needs the host, and the tensors between which there is none."""
    module = split(import_module(), open_control_flow=False)
    if not (strict := strictly_host_ops(module)):
        return None
    shaped = {
        op: DATA_SHAPE for op in module.walk() if op.attributes.get(HOST_REASON) == DATA_SHAPE
    }
    found = strict | shaped
    notes = describe_ops(found.items())
    cores = [op for op in func.main_of(module).body if op.name == tf_device.CLUSTER_FUNC]
    cores.sort(key=lambda op: -len(calls.function_of(op, "func").body.ops))
    for core in cores[:_CORES_SUGGESTED]:
        tensors = _Tensors(import_module, signature)
        feeds, fetches = (
            shlex.quote(",".join(_boundary(each, tensors, signature) for each in side))
            for side in (core.operands, core.results)
        )
        notes.append(f"to export a part that has none: --inputs {feeds} --outputs {fetches}")
    notes.append("tfbridge run and tfbridge.load run the whole model, with these on the host")
    message = f"StableHLO cannot hold {plural(len(found), 'op')} of this model"
    return error_at(next(iter(found)).location, message, *notes)


def _boundary(value: Value, tensors: _Tensors, signature: StoredSignature) -> str:
    if value.op is None:
        return list(signature.inputs)[value.index]
    if call := value.defined_by(tf_device.CLUSTER_FUNC):
        value = calls.function_of(call, "func").body.terminator.operands[value.index]
    return tensors.name_for(value)
