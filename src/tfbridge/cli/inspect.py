"""`tfbridge inspect`: what a model takes, gives and is made of."""

import json
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tfbridge.cli import model_options
from tfbridge.errors import plural, printable
from tfbridge.runtime.inputs import spell_shape
from tfbridge.runtime.sources import open_source
from tfbridge.runtime.survey import survey

_VARIABLES_SHOWN = 20
_NODES_SHOWN = 3


def main(arguments: Sequence[str]) -> int:
    parser = model_options.model_parser("inspect")
    parser.add_argument("--json", action="store_true", help="print everything, as JSON")
    options = parser.parse_args(arguments)
    with model_options.showing_progress():
        facts = survey(open_source(options.model, options.tags))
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
    if counts := ", ".join(f"{name}*{count}" for name, count in signature["ops"].items()):
        lines = textwrap.fill(counts, 100, initial_indent="  ops     ", subsequent_indent=" " * 10)
        yield lines.replace("*", " ")
    if signature["error"]:
        yield "  cannot be compiled:\n" + textwrap.indent(signature["error"], "    ")
    elif not signature["unsupported"]:
        yield "  every op compiles to XLA"
    else:
        yield "  XLA cannot compile:"
    for name, nodes in signature["unsupported"].items():
        shown = ", ".join([*nodes[:_NODES_SHOWN], *["..."] * (len(nodes) > _NODES_SHOWN)])
        yield f"    {name} ({len(nodes)}): {shown}"
