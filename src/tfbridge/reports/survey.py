"""What a model is made of, and what runs where."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from tfbridge.analysis.tpu.dataflow import COMPILE
from tfbridge.compiler.bridging import hosted
from tfbridge.compiler.general import executor_obstacle
from tfbridge.compiler.importing import import_signature
from tfbridge.compiler.options import Options
from tfbridge.compiler.plans import Compilability, Declined
from tfbridge.compiler.splitting import split
from tfbridge.dialects import func, tf_device, tf_executor
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.spelling import spell_dtype
from tfbridge.errors import Error
from tfbridge.formats.objects.traces import StoredTrace
from tfbridge.formats.sources import Source
from tfbridge.formats.stored_model import StoredSignature, TensorInfo
from tfbridge.ir import Operation, Type, Value, symbol_name, symbol_table
from tfbridge.model.entry_points import find_trace
from tfbridge.partition.host_ops import HOST_REASON
from tfbridge.partition.refusals import unsupported_ops
from tfbridge.passes.replicas.tpu_program import TpuProgram
from tfbridge.runtime.definition import Definition
from tfbridge.runtime.routing import History, Scope, Strategy, choose_route

_TYPES_DRAWN = 6
_OUTSIDE = "is outside compilation"
_AROUND = "runs before or after a TPU program"


def survey(source: Source, only: str | None = None) -> dict[str, Any]:
    """Of all signatures, or of the entry point `only`.

    Saved functions are listed. With no signatures, those of the root are analysed too, and a
    graph with no objects is taken whole, from its placeholders to its unused results.
    """
    signatures, objects = dict(source.signatures), source.objects
    traces: dict[str, StoredTrace] = {}
    if only is not None:
        signatures = {name: each for name, each in signatures.items() if name == only}
        traces = {} if signatures else {only: find_trace(source, only)}
    elif not signatures and objects:
        near = ((path, n) for path, n in objects.functions.items() if "." not in path)
        traces = {path: trace for path, n in near if (trace := objects.default_trace(n))}
    elif not signatures:
        signatures = {"": source.whole_graph()}
    functions = {}
    if objects and only is None:
        functions = {
            path: list(map(str, objects.traces(n))) for path, n in objects.functions.items()
        }
    trainable = set(source.trainable)
    return {
        "kind": source.kind,
        "signatures": {name: _signature(source, each) for name, each in signatures.items()},
        "functions": functions,
        "traces": {name: _trace(source, each) for name, each in traces.items()},
        "variables": {
            name: _type(each.type) | {"trainable": name in trainable}
            for name, each in source.variables.items()
        },
    }


def _trace(source: Source, trace: StoredTrace) -> dict[str, Any]:
    try:
        return _signature(source, trace.signature)
    except Error as error:
        return _blank(StoredSignature({}, {})) | {"error": str(error)}


def _type(type: Type) -> dict[str, Any]:
    shape = None if type.shape is None else list(type.shape)
    return {"dtype": spell_dtype(type.dtype), "shape": shape}


def _tensors(infos: Mapping[str, TensorInfo]) -> dict[str, Any]:
    return {name: {"tensor": info.tensor, **_type(info.type)} for name, info in infos.items()}


def _op_type(op: Operation) -> str:
    return op.name.removeprefix("tf.").removeprefix("tf_executor.")


def _counts(scope: Operation) -> dict[str, int]:
    ops = (op for op in scope.walk() if op.spec.dialect == "tf" and not op.spec.terminator)
    return dict(Counter(map(_op_type, ops)).most_common())


def _blank(signature: StoredSignature) -> dict[str, Any]:
    return {
        "inputs": _tensors(signature.inputs),
        "outputs": _tensors(signature.outputs),
        "ops": {},
        "routes": {},
        "clusters": {},
        "host": [],
        "unsupported": [],
        "steps": [],
        "error": None,
    }


def _signature(source: Source, signature: StoredSignature) -> dict[str, Any]:
    facts = _blank(signature)
    try:
        facts["ops"] = _counts(import_signature(source, signature))
        call = _AnyCall(source, signature)
        routes = [
            choose_route(call, Options(), Scope.WHOLE, each) for each in (History.COLD, History.HOT)
        ]
        facts["routes"] = dict(zip(("new shapes", "hot shapes"), map(str, routes), strict=True))
        if routes[-1].strategy is Strategy.COMPILED and not isinstance(
            whole := call.flatten(), Declined
        ):
            module = whole.module
            facts["clusters"] = {"main": _counts(module)}
            facts["steps"] = _single_step(module, signature)
        elif routes[-1].strategy is Strategy.BRIDGED:
            module = hosted(import_signature(source, signature))
            facts |= _programs(module) | {"steps": _single_step(module, signature)}
        else:
            module = split(import_signature(source, signature), open_control_flow=False)
            facts |= _placement(module) | {"steps": _steps(func.main_of(module), signature)}
    except Error as error:
        facts["error"] = str(error)
    return facts


class _AnyCall:
    """Answers routing's questions as far as that can be done without the shapes of a call."""

    def __init__(self, source: Source, signature: StoredSignature) -> None:
        self._definition = Definition(Options(), None, partial(import_signature, source, signature))
        self._inputs = [info.type for info in signature.inputs.values()]
        self.flatten = self._definition.flatten
        self.general_obstacle = cache(lambda: executor_obstacle(self._definition.import_module()))

    def compilability(self) -> Compilability:
        return self._definition.compilability()

    def varying_sizes(self) -> str:
        flattened = self.flatten()
        return (
            ""
            if isinstance(flattened, Declined)
            else flattened.interface.varying_sizes(self._inputs)
        )

    def compile(self) -> Declined | None:
        if isinstance(flattened := self.flatten(), Declined):
            return flattened
        return next(
            (Declined(op.error(why)) for op, why in unsupported_ops(flattened.module).items()), None
        )


def _programs(module: Operation) -> dict[str, Any]:
    entries = (TpuProgram(op).entry() for op in module.walk(COMPILE))
    ops = (op for op in module.walk() if op.spec.dialect == "tf" and op.name not in traits.TPU)
    return {
        "clusters": {f"program{n}": _counts(symbol_table(each)) for n, each in enumerate(entries)},
        "host": _grouped(
            (op, _OUTSIDE if op.enclosing(tf_device.LAUNCH) else _AROUND)
            for op in ops
            if not (op.spec.constant or op.spec.terminator)
        ),
    }


def _placement(module: Operation) -> dict[str, Any]:
    outlined = [calls.function_of(op, "func") for op in module.walk(tf_device.CLUSTER_FUNC)]
    unsupported = unsupported_ops(module)
    on_host = (op for op in module.walk() if HOST_REASON in op.attributes and op not in unsupported)
    return {
        "clusters": {symbol_name(each): _counts(each) for each in outlined},
        "host": _grouped((op, op.attributes[HOST_REASON]) for op in on_host),
        "unsupported": _grouped(unsupported.items()),
    }


def _grouped(reasons: Iterable[tuple[Operation, str]]) -> list[dict[str, Any]]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for op, reason in reasons:
        groups[_op_type(op), reason].append(op.location.describe())
    return [{"op": op, "reason": reason, "nodes": nodes} for (op, reason), nodes in groups.items()]


def _step(kind: str, label: list[str], after: Iterable[int] = ()) -> dict[str, Any]:
    return {"kind": kind, "label": label, "after": sorted(set(after))}


def _cluster_label(name: str, scope: Operation) -> list[str]:
    counts = [f"{op} {count}" for op, count in _counts(scope).items() if op != "Const"]
    return [f"XLA: {name}", *counts[:_TYPES_DRAWN], *["..."] * (len(counts) > _TYPES_DRAWN)]


def _single_step(module: Operation, signature: StoredSignature) -> list[dict[str, Any]]:
    count = len(signature.inputs)
    return [
        *(_step("port", [name]) for name in signature.inputs),
        _step("cluster", _cluster_label("main", module), range(count)),
        *(_step("port", [name], [count]) for name in signature.outputs),
    ]


def _steps(main: Operation, signature: StoredSignature) -> list[dict[str, Any]]:
    """The inputs, host ops, clusters and outputs, each with the numbers of those that it follows.

    What is inside a loop or a branch leads to the step of that op.
    """
    steps = [_step("port", [name]) for name in signature.inputs]
    sources: dict[Value, Sequence[int]] = {each: [each.index] for each in main.body.arguments}

    def behind(values: Iterable[Value]) -> list[int]:
        return [number for value in values for number in sources.get(value, ())]

    for op in main.walk(post_order=True):
        ends = [region.entry.terminator for region in op.regions if region.blocks]
        after = behind([*op.operands, *(value for end in ends for value in end.operands)])
        if op.name == tf_device.CLUSTER_FUNC:
            function = calls.function_of(op, "func")
            steps.append(_step("cluster", _cluster_label(symbol_name(function), function), after))
        elif HOST_REASON in op.attributes or op.name in (tf_executor.SWITCH, tf_executor.MERGE):
            steps.append(_step("host", [_op_type(op), op.location.describe()], after))
        else:
            sources.update(dict.fromkeys(op.results, tuple(set(after))))
            continue
        sources.update(dict.fromkeys(op.results, (len(steps) - 1,)))
    pairs = zip(signature.outputs, main.body.terminator.operands, strict=True)
    return steps + [_step("port", [name], behind([value])) for name, value in pairs]
