"""Finding the graph file that a path stands for, and parsing it whatever its suffix."""

import re
from pathlib import Path

from tfbridge import files
from tfbridge.errors import Error, Unsupported
from tfbridge.formats import protos
from tfbridge.formats.protos import Message
from tfbridge.formats.recognition import refuse_foreign, refuse_foreign_folder

SAVED_MODEL, META_GRAPH, GRAPH_DEF = "SavedModel", "MetaGraphDef", "GraphDef"

_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")
_BESIDE_THE_GRAPH = ("variables", "assets", "assets.extra", "fingerprint.pb", "debug")
_GRAPH_SUFFIXES = (".meta", ".pb", ".pbtxt")
_CHECKPOINT_SUFFIX = re.compile(r"\.(index|data-\d+-of-\d+)$")
_FIRST_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\r\n]*)*+(\w+)\s*[:{<]")
_OP_TYPE = re.compile(r"[\w>./-]+")
_SNIFFED_BYTES = 1 << 16
_DEEPEST_FOLDER = 8


def find_graph_file(path: Path, shown_as: Path) -> Path:
    """`shown_as` is what the user gave, which for an archive is not `path`."""
    if not path.is_dir():
        prefix = _CHECKPOINT_SUFFIX.sub("", str(path))
        if prefix != str(path) or not path.exists():  # It may name a checkpoint.
            if (meta_graph := Path(f"{prefix}.meta")).is_file():
                return meta_graph
            if Path(f"{prefix}.index").is_file():
                raise _no_graph(path)
        return path
    for _ in range(_DEEPEST_FOLDER):
        folder, path = path, _step_into(path, shown_as)
        if path.is_file():
            return path
        shown_as /= path.relative_to(folder)
    raise Error(f"{shown_as} holds no model within {_DEEPEST_FOLDER} levels of folders")


def _no_graph(path: Path) -> Error:
    return Unsupported(
        f"{path} is a checkpoint with no graph; give its SavedModel or its .meta file"
    )


def _step_into(folder: Path, shown_as: Path) -> Path:
    for name in _SAVED_MODEL_FILES:
        if (folder / name).is_file():
            return folder / name
    refuse_foreign_folder(folder, shown_as)
    entries = sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    folders = [each for each in entries if each.is_dir()]
    if versions := [each for each in folders if each.name.isdecimal()]:
        return _newest_version(versions, shown_as)
    graphs = [each for each in entries if each.suffix in _GRAPH_SUFFIXES and each.is_file()]
    if latest := [each for each in graphs if each.name == f"{_latest_checkpoint(folder)}.meta"]:
        return latest[0]
    if len(graphs) > 1:
        names = ", ".join(each.name for each in graphs)
        raise Error(f"{shown_as} holds several graphs ({names}); give the path of one")
    if graphs or (len(folders) == 1 and folders[0].name != "variables"):
        return (graphs or folders)[0]
    for each in entries:
        refuse_foreign(each, b"")
        if each.suffix == ".index":
            raise _no_graph(shown_as)
    raise Error(f"{shown_as} holds no saved_model.pb, numbered version, .meta file or GraphDef")


def _newest_version(versions: list[Path], shown_as: Path) -> Path:
    """As TensorFlow Serving picks. An older one would be a silent change of model."""
    *older, newest = sorted(versions, key=lambda each: int(each.name))
    if any(each.name not in _BESIDE_THE_GRAPH for each in newest.glob("[!.]*")):
        return newest
    whole = [each for each in older if any((each / name).is_file() for name in _SAVED_MODEL_FILES)]
    advice = f", or give {shown_as / whole[-1].name}" if whole else ""
    raise Error(
        f"the newest version, {shown_as / newest.name}, holds no saved_model.pb yet; "
        f"wait until it has been written{advice}"
    )


def _latest_checkpoint(folder: Path) -> str | None:
    if not (state := folder / "checkpoint").is_file():
        return None
    text = files.decode_text(files.read_bytes(state), state)
    named = re.search(r'^model_checkpoint_path: *"(?:.*[/\\])?(.*)"', text, re.M)
    return named[1] if named else None


def parse_graph_file(path: Path, data: bytes) -> tuple[str, Message]:
    """Which of the three messages it is, and that message."""
    if kind := kind_of_text(data):
        return kind, protos.parse_text(kind, files.decode_text(data, path), path)
    if not data:
        raise Error(f"{path} is empty")
    if path.name in _SAVED_MODEL_FILES:
        kinds = [SAVED_MODEL, GRAPH_DEF]  # Frozen graphs get this name by mistake.
    else:
        kinds = [META_GRAPH] if path.suffix == ".meta" else [GRAPH_DEF, META_GRAPH, SAVED_MODEL]
    for kind in kinds:
        try:
            message = protos.parse_binary(kind, data, path)
        except Error:
            continue
        if _is_plausible(kind, message):
            return kind, message
    raise Error(
        f"{path} does not parse as a {' or '.join(kinds)}, in binary or as UTF-8 text: "
        "it is damaged, in another encoding such as UTF-16, or something else"
    )


def kind_of_text(data: bytes) -> str | None:
    """Which message its first field belongs to; None if it does not start with one."""
    if first := _FIRST_FIELD.match(data[:_SNIFFED_BYTES]):
        for kind in (GRAPH_DEF, META_GRAPH, SAVED_MODEL):
            if first[1].decode() in protos.message_class(kind).DESCRIPTOR.fields_by_name:
                return kind
    return None


def _is_plausible(kind: str, message: Message) -> bool:
    """The wire format has no names, so one message often parses as another."""
    if kind == SAVED_MODEL:
        return any(_is_plausible(META_GRAPH, each) for each in message.meta_graphs)
    nodes = (message.graph_def if kind == META_GRAPH else message).node
    return bool(nodes and nodes[0].name and _OP_TYPE.fullmatch(nodes[0].op))
