"""`tfbridge translate`: between TensorFlow's file formats and MLIR."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tfbridge.cli.llvm_flags import CommandLine, Flag, describe_flags, parse_flags
from tfbridge.cli.mlir_tool import COMMON_FLAGS, MlirTool
from tfbridge.cli.terminal import STANDARD_STREAM, read_input
from tfbridge.dialects.tf.types import HandleType
from tfbridge.errors import Error, did_you_mean, plural
from tfbridge.files import decode_text
from tfbridge.formats import protos
from tfbridge.formats.attr_values import type_named
from tfbridge.formats.exporting import export_graph_def
from tfbridge.formats.graph_files import GRAPH_DEF, kind_of_text, parse_graph_file
from tfbridge.formats.importing import Entry, Feed, ImportOptions, import_graph_def
from tfbridge.formats.protos import Message
from tfbridge.formats.recognition import refuse_foreign
from tfbridge.formats.saved_model import import_object_graph, import_signatures
from tfbridge.formats.stored_model import StoredModel, open_model
from tfbridge.formats.tfg import export_tfg, import_tfg
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Attribute, Operation, Shape, TensorType, Type, run_pipeline, verify

TRANSLATIONS = {
    "graphdef-to-mlir": Flag("Import a GraphDef, text or binary, as a tf_executor module."),
    "mlir-to-graphdef": Flag("Export a tf_executor module as a text GraphDef."),
    "graphdef-to-tfg": Flag("Import a GraphDef, or a SavedModel's graph, as a tfg module."),
    "tfg-to-graphdef": Flag("Export a tfg module as a text GraphDef."),
    "savedmodel-signaturedefs-to-mlir": Flag("Import a SavedModel's signatures."),
    "savedmodel-objectgraph-to-mlir": Flag("Import a TensorFlow 2 SavedModel's objects."),
}
FLAGS = COMMON_FLAGS | {
    "tf-input-arrays": Flag("The tensors that become the arguments of @main.", "A,B:1"),
    "tf-input-data-types": Flag("Their types; an empty one is the node's.", "DT_FLOAT,DT_INT32"),
    "tf-input-shapes": Flag("Their shapes; empty is a scalar, and * is any rank.", "1,?,3:10"),
    "tf-output-arrays": Flag("The tensors that @main returns.", "A,B:1"),
    "tf-control-output-arrays": Flag("The nodes that @main must run.", "A,B"),
    "tf-prune-unused-nodes": Flag("Import only what the outputs need."),
    "tf-convert-legacy-fed-inputs": Flag("Allow LegacyFedInput nodes as inputs."),
    "tf-graph-as-function": Flag("Take arguments and results from _Arg and _Retval nodes."),
    "tf-upgrade-legacy": Flag("Turn Switch and Merge into If and While, and name all resources."),
    "tf-enable-shape-inference-on-import": Flag("Infer the shapes of results."),
    "tf-enable-unconditionally-use-set-output-shapes-on-import": Flag(
        "Take the shapes of results from _output_shapes."
    ),
    "tf-enable-soft-placement-on-import": Flag("Mark @main with allow_soft_placement."),
    "tf-set-original-tf-func-name-on-import": Flag("Record each function's name in the library."),
    "tf-xla-compile-device-type": Flag("Mark @main as compiled for this device.", "TYPE"),
    "tf-export-entry-func-to-flib": Flag("Export @main as a library function."),
    "tf-export-original-func-name": Flag("Give functions the names that they had on import."),
    "tf-savedmodel-tags": Flag("The tags of the graph to import.", "serve,gpu"),
    "tf-savedmodel-exported-names": Flag("The signatures or objects to import.", "A,B"),
}

_UPGRADE = ["tf-functionalize-control-flow"]
_TO_FUNCTIONS = ["tf-region-control-flow-to-functional"]
_TO_PLAIN_CODE = ["tf-executor-graph-pruning", "tf-executor-to-functional-conversion"]
_DATA_TYPE = re.compile(r"(\w*)(?:\((?:([^():]*):)?(\w+)\))?")


def main(arguments: Sequence[str]) -> int:
    flags = parse_flags(arguments, TRANSLATIONS | FLAGS)
    if flags.on("help"):
        print(_help(), end="")
        return 0
    for name, _ in flags.others:
        hint = did_you_mean(name, TRANSLATIONS | FLAGS, "-") or "; --help lists them"
        raise Error(f"there is no flag -{name}{hint}")
    chosen = [name for name in TRANSLATIONS if flags.on(name)]
    if len(chosen) != 1:
        raise Error(f"choose one translation: -{', -'.join(TRANSLATIONS)}")
    with paused_gc():
        return _ACTIONS[chosen[0]](MlirTool(flags))


def _import_graph(tool: MlirTool) -> int:
    flags, data = tool.flags, read_input(tool.flags.input)
    entry = _entry(flags)
    options = ImportOptions(
        name_resources=flags.on("tf-upgrade-legacy"),
        trust_output_shapes=flags.on("tf-enable-unconditionally-use-set-output-shapes-on-import"),
        record_original_names=flags.on("tf-set-original-tf-func-name-on-import"),
    )
    passes = [*_UPGRADE, *_TO_FUNCTIONS] if flags.on("tf-upgrade-legacy") else []
    if flags.on("tf-enable-shape-inference-on-import"):
        passes.append("tf-shape-inference")

    def convert(graph: Message) -> str:
        return _printed(tool, import_graph_def(graph, entry, options), passes)

    return _convert_graphs(tool, data, convert)


def _import_tfg(tool: MlirTool) -> int:
    def convert(graph: Message, declared_ops: Sequence[Message] = ()) -> str:
        return _printed(tool, import_tfg(graph, declared_ops), ())

    path, is_piped = tool.flags.input, tool.flags.input == STANDARD_STREAM
    if is_piped or not Path(path).is_dir():
        data = read_input(path)
        if is_piped or _is_graph_text(data):
            return _convert_graphs(tool, data, convert)
    model = open_model(path, _listed(tool.flags, "tf-savedmodel-tags") or None)
    declared_ops = model.meta_graph.meta_info_def.stripped_op_list.op
    return tool.process("", lambda *_: convert(model.graph_def, declared_ops))


def _is_graph_text(data: bytes) -> bool:
    return not _is_binary(data) and kind_of_text(data) in (GRAPH_DEF, None)


def _convert_graphs(tool: MlirTool, data: bytes, convert: Callable[[Message], str]) -> int:
    """Text may hold several, to be split."""
    refuse_foreign(Path(tool.filename), data)
    if _is_binary(data):
        return tool.process("", lambda *_: convert(_binary_graph(Path(tool.filename), data)))
    return tool.process(
        decode_text(data, tool.filename),
        lambda text, line: convert(protos.parse_text(GRAPH_DEF, text, tool.filename, line)),
    )


def _is_binary(data: bytes) -> bool:
    """A node's name is followed at once by the tag of its op, which no text holds."""
    return re.search(rb"[\0-\x08\x0e-\x1f]", data[:4096]) is not None


def _binary_graph(path: Path, data: bytes) -> Message:
    kind, message = parse_graph_file(path, data)
    if kind != GRAPH_DEF:
        raise Error(f"{path} is a {kind}; import it with -savedmodel-signaturedefs-to-mlir")
    return message


def _export_graph(tool: MlirTool) -> int:
    def convert(text: str, first_line: int) -> str:
        graph = export_graph_def(
            tool.parse(text, first_line),
            main_as="function" if tool.flags.on("tf-export-entry-func-to-flib") else "arguments",
            original_names=tool.flags.on("tf-export-original-func-name"),
        )
        return protos.to_text(graph)

    return tool.process(decode_text(read_input(tool.flags.input), tool.filename), convert)


def _export_tfg(tool: MlirTool) -> int:
    text = decode_text(read_input(tool.flags.input), tool.filename)
    return tool.process(text, lambda *part: protos.to_text(export_tfg(tool.parse(*part))))


def _import_model(
    importer: Callable[[StoredModel, Sequence[str]], Operation], passes: Sequence[str]
) -> Callable[[MlirTool], int]:
    def action(tool: MlirTool) -> int:
        if tool.flags.input == STANDARD_STREAM:
            raise Error("give the folder of the SavedModel")
        model = open_model(tool.flags.input, _listed(tool.flags, "tf-savedmodel-tags") or None)
        names = _listed(tool.flags, "tf-savedmodel-exported-names")
        return tool.process("", lambda *_: _printed(tool, importer(model, names), passes))

    return action


_ACTIONS = {
    "graphdef-to-mlir": _import_graph,
    "mlir-to-graphdef": _export_graph,
    "graphdef-to-tfg": _import_tfg,
    "tfg-to-graphdef": _export_tfg,
    "savedmodel-signaturedefs-to-mlir": _import_model(import_signatures, _UPGRADE + _TO_PLAIN_CODE),
    "savedmodel-objectgraph-to-mlir": _import_model(import_object_graph, []),
}


def _printed(tool: MlirTool, module: Operation, passes: Sequence[str]) -> str:
    verify(module)
    if passes:
        import tfbridge.compiler.pipelines  # noqa: F401  # A plain translation starts faster without.

        run_pipeline(module, passes)
    return tool.print(module)


def _listed(flags: CommandLine, name: str) -> list[str]:
    return [each for each in flags.text(name).split(",") if each]


def _entry(flags: CommandLine) -> Entry:
    inputs = _listed(flags, "tf-input-arrays")

    def for_each_input(flag: str, separator: str) -> list[str]:
        parts = re.split(separator, flags.text(flag)) if flags.text(flag) else [""] * len(inputs)
        if len(parts) != len(inputs):
            raise Error(
                f"-{flag} has {len(parts)} entries for {plural(len(inputs), 'input array')}"
            )
        return parts

    shapes = map(_shape, for_each_input("tf-input-shapes", ":"))
    elements = map(_element, for_each_input("tf-input-data-types", r",(?![^(]*\))"))
    attributes: dict[str, Attribute] = {}
    if device := flags.text("tf-xla-compile-device-type"):
        attributes["_xla_compile_device_type"] = device
    if (soft := flags.on("tf-enable-soft-placement-on-import")) or flags.on("tf-graph-as-function"):
        attributes["allow_soft_placement"] = soft
    return Entry(
        feeds=list(map(Feed, inputs, shapes, elements)),
        fetches=_listed(flags, "tf-output-arrays"),
        targets=_listed(flags, "tf-control-output-arrays"),
        prune=flags.on("tf-prune-unused-nodes"),
        from_nodes=flags.on("tf-graph-as-function"),
        legacy_inputs=flags.on("tf-convert-legacy-fed-inputs"),
        attributes=attributes,
    )


def _shape(text: str) -> Shape:
    if text == "*":
        return None
    sizes = [each.strip() for each in re.split("[,x]", text) if each.strip()]
    if not all(re.fullmatch(r"\?|-1|[0-9]{1,18}", size) for size in sizes):
        raise Error(f"'{text}' is not a shape such as 1,?,3 or *")
    return tuple(int(size) if size.isdecimal() else None for size in sizes)


def _element(text: str) -> Type | None:
    """`DT_FLOAT`, or a handle with what it holds: `DT_RESOURCE(2,3:DT_FLOAT)`.

    Without a shape, as in `DT_RESOURCE(DT_FLOAT)`, it holds a scalar.
    """
    if text in ("", "DT_INVALID"):
        return None
    parts = _DATA_TYPE.fullmatch(text)
    element = type_named(parts[1] if parts else text)
    if not parts or parts[3] is None:
        return element
    if not isinstance(element, HandleType):
        raise Error(f"in '{text}', only DT_RESOURCE and DT_VARIANT can hold another type")
    return type(element)((TensorType(_shape(parts[2] or ""), type_named(parts[3])),))


def _help() -> str:
    return (
        "usage: tfbridge translate -TRANSLATION [FLAGS] [FILE]\n\nFlags take one dash or two.\n\n"
        f"translations:\n{describe_flags(TRANSLATIONS)}\nflags:\n{describe_flags(FLAGS)}"
    )
