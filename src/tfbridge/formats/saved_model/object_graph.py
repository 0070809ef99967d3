"""Import by the Python objects that TensorFlow 2 saved: their functions and variables."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from tfbridge.dialects import func, tf, tf_executor, tf_saved_model
from tfbridge.dialects.tf_saved_model import EXPORTED_NAMES, GLOBAL_TENSOR, INDEX_PATH
from tfbridge.errors import Error, Unsupported
from tfbridge.formats import tensors
from tfbridge.formats.importing.topology import parse_edge
from tfbridge.formats.protos import Message
from tfbridge.formats.saved_model import symbols
from tfbridge.formats.signature_defs import read_assets
from tfbridge.formats.stored_model import StoredModel
from tfbridge.formats.variables import object_graph
from tfbridge.ir import (
    UNIT,
    Attribute,
    Block,
    Builder,
    DenseElements,
    NameLoc,
    Operation,
    SymbolRef,
    TensorType,
    Type,
    Value,
    emit,
    symbol_name,
)

IndexPath = tuple[str | int, ...]

MAX_NAMES = 64
"""For one object. Shared objects can be reached by exponentially many paths."""

_BINDABLE = ("variable", "constant", "asset")


class _Unexportable(Error):
    """A saved function that cannot be imported. The text continues "the function ..."."""


def import_object_graph(model: StoredModel, exported_names: Sequence[str] = ()) -> Operation:
    """Exports the functions and variables that are named, by paths such as `layer.kernel`.

    With no names it exports all that it can.
    """
    if not model.meta_graph.object_graph_def.nodes:
        raise Unsupported(
            f"{model.path} has no object graph, being from TensorFlow 1; import its signatures"
        )
    return _ObjectImporter(model, exported_names).run()


def _paths(objects: Sequence[Message]) -> dict[int, list[str]]:
    """The names of each object, shortest first."""
    names: dict[int, list[str]] = defaultdict(list)
    pending: deque[tuple[tuple[int, ...], str]] = deque([((0,), "")])
    while pending:
        trail, prefix = pending.popleft()
        for child in objects[trail[-1]].children:
            if not 0 <= child.node_id < len(objects):
                raise Error(f"the object graph is damaged at '{prefix}{child.local_name}'")
            if child.node_id not in trail and len(names[child.node_id]) < MAX_NAMES:
                names[child.node_id].append(name := prefix + child.local_name)
                pending.append(((*trail, child.node_id), f"{name}."))
    return names


class _ObjectImporter:
    """Builds the module for the exported objects of a SavedModel."""

    def __init__(self, model: StoredModel, wanted: Sequence[str]) -> None:
        self._model = model
        self._graph = model.meta_graph.object_graph_def
        self._importer = symbols.start_module(model)
        self._names = _paths(self._graph.nodes)
        symbols.check_exported_names(wanted, {n for each in self._names.values() for n in each})
        self._is_selective = bool(wanted)
        self._exported = {
            number: tuple(name for name in names if not wanted or name in wanted)
            for number, names in self._names.items()
        }
        self._symbols: dict[int, Operation] = {}
        self._checkpoint_objects = object_graph(model.store.checkpoint).nodes

    def run(self) -> Operation:
        wrappers = []
        for number, names in sorted(self._exported.items()):
            saved = self._graph.nodes[number]
            if names and saved.WhichOneof("kind") in ("variable", "constant"):
                self._symbol(number)
            elif names and saved.HasField("function"):
                try:
                    wrappers.append(self._declare(names, saved.function.concrete_functions))
                except _Unexportable as reason:
                    if self._is_selective:
                        raise Unsupported(f"the function '{names[0]}' {reason}") from None
                    emit("warning", NameLoc(names[0]), f"this function is left out, as it {reason}")
        module = self._importer.finish()
        for wrapper, callee, paths in wrappers:
            _call(wrapper, module.body.symbol(callee.name), paths)
        return symbols.finish_module(self._importer)

    def _declare(
        self, names: tuple[str, ...], traces: Sequence[str]
    ) -> tuple[Operation, SymbolRef, list[IndexPath]]:
        """An exported function with no body yet, what it is to call, and its results' paths."""
        if len(traces) != 1 or traces[0] not in self._graph.concrete_functions:
            raise _Unexportable(f"has {len(traces)} traces; give it an input_signature to have one")
        trace = self._graph.concrete_functions[traces[0]]
        for number in trace.bound_inputs:
            is_known = 0 <= number < len(self._graph.nodes)
            if not is_known or self._graph.nodes[number].WhichOneof("kind") not in _BINDABLE:
                raise _Unexportable("uses a table or other resource; import the signatures instead")
        # The first step says whether an argument is positional or a keyword.
        inputs = {path[1:]: type for path, type in _leaves(trace.canonicalized_input_signature)}
        outputs = [path for path, _ in _leaves(trace.output_signature)]
        bound = list(map(self._symbol, trace.bound_inputs))
        types = [*inputs.values(), *map(tf_saved_model.bound_input_type, bound)]
        wrapper = func.new_function(
            self._importer.names.take(f"__sm_exported_{traces[0]}", "_"), types
        )
        wrapper.attributes[EXPORTED_NAMES] = names
        paths = [{INDEX_PATH: path} for path in inputs]
        func.set_argument_attributes(wrapper, [*paths, *map(symbols.binding, bound)])
        self._importer.module.body.append(wrapper)
        return wrapper, self._importer.function(traces[0]), outputs

    def _symbol(self, number: int) -> Operation:
        if number not in self._symbols:
            saved, names = self._graph.nodes[number], self._exported.get(number)
            name = f"__sm_node{number}" + (f"__{names[0]}" if names else "")
            if saved.HasField("asset"):
                kind, attributes = tf_saved_model.ASSET, self._asset(saved.asset)
            else:
                kind, attributes = GLOBAL_TENSOR, {EXPORTED_NAMES: names or ()}
                if saved.HasField("variable"):
                    attributes |= self._variable(number, saved.variable)
                else:
                    attributes |= self._constant(saved.constant)
            self._symbols[number] = symbols.add_symbol(self._importer, kind, name, **attributes)
        return self._symbols[number]

    def _asset(self, saved: Message) -> dict[str, Attribute]:
        assets = read_assets(self._model.meta_graph)
        if not 0 <= saved.asset_file_def_index < len(assets):
            raise Error("the object graph refers to an asset that the model does not list")
        return {"filename": f"assets/{assets[saved.asset_file_def_index][1]}"}

    def _variable(self, number: int, saved: Message) -> dict[str, Attribute]:
        checkpoint = self._model.store.checkpoint
        stored = self._checkpoint_objects[number : number + 1]
        keys = [
            a.checkpoint_key for s in stored for a in s.attributes if a.name == "VARIABLE_VALUE"
        ]
        if not keys:
            raise Error(f"{checkpoint.prefix}.index has no value for the variable '{saved.name}'")
        value = DenseElements(checkpoint.read(keys[0]), checkpoint.type(keys[0]))
        return {
            "is_mutable": UNIT,
            "type": tensors.read_type(saved.dtype, saved.shape),
            "value": value,
        }

    def _constant(self, saved: Message) -> dict[str, Attribute]:
        node = self._model.session.nodes.node(parse_edge(saved.operation)[0])
        value = self._importer.read_known(node).attributes.get("value")
        if not isinstance(value, DenseElements):
            raise Error(f"the object graph takes '{node.name}' for a constant, which it is not")
        return {"type": value.type, "value": value}


def _leaves(structure: Message, path: IndexPath = ()) -> Iterator[tuple[IndexPath, Type]]:
    """The tensors in nested lists and dictionaries, in the order that `tf.nest` flattens them."""
    members: Mapping[str, Message] | Mapping[int, Message] = {}
    match kind := structure.WhichOneof("kind"):
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            spec = getattr(structure, kind)
            yield path, tensors.read_type(spec.dtype, spec.shape)
        case "list_value" | "tuple_value":
            members = dict(enumerate(getattr(structure, kind).values))
        case "dict_value":
            members = dict(sorted(structure.dict_value.fields.items()))
        case "named_tuple_value":
            members = {pair.key: pair.value for pair in structure.named_tuple_value.values}
        case "type_spec_value":
            raise _Unexportable("has a composite tensor in its signature; import the signatures")
    for step, member in members.items():
        yield from _leaves(member, (*path, step))


def _call(wrapper: Operation, callee: Operation | None, paths: Sequence[IndexPath]) -> None:
    assert callee is not None
    signature, arguments = func.function_type(callee), wrapper.body.arguments
    if len(signature.inputs) != len(arguments) or len(signature.results) != len(paths):
        name = wrapper.attributes[EXPORTED_NAMES][0]
        raise Error(f"the saved signature of '{name}' does not match the function's own")
    nodes = Block()
    b = Builder.at_end(nodes, NameLoc(wrapper.attributes[EXPORTED_NAMES][0]))

    def node(
        name: str, operands: Sequence[Value], types: Sequence[Type], **attributes: Attribute
    ) -> Operation:
        return tf_executor.wrap(b, b.create(name, operands, types, attributes))

    operands: list[Value] = list(arguments)
    for number, wanted in enumerate(signature.inputs):
        held = tf.subtype(operands[number].type)
        if isinstance(held, TensorType) and not tf.is_resource(wanted):  # A constant.
            operands[number] = node("tf.ReadVariableOp", [operands[number]], [held]).results[0]
    target = SymbolRef(symbol_name(callee))
    unset = dict.fromkeys(("config", "config_proto", "executor_type"), "")
    call = node("tf.StatefulPartitionedCall", operands, signature.results, f=target, **unset)
    b = Builder.at_end(wrapper.body)
    b.create(func.RETURN, tf_executor.build_graph(b, nodes, call.results).results)
    func.refresh_type(wrapper)
    func.set_result_attributes(wrapper, [{INDEX_PATH: path} for path in paths])
