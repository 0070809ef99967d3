"""A module's `@main` as a graph, and its other functions as the library."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from tfbridge.dialects import func, tf_executor
from tfbridge.dialects.tf import ShapeAttr, types
from tfbridge.dialects.tf.names import (
    ALIASING_OUTPUT,
    DEVICE,
    ENTRY_FUNCTION,
    MAIN,
    RESOURCE_ID,
    VERSIONS,
)
from tfbridge.dialects.tf.types import plain_element
from tfbridge.errors import Error, plural
from tfbridge.formats import protos
from tfbridge.formats.exporting.graph_writer import GraphWriter, checked_device
from tfbridge.formats.exporting.node_defs import Attributes, legal_name, write_attributes
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.protos import Message
from tfbridge.ir import Attribute, Operation, SymbolRef, TensorType, Type, symbol_name

MainForm = Literal["arguments", "placeholders", "function"]

_PRODUCER = 2474  # The GraphDef version of TensorFlow 2.22.
_STATEFUL, _GRADIENT = "tf.signature.is_stateful", "tf.gradient"


def export_graph_def(
    module: Operation, *, main_as: MainForm = "arguments", original_names: bool = False
) -> Message:
    """Each function must be one `tf_executor.graph` of one-op islands.

    `main_as` says what the arguments and results of `@main` become: `_Arg` and `_Retval` nodes;
    the Placeholder and Identity nodes that a session can run; or those of a library function.
    With `original_names`, functions take the name in their `tf._original_func_name`.
    """
    functions = func.functions(module)
    for function in functions:
        tf_executor.exportable_graph(function)
    if (main := module.body.symbol(MAIN)) not in functions or main is None:
        raise module.error("has no function @main with a body, which is to become the graph")
    library = [each for each in functions if each is not main or main_as == "function"]
    try:
        exporter = _Exporter(library, original_names)
        if main_as != "function":
            exporter.add_main(main, as_placeholders=main_as == "placeholders")
        for function in library:
            exporter.add_function(function)
    except UnicodeError:
        raise Error("the names of functions and attributes must be valid UTF-8") from None
    _write_versions(module, exporter.graph.versions)
    return exporter.graph


class _Exporter:
    """Writes the functions of one module into a GraphDef."""

    def __init__(self, library: Sequence[Operation], original_names: bool) -> None:
        self.graph = protos.GraphDef(library={})
        self._renamed = _original_names(library) if original_names else {}
        self._interfaces = {symbol_name(f): _Interface(f, in_library=True) for f in library}
        self._outputs = {name: each.results for name, each in self._interfaces.items()}

    def add_main(self, main: Operation, as_placeholders: bool) -> None:
        interface, signature = _Interface(main, in_library=False), func.function_type(main)
        writer = GraphWriter(main, interface.arguments, interface.names, None)

        def add(
            name: str, op: str, inputs: list[str], own: Attributes, noted: Mapping[str, Attribute]
        ) -> None:
            device = checked_device(main, noted, DEVICE)
            node = self.graph.node.add(name=name, op=op, input=inputs, device=device)
            write_attributes(
                main, node.attr, _dialect_attributes(noted, DEVICE, ALIASING_OUTPUT) | own
            )

        for index, noted in enumerate(func.argument_attributes(main)):
            type, name = signature.inputs[index], interface.arguments[index]
            if as_placeholders:
                own = {"dtype": plain_element(type), "shape": ShapeAttr(type.shape)}
                add(name, "Placeholder", [], own, noted)
            else:
                own = {"T": plain_element(type), "index": index, **_shape_notes(type)}
                add(name, "_Arg", [], own, noted)
        writer.write(self.graph.node, self._renamed)
        edges, controls = writer.results, [f"^{name}" for name in writer.control_results]
        for index, noted in enumerate(func.result_attributes(main)):
            own, name = {"T": plain_element(signature.results[index])}, interface.results[index]
            if as_placeholders:
                add(name, "Identity", [edges[index], *controls], own, noted)
            else:
                add(name, "_Retval", [edges[index]], own | {"index": index}, noted)

    def add_function(self, function: Operation) -> None:
        name, signature = symbol_name(function), func.function_type(function)
        interface = self._interfaces[name]
        writer = GraphWriter(function, interface.arguments, interface.names, self._outputs)
        proto = self.graph.library.function.add(signature={"name": self._renamed.get(name, name)})
        writer.write(proto.node_def, self._renamed)
        for index, noted in enumerate(func.argument_attributes(function)):
            type = signature.inputs[index]
            proto.signature.input_arg.add(name=interface.arguments[index], type=_enum(type))
            attributes = _dialect_attributes(noted, DEVICE, ALIASING_OUTPUT) | _shape_notes(type)
            write_attributes(function, proto.arg_attr[index].attr, attributes)
            if isinstance(unique := noted.get(RESOURCE_ID), int):
                proto.resource_arg_unique_id[index] = unique % (1 << 32)
        for output, type, edge in zip(
            interface.results, signature.results, writer.results, strict=True
        ):
            proto.signature.output_arg.add(name=output, type=_enum(type))
            proto.ret[output] = edge
        proto.signature.control_output.extend(writer.control_results)
        proto.control_ret.update({node: node for node in writer.control_results})
        proto.signature.is_stateful = _STATEFUL in function.attributes
        attributes = _dialect_attributes(function.attributes, _STATEFUL, _GRADIENT, ENTRY_FUNCTION)
        write_attributes(function, proto.attr, attributes)
        if isinstance(gradient := function.attributes.get(_GRADIENT), SymbolRef):
            self.graph.library.gradient.add(
                function_name=proto.signature.name,
                gradient_func=self._renamed.get(gradient.name, gradient.name),
            )


class _Interface:
    """The names of a function's arguments and results, which its nodes must then avoid."""

    def __init__(self, function: Operation, in_library: bool) -> None:
        self.names = UniqueNames()
        spell = _argument_name if in_library else legal_name
        signature = func.function_type(function)
        self.arguments, self.results = (
            [self.names.take(spell(name)) for name in _stated_names(function, key, len(listed))]
            for key, listed in (("inputs", signature.inputs), ("outputs", signature.results))
        )
        for type in (*signature.inputs, *signature.results):
            if not isinstance(type, TensorType) or not types.is_tf_element(type.element):
                raise function.error(f"has a {type} in its signature, which a GraphDef cannot")


def _stated_names(function: Operation, key: str, count: int) -> list[str]:
    entry = function.attributes.get(ENTRY_FUNCTION)
    stated = entry.get(key) if isinstance(entry, dict) else None
    if not stated or not isinstance(stated, str):
        return [symbol_name(function)] * count
    if len(names := stated.split(",")) != count:
        raise function.error(
            f"names {plural(len(names), key[:-1])} in {ENTRY_FUNCTION}, not {count}"
        )
    return [name.partition(":")[0] or symbol_name(function) for name in names]


def _argument_name(name: str) -> str:
    """As an OpDef needs it: lower case, and starting with a letter."""
    return re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]", "_", name.lower())) or "unknown"


def _original_names(library: Sequence[Operation]) -> dict[str, str]:
    stated = {symbol_name(f): f.attributes.get("tf._original_func_name") for f in library}
    wanted = {name: original for name, original in stated.items() if isinstance(original, str)}
    names = UniqueNames(stated.keys() - wanted.keys())  # Clones share an original.
    return {name: names.take(original, "_") for name, original in wanted.items()}


def _dialect_attributes(attributes: Mapping[str, Attribute], *without: str) -> Attributes:
    return {
        name.removeprefix("tf."): value
        for name, value in attributes.items()
        if "." in name and name not in without
    }


def _shape_notes(type: Type) -> Attributes:
    notes: Attributes = {"_output_shapes": (ShapeAttr(type.shape),)}
    if isinstance(type.element, types.ResourceType) and (held := type.element.subtypes):
        notes["_handle_dtypes"] = tuple(each.element for each in held)
        notes["_handle_shapes"] = tuple(ShapeAttr(each.shape) for each in held)
    return notes


def _enum(type: Type) -> int:
    return types.enum_from_type(plain_element(type))


def _write_versions(module: Operation, proto: Message) -> None:
    stated = module.attributes.get(VERSIONS, {"producer": _PRODUCER})
    try:
        proto.CopyFrom(protos.VersionDef(**stated))
    except (TypeError, ValueError):
        note = "it holds the integers producer and min_consumer, and the list bad_consumers"
        raise module.error("has a malformed tf.versions", note) from None
