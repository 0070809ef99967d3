"""`tfbridge inspect`: what a model takes, gives and is made of, and what runs where."""

import json
import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfbridge.cli import model_options
from tfbridge.cli.drawing import draw
from tfbridge.cli.terminal import showing_progress
from tfbridge.compiler.opening import open_source
from tfbridge.dialects.tf.spelling import spell_shape
from tfbridge.errors import first_few, plural, printable
from tfbridge.reports.survey import survey

_FUNCTIONS_SHOWN = 12
_LONGEST_TRACE = 160


def main(arguments: Sequence[str]) -> int:
    parser = model_options.model_parser("inspect")
    model_options.add_entry_point_option(parser, "all")
    add = parser.add_argument
    add("-v", "--verbose", action="store_true", help="list op counts, routes and all the rest")
    add("--json", action="store_true", help="print everything, as JSON")
    add("--graph", type=Path, metavar="FILE", help="draw it, as .svg or .dot")
    options = parser.parse_args(arguments)
    with showing_progress():
        source = open_source(options.model, options.tags, options.allow_path)
        facts = survey(source, options.signature)
    if options.graph:
        draw(facts["signatures"] | facts["traces"], options.graph)
    if options.json:
        print(json.dumps(facts, indent=2))
    else:
        print(printable("\n".join(_report(facts, str(options.model), options.verbose))))
    return 0


def _report(facts: Mapping[str, Any], path: str, is_verbose: bool) -> Iterator[str]:
    yield f"{facts['kind']} {path}"
    for label, key in (("signature", "signatures"), ("function", "traces")):
        for name, signature in facts[key].items():
            yield f"\n{label} {name}" if name else "\nno signatures; the whole graph"
            yield from _signature(signature, is_verbose)
    if facts["functions"]:
        yield f"\n{plural(len(facts['functions']), 'saved function')}"
        yield from _functions(facts["functions"], is_verbose, bool(facts["signatures"]))
    elif not (facts["signatures"] or facts["traces"]):
        yield "\nno signatures and no functions, so nothing to call"
    yield f"\n{_summary(facts['variables'])}"
    if is_verbose:
        yield from _table(facts["variables"], "")
    else:
        yield "\n--verbose adds op counts, routes, and all functions and variables"


def _functions(
    functions: Mapping[str, Sequence[str]], is_verbose: bool, has_signatures: bool
) -> Iterator[str]:
    """Keras saves several for each layer, which come last."""
    paths = list(functions)
    if not is_verbose and has_signatures:
        near = [path for path in paths if "." not in path] or paths
        yield f"  {first_few(near, _FUNCTIONS_SHOWN)}"
        return
    shown = paths if is_verbose else paths[:_FUNCTIONS_SHOWN]
    for path in shown:
        traces = functions[path]
        for number, trace in enumerate(traces, 1):
            line = f"  {path}{f'#{number}' if len(traces) > 1 else ''}{trace}"
            is_short = is_verbose or len(line) <= _LONGEST_TRACE
            yield line if is_short else f"{line[:_LONGEST_TRACE]}..."
    if len(shown) < len(paths):
        yield f"  and {len(paths) - len(shown)} more"


def _summary(variables: Mapping[str, Any]) -> str:
    total = sum(math.prod(s or 0 for s in each["shape"] or ()) for each in variables.values())
    trainable = sum(each["trainable"] for each in variables.values())
    text = plural(len(variables), "variable") + (f", {total:,} elements" if variables else "")
    return text + (f"; {trainable} trainable" if trainable else "")


def _table(tensors: Mapping[str, Any], label: str) -> Iterator[str]:
    width = max(map(len, tensors), default=0)
    for name, each in tensors.items():
        note = "  trainable" if each.get("trainable") else ""
        yield f"  {label}{name:<{width}}  {each['dtype']}{spell_shape(each['shape'])}{note}"


def _signature(signature: Mapping[str, Any], is_verbose: bool) -> Iterator[str]:
    yield from _table(signature["inputs"], "input   ")
    yield from _table(signature["outputs"], "output  ")
    if is_verbose:
        if signature["ops"]:
            yield _counted("ops", signature["ops"])
        for shapes, route in signature["routes"].items():
            yield f"  {shapes}: {route}"
    if signature["error"]:
        yield "  cannot be compiled:\n" + textwrap.indent(signature["error"], "    ")
    elif list(signature["clusters"]) == ["main"] and not signature["host"]:
        yield "  every op compiles to XLA"
    else:
        if is_verbose:
            for name, counts in signature["clusters"].items():
                yield _counted("on XLA", counts, f"{name}: ")
            yield from _reasons("on the host:", signature["host"])
        elif signature["host"]:
            on_host = Counter[str]()
            for each in signature["host"]:
                on_host[each["op"]] += len(each["nodes"])
            yield _counted("on host", on_host)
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
