"""Drawing what runs where, with Graphviz."""

import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfbridge import files
from tfbridge.errors import Error, InvalidInput, printable

_STYLES = {
    "port": 'shape=ellipse fillcolor="white"',
    "host": 'fillcolor="#fde9c9"',
    "cluster": 'fillcolor="#cfe3f7" penwidth=2',
}
_LONGEST_LINE = 60
_LAYOUT_SECONDS = 120


def draw(signatures: Mapping[str, Any], path: Path) -> None:
    if path.suffix not in (".dot", ".svg"):
        raise InvalidInput(f"--graph writes a .svg or a .dot file, not {path}")
    text = "\n".join(_lines(signatures)).encode()
    files.write_bytes(path, text if path.suffix == ".dot" else _rendered(text))


def _label(lines: Sequence[str]) -> str:
    """Text from the model cannot end the string, nor be read as an escape or an entity."""
    plain = (printable(line).replace("\n", " ") for line in lines)
    short = (
        each if len(each) <= _LONGEST_LINE else f"...{each[-_LONGEST_LINE:]}" for each in plain
    )
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return 'label="' + "\\n".join(line.translate(escapes) for line in short) + '"'


def _lines(signatures: Mapping[str, Any]) -> Iterator[str]:
    yield 'digraph model {\n  node [shape=box style=filled fontname="Helvetica" fontsize=10]'
    for number, (name, signature) in enumerate(signatures.items()):
        yield f"  subgraph cluster_{number} {{\n    {_label([name])}"
        for at, step in enumerate(signature["steps"]):
            yield f"    n{number}_{at} [{_label(step['label'])} {_STYLES[step['kind']]}]"
            yield from (f"    n{number}_{each} -> n{number}_{at}" for each in step["after"])
        yield "  }"
    yield "}\n"


def _rendered(text: bytes) -> bytes:
    if (program := shutil.which("dot")) is None:
        raise Error("drawing a .svg needs Graphviz's dot; install it, or write a .dot file")
    try:
        done = subprocess.run(
            [program, "-Tsvg"], input=text, capture_output=True, timeout=_LAYOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Error("the graph is too large for Graphviz to lay out; write a .dot file") from None
    if done.returncode:
        raise Error(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
