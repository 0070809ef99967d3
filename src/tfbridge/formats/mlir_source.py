"""A model that is MLIR text.

Its signatures are its exported functions. A module that exports none has its public ones, of which
`@main` is also `serving_default`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tfbridge import files
from tfbridge.dialects import func, tf, tf_saved_model
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.names import ENTRY_FUNCTION
from tfbridge.dialects.tf.variables import fold_containers
from tfbridge.errors import InvalidInput, Unsupported, did_you_mean
from tfbridge.formats import tensors
from tfbridge.formats.attr_values import tensor_of
from tfbridge.formats.checkpoint import Checkpoint, record_of, write_checkpoint
from tfbridge.formats.importing import CustomOp
from tfbridge.formats.old_mlir import modernized
from tfbridge.formats.resources import FILE_READERS
from tfbridge.formats.snapshot import Snapshot
from tfbridge.formats.sources import DEFAULT_SIGNATURE, with_index
from tfbridge.formats.stablehlo_files import as_text, parse_any_form
from tfbridge.formats.stored_model import StoredSignature, TensorInfo
from tfbridge.formats.variables import (
    Entries,
    Tables,
    former_names,
    own_table_records,
    read_own_tables,
)
from tfbridge.ir import (
    Array,
    Builder,
    DenseElements,
    Operation,
    TensorType,
    Value,
    from_bytes,
    insert_symbol,
    is_public,
    lookup_symbol,
    rename_symbol,
    replace_symbol_uses,
    symbol_name,
    to_bytes,
    to_text,
    unique_symbol_name,
)


class _Variable(NamedTuple):
    """A variable of a model that is MLIR text."""

    type: TensorType
    checkpoint_key: str | None
    value: Array | None

    def read(self) -> Array | None:
        return self.value

    def release(self) -> None:
        """There are no mapped pages to let go of."""


class _Port(NamedTuple):
    """An argument or a result of a function, which stands where a graph has a tensor's name."""

    function: str
    number: int
    type: TensorType


class MlirGraph:
    """A module's functions. It pickles as its text, less the values of its global tensors."""

    def __init__(self, data: bytes, filename: str) -> None:
        self.assets: dict[str, Path] = {}
        self._data, self._filename = data, filename
        self._module = parse_any_form(modernized(as_text(data, filename)), filename)
        _decode_constants(self._module)
        fold_containers(self._module)
        self._feeds: dict[str, _Port] = {}
        self._fetches: dict[str, _Port] = {}
        entries = tf_saved_model.exported_functions(self._module)
        if not entries:
            entries = {symbol_name(f): f for f in func.functions(self._module) if is_public(f)}
            entries |= {DEFAULT_SIGNATURE: entries["main"]} if "main" in entries else {}
        set_up = tf_saved_model.initializers(self._module)
        self.initializers = [symbol_name(function) for function in set_up]
        self.signatures = {n: self._signature(f) for n, f in entries.items() if f not in set_up}

    def __reduce__(self) -> tuple[object, ...]:
        data = self._data
        if tf_saved_model.global_tensors(self._module):
            module = self._module.clone()
            for op in tf_saved_model.global_tensors(module):
                op.attributes.pop("value", None)
            data = to_bytes(to_text(module, debug_info=True))
        return MlirGraph, (data, self._filename)

    def _signature(self, function: Operation) -> StoredSignature:
        signature, name = func.function_type(function), symbol_name(function)
        bound = tf_saved_model.bound_inputs(function)
        sides = []
        for side, ports, types, attributes in (
            ("inputs", self._feeds, signature.inputs, func.argument_attributes(function)),
            ("outputs", self._fetches, signature.results, func.result_attributes(function)),
        ):
            listed = _entry_names(function, side)
            infos = {}
            for number, type in enumerate(types):
                if side == "inputs" and number in bound:
                    continue
                if not isinstance(type, TensorType):
                    raise function.error(f"has {type} among its {side}, which is not a tensor")
                node = listed[number] if len(listed) == len(types) else ""
                path = ".".join(map(str, attributes[number].get("tf_saved_model.index_path", ())))
                key = path or node or f"{side[:-1]}{number}"
                tensor = node if name == "main" and node else f"{name}/{key}"
                ports[with_index(tensor)] = _Port(name, number, type)
                infos[key] = TensorInfo(with_index(tensor), type)
            sides.append(infos)
        return StoredSignature(sides[0], sides[1], [name], {})

    def _port(self, name: str, ports: Mapping[str, _Port], role: str) -> _Port:
        if (port := ports.get(with_index(name))) is None:
            hint = did_you_mean(name, ports) or f"; there are {', '.join(ports) or 'none'}"
            raise InvalidInput(f"'{name}' is not among the {role} of the module's functions{hint}")
        return port

    def tensor_type(self, name: str, custom_op: CustomOp | None = None) -> TensorType:
        return self._port(name, self._fetches | self._feeds, "inputs and outputs").type

    def import_graph(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str],
        custom_op: CustomOp | None = None,
    ) -> Operation:
        """A new `@main` that calls each function which the fetches and targets name."""
        module = self._module.clone()
        fed = [self._port(name, self._feeds, "inputs") for name in feeds]
        fetched = [self._port(name, self._fetches, "outputs") for name in fetches]
        main = func.new_function("main", [port.type for port in fed])
        b, given = Builder.at_end(main.body), dict(zip(fed, main.body.arguments, strict=True))
        results = {}
        for name in dict.fromkeys([*(port.function for port in fetched), *targets]):
            if (function := lookup_symbol(module, name)) is None or function.name != func.FUNC:
                raise InvalidInput(f"the module has no function '{name}' to run")
            b.location = function.location
            arguments = self._arguments(b, function, given)
            results[name] = calls.build_call(b, function, arguments).results
        b.create(func.RETURN, [results[port.function][port.number] for port in fetched])
        func.refresh_type(main)
        _install(module, main)
        return module

    def _arguments(
        self, b: Builder, function: Operation, given: Mapping[_Port, Value]
    ) -> list[Value]:
        fed = {
            port.number: v for port, v in given.items() if port.function == symbol_name(function)
        }
        for number, symbol in tf_saved_model.bound_inputs(function).items():
            if "filename" in symbol.attributes:
                fed[number] = tf.constant(b, symbol.attributes["filename"].encode(), tf.string)
            else:
                type, name = tf_saved_model.bound_input_type(symbol), symbol_name(symbol)
                fed[number] = b.value("tf.VarHandleOp", (), type, container="", shared_name=name)
        return [
            fed.get(each.index) or b.value("tf.Placeholder", (), each.type)
            for each in function.body.arguments
        ]


class MlirSource(MlirGraph):
    """A module's functions, with its variables and its folder."""

    kind = "MLIR"
    saver = objects = None
    trainable = ()

    def __init__(self, path: Path, confinement: Snapshot, data: bytes) -> None:
        super().__init__(data, str(path))
        self._path = path
        self.confinement = confinement
        self.digest = hashlib.sha256(data + bytes(path)).hexdigest()
        self.variables = self._find_variables()
        self.needs_initializing = bool(self.initializers)

    def __reduce__(self) -> tuple[object, ...]:
        return MlirSource, (self._path, self.confinement, self._data)

    def __deepcopy__(self, memo: object) -> MlirSource:
        return self  # It never changes.

    @property
    def checkpoint(self) -> Checkpoint:
        raise Unsupported("MLIR text has no checkpoint")

    def take_snapshot(self) -> None:
        named = []
        if any(self._module.walk(*(f"tf.{each}" for each in FILE_READERS))):
            named = [op.attributes["filename"] for op in self._module.walk(tf_saved_model.ASSET)]
            for op in self._module.walk("tf.Const"):
                array = tf.constant_array(op.result)
                if array is not None and array.dtype == object and array.size == 1:
                    named.append(from_bytes(array.item()))
        self.confinement.take((), named, is_private=False)

    def initialized_resources(self) -> set[str]:
        """All of the module's, as its initializers have no bounds that are quick to tell."""
        names = (op.attributes.get("shared_name") for op in self._module.walk())
        return {*filter(None, names), *self.variables}

    def _find_variables(self) -> dict[str, _Variable]:
        found = {}
        for op in self._module.walk("tf.VarHandleOp"):
            if isinstance(held := tf.subtype(op.result.type), TensorType):
                found[tf.attribute(op, "shared_name")] = _Variable(held, None, None)
        for op in tf_saved_model.global_tensors(self._module):
            value, name = getattr(op.attributes.get("value"), "array", None), symbol_name(op)
            found[name] = _Variable(op.attributes["type"], None if value is None else name, value)
        return found

    def import_library_function(self, name: str, custom_op: CustomOp | None = None) -> Operation:
        module = self._module.clone()
        if (function := lookup_symbol(module, name)) is None or function.name != func.FUNC:
            raise Unsupported(f"the module has no function '{name}'")
        _install(module, calls.new_caller("main", function))
        return module

    def graph_only(self) -> MlirGraph:
        graph = MlirGraph.__new__(MlirGraph)
        vars(graph).update(vars(self))
        return graph

    def whole_graph(self) -> StoredSignature:
        raise Unsupported("the module has no public or exported function to run")

    def read_tables(self, checkpoint: Checkpoint | None = None) -> Tables:
        return read_own_tables(checkpoint) if checkpoint else {}

    def read_variables(self, checkpoint: Checkpoint) -> dict[str, Array]:
        """One that had no value when the checkpoint was written is left out."""
        found = {}
        for name, variable in self.variables.items():
            key = next((each for each in former_names(name) if each in checkpoint), None)
            if key := key or variable.checkpoint_key:
                found[name] = checkpoint.read(key)
        return found

    def write_checkpoint(
        self,
        prefix: files.PathLike,
        variables: Mapping[str, Array],
        tables: Tables,
        saved: Entries = (),
    ) -> None:
        records = ((name, record_of(each)) for name, each in variables.items())
        write_checkpoint(prefix, chain(records, own_table_records(tables)))


def _entry_names(function: Operation, side: str) -> list[str]:
    """The nodes that the inputs or the outputs were in the graph."""
    entry = function.attributes.get(ENTRY_FUNCTION)
    names = entry.get(side) if isinstance(entry, Mapping) else None
    return names.split(",") if isinstance(names, str) else []


def _decode_constants(module: Operation) -> None:
    for op in module.walk("tf.Const"):
        value = op.attributes["value"]
        if isinstance(value, tf.TensorProtoAttr) and tensors.is_array_element(value.type.element):
            array = tensors.to_array(tensor_of(value))
            if array.shape != value.type.shape or array.dtype != value.type.dtype:
                raise op.error(f"holds a tensor that is not a {value.type}")
            op.attributes["value"] = DenseElements(array, value.type)


def _install(module: Operation, main: Operation) -> None:
    """Makes `main` the only entry, and the rest plain private functions."""
    if (old := lookup_symbol(module, "main")) is not None:
        rename_symbol(old, unique_symbol_name(module, "main"))
        for scope in (module, main):
            replace_symbol_uses(scope, {"main": symbol_name(old)})
    module.attributes.pop("tf_saved_model.semantics", None)
    for op in module.body.ops:
        if op.name == func.FUNC:
            op.attributes["sym_visibility"] = "private"
        elif op.spec.dialect == "tf_saved_model":
            op.erase()
    insert_symbol(module, main)
