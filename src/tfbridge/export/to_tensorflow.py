"""Back to TensorFlow: any model as a SavedModel or a frozen GraphDef."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tfbridge import files
from tfbridge.compiler.importing import INLINING
from tfbridge.compiler.progress import announce
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf, tf_executor
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.names import ENTRY_FUNCTION
from tfbridge.errors import Unsupported
from tfbridge.formats.exporting import export_graph_def
from tfbridge.formats.exporting.node_defs import legal_name
from tfbridge.formats.importing.topology import parse_edge
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.protos import Message
from tfbridge.formats.saved_model.writer import SavedModelWriter, serialized
from tfbridge.formats.sources import Source, endpoints, without_index
from tfbridge.formats.stored_model import StoredSignature, TensorInfo
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import (
    Array,
    Builder,
    Operation,
    erase_dead_ops,
    rename_symbol,
    replace_symbol_uses,
    symbol_name,
)
from tfbridge.kernels.context import shared_name
from tfbridge.kernels.user_registry import custom_op_results
from tfbridge.legalize.raising.reading import is_hlo
from tfbridge.passes.state.variables.handles import forward_handles
from tfbridge.passes.state.variables.usage import replace_read
from tfbridge.runtime.saver import Scratch, State, restored_state, run_once, structured
from tfbridge.runtime.startup import import_initializers

_FUNCTIONALIZING = "tf-executor-graph-pruning, tf-functionalize-control-flow"


class SavedModelExport:
    """A SavedModel in the making, a signature at a time."""

    def __init__(self, source: Source, state: State | None = None) -> None:
        """Without `state`, it has what the model's own checkpoint restores."""
        self._source = source
        self._writer = SavedModelWriter(source.confinement)
        self._restored = state or restored_state(source)
        self._function_names = UniqueNames(["main"])

    def add(self, name: str, signature: StoredSignature, module: Operation) -> None:
        """`module` is as `import_for_export` gives it, and is used up."""
        if not signature.outputs:
            raise Unsupported(
                f"the signature '{name}' has no outputs, so TensorFlow could not call it"
            )
        inputs, outputs = self._add(name, signature.inputs, signature.outputs, module)
        infos = [
            {
                without_index(key): TensorInfo(f"{node}:0", info.type)
                for node, (key, info) in zip(nodes, side.items(), strict=True)
            }
            for nodes, side in ((inputs, signature.inputs), (outputs, signature.outputs))
        ]
        self._writer.add_signature(name, replace(signature, inputs=infos[0], outputs=infos[1]))

    def write(self, path: Path) -> None:
        if targets := self._source.initializers:
            module = import_for_export(self._source, StoredSignature({}, {}, list(targets)))
            run_passes(module, INLINING)
            main = func.main_of(module)  # Its effects come before its results, so it needs one.
            func.add_result(main, tf.constant(Builder.before(main.body.terminator), True))
            self._writer.set_initializer(self._add("init", (), ["done"], module)[1][0])
        announce("writing")
        self._writer.write(path, *self._restored)

    def _expose_tables(self, module: Operation) -> None:
        """Gives the tables that last a name and a node of the graph, where the saver finds them."""
        main, stored = func.main_of(module), self._restored.tables
        in_graph = set(main.walk(*traits.ANONYMOUS_TABLE))
        for op in module.walk(*traits.ANONYMOUS_TABLE):
            if op in in_graph or shared_name(op) in stored:
                kind = f"tf.{op.name.removeprefix('tf.Anonymous')}V2"
                attributes = op.attributes | {"shared_name": shared_name(op)}
                named = Builder.before(op).create(kind, op.operands, op.result_types, attributes)
                op.replace(named.results)
        library = [each for each in func.functions(module) if each is not main]
        if any(op.attributes.get("shared_name") in stored for f in library for op in f.walk()):
            run_passes(module, INLINING)

    def _add(
        self, scope: str, inputs: Iterable[str], outputs: Iterable[str], module: Operation
    ) -> tuple[list[str], list[str]]:
        self._expose_tables(module)
        listed, assets = list(inputs), list(self._source.assets.values())
        keys = [*listed, *["asset"] * len(assets)]
        graph, fed, fetched = _graph_def(module, keys, outputs, self._function_names)
        names = self._writer.add_graph(
            graph, scope, dict(zip(fed[len(listed) :], assets, strict=True))
        )
        return [names[node] for node in fed[: len(listed)]], [names[node] for node in fetched]


def import_for_export(source: Source, signature: StoredSignature, passes: str = "") -> Operation:
    """Its `@main` takes the inputs and then the paths of the assets."""
    announce("running passes")
    feeds, fetches, targets = endpoints(signature)
    if not set(map(parse_edge, feeds)).isdisjoint(map(parse_edge, source.assets)):
        raise Unsupported("the path of an asset cannot be an input of an exported model")
    module = source.import_graph([*feeds, *source.assets], fetches, targets, custom_op_results)
    with paused_gc():
        if any(map(is_hlo, module.walk())):
            run_passes(module, "symbol-dce, tf-legalize-hlo{strict}, inline{default-pipeline=}")
        if passes:  # Folding would take the constants of a TF1 loop out of their frame.
            run_passes(module, f"{_FUNCTIONALIZING}, {passes}")
    return module


def write_saved_model(
    source: Source,
    signatures: Mapping[str, StoredSignature],
    passes: str,
    path: Path,
    state: State | None = None,
) -> None:
    export = SavedModelExport(source, state)
    for name, signature in signatures.items():
        export.add(name, signature, import_for_export(source, signature, passes))
    export.write(path)


def write_frozen_graph(
    source: Source, signature: StoredSignature, passes: str, path: Path
) -> tuple[list[str], list[str]]:
    """Returns the names of the nodes for the inputs and the outputs."""
    variables, tables = restored_state(source)
    if source.assets or tables or _fills_tables(source):
        raise Unsupported("the model sets up tables or reads assets, so export it as a SavedModel")
    module = import_for_export(source, signature)
    with paused_gc():
        run_passes(module, INLINING)
        _freeze(module, initialized(source, variables))
        run_passes(module, passes)
    graph, fed, fetched = _graph_def(module, signature.inputs, signature.outputs, UniqueNames())
    files.write_bytes(path, serialized(graph))
    return fed, fetched


def _fills_tables(source: Source) -> bool:
    others = source.initialized_resources() - set(source.variables)
    return bool(others) and source.needs_initializing


def initialized(source: Source, restored: Mapping[str, Array]) -> Mapping[str, Array]:
    """The variables' values once the init op has run."""
    if not source.needs_initializing:
        return restored
    scratch = Scratch(source, restored.get, dict)
    run_once(structured(partial(import_initializers, source)), scratch.host)
    return {**restored, **scratch.state().variables}


def _freeze(module: Operation, values: Mapping[str, Array]) -> None:
    main = func.main_of(module)
    forward_handles(main)
    run_passes(module, "tf-device-decompose-resource-ops{strict}")
    for handle in main.walk("tf.VarHandleOp"):
        name, held = handle.attributes["shared_name"], tf.subtype(handle.result.type)
        for user in handle.users:
            if user.name != "tf.ReadVariableOp" or name not in values:
                fault = "changes or hands on" if name in values else "uses, with no stored value,"
                note = "export a SavedModel, which keeps variables"
                raise user.error(f"{fault} the variable '{name}', so it cannot be frozen", note)
        if reads := handle.users:
            constant = tf.constant(Builder.before(handle), values[name], held and held.element)
            for read in reads:
                replace_read(read, constant)
        handle.erase()
    erase_dead_ops(main)


def _graph_def(
    module: Operation, inputs: Iterable[str], outputs: Iterable[str], taken: UniqueNames
) -> tuple[Message, list[str], list[str]]:
    """The graph, its placeholders and its outputs. Functions avoid the names that are `taken`."""
    announce("exporting the graph")
    main, names = func.main_of(module), UniqueNames()
    fed, fetched = ([names.take(_node_name(k), "_") for k in side] for side in (inputs, outputs))
    main.attributes[ENTRY_FUNCTION] = {"inputs": ",".join(fed), "outputs": ",".join(fetched)}
    func.set_argument_attributes(main, ())
    func.set_result_attributes(main, ())
    with paused_gc():
        run_passes(module, "tf-region-control-flow-to-functional")
        _use_tensorflows_ops(module)
        has_graphs = any(map(tf_executor.graph_of, func.functions(module)))
        run_passes(module, f"tf-dialect-to-executor-v{1 if has_graphs else 2}")
        _rename_functions(module, [f for f in func.functions(module) if f is not main], taken)
        graph = export_graph_def(module, main_as="placeholders")
    for function in graph.library.function:
        _finish_effects_first(function)
    return graph, fed, fetched


def _finish_effects_first(function: Message) -> None:
    """Makes results wait for writes, which TensorFlow may else drop when it inlines the call."""
    effects = [f"^{node}" for node in sorted(function.control_ret.values())]
    names = UniqueNames(each.name for each in (*function.node_def, *function.signature.input_arg))
    for output in function.signature.output_arg if effects else ():
        if ":" in (edge := function.ret[output.name]):  # An argument is handed on as it is.
            node = function.node_def.add(name=names.take("result", "_"), op="Identity")
            node.input.extend([edge, *effects])
            node.attr["T"].type = output.type
            function.ret[output.name] = f"{node.name}:output:0"


def _node_name(key: str) -> str:
    return legal_name(without_index(key)).lstrip("_") or "value"


def _use_tensorflows_ops(module: Operation) -> None:
    for op in module.walk(func.CALL, "arith.constant"):
        b = Builder.before(op)
        if op.name == func.CALL:
            callee = {"f": op.attributes["callee"]}
            call = b.create("tf.StatefulPartitionedCall", op.operands, op.result_types, callee)
            op.replace(call.results)
        else:
            op.replace([tf.constant(b, op.attributes["value"])])


def _rename_functions(module: Operation, library: Sequence[Operation], taken: UniqueNames) -> None:
    old = [symbol_name(function) for function in library]
    renamed = {name: taken.take(re.sub(r"\W", "_", name), "_") for name in old}
    replace_symbol_uses(module, renamed)
    for function, name in zip(library, old, strict=True):
        rename_symbol(function, renamed[name])
