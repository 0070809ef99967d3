"""`tfbridge inspect`: what a model takes, gives and is made of, and what runs where."""

import json
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfbridge.cli import model_options
from tfbridge.cli.drawing import draw
from tfbridge.cli.terminal import showing_progress
from tfbridge.dialects.tf.spelling import spell_shape
from tfbridge.errors import first_few, plural, printable
from tfbridge.formats.opening import open_source
from tfbridge.reports.survey import survey

_VARIABLES_SHOWN = 20


def main(arguments: Sequence[str]) -> int:
    parser = model_options.model_parser("inspect")
    parser.add_argument("--json", action="store_true", help="print everything, as JSON")
    parser.add_argument("--graph", type=Path, metavar="FILE", help="draw it, as .svg or .dot")
    options = parser.parse_args(arguments)
    with showing_progress():
        facts = survey(open_source(options.model, options.tags, options.allow_path))
    if options.graph:
        draw(facts["signatures"], options.graph)
    if options.json:
        print(json.dumps(facts, indent=2))
    else:
        print(printable("\n".join(_report(facts, str(options.model)))))
    return 0


def _report(facts: Mapping[str, Any], path: str) -> Iterator[str]:
    yield f"{facts['kind']} {path}"
    for name, signature in facts["signatures"].items():
        yield f"\nsignature {name}" if name else "\nno signatures; the whole graph"
        yield from _signature(signature)
    variables = facts["variables"]
    total = sum(math.prod(s or 0 for s in each["shape"] or ()) for each in variables.values())
    yield f"\n{plural(len(variables), 'variable')}" + (f", {total:,} elements" if variables else "")
    yield from _table(dict(list(variables.items())[:_VARIABLES_SHOWN]), "")
    if len(variables) > _VARIABLES_SHOWN:
        yield f"  and {len(variables) - _VARIABLES_SHOWN} more, which --json lists"


def _table(tensors: Mapping[str, Any], label: str) -> Iterator[str]:
    width = max(map(len, tensors), default=0)
    for name, each in tensors.items():
        yield f"  {label}{name:<{width}}  {each['dtype']}{spell_shape(each['shape'])}"


def _signature(signature: Mapping[str, Any]) -> Iterator[str]:
    yield from _table(signature["inputs"], "input   ")
    yield from _table(signature["outputs"], "output  ")
    if signature["ops"]:
        yield _counted("ops", signature["ops"])
    for shapes, route in signature["routes"].items():
        yield f"  {shapes}: {route}"
    if signature["error"]:
        yield "  cannot be compiled:\n" + textwrap.indent(signature["error"], "    ")
    elif list(signature["clusters"]) == ["main"] and not signature["host"]:
        yield "  every op compiles to XLA"
    else:
        for name, counts in signature["clusters"].items():
            yield _counted("on XLA", counts, f"{name}: ")
        yield from _reasons("on the host:", signature["host"])
        yield from _reasons("cannot run:", signature["unsupported"])


def _counted(heading: str, counts: Mapping[str, int], prefix: str = "") -> str:
    listed = ", ".join(f"{name}*{count}" for name, count in counts.items())
    first = f"  {heading:<8}{prefix}"
    lines = textwrap.fill(listed, 100, initial_indent=first, subsequent_indent=" " * 10)
    return lines.replace("*", " ")


def _reasons(heading: str, groups: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if groups:
        yield f"  {heading}"
    for reason in dict.fromkeys(each["reason"] for each in groups):
        yield f"    each {reason}"
        for each in (each for each in groups if each["reason"] == reason):
            yield f"      {each['op']} ({len(each['nodes'])}): {first_few(each['nodes'])}"
