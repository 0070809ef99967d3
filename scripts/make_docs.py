"""Writes the pages that list ops and passes, from the registries."""

import ast
import inspect
import re
import sys
import textwrap
from pathlib import Path

import tfbridge.compiler.pipelines  # noqa: F401
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.op_defs import op_names
from tfbridge.executor import datasets, op_planner  # noqa: F401
from tfbridge.ir.passes import all_passes
from tfbridge.kernels.jax_registry import built_in_kernels
from tfbridge.kernels.numpy_registry import numpy_kernels
from tfbridge.legalize.native import native_lowerings
from tfbridge.legalize.structure import structural_lowering

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
NOTICE = "`make docs` writes this page from the registries."
CHECKED, LOADED, TEXT = "yes, checked", "yes, within `load`", "no"
WAYS = {
    CHECKED: "It changes a program of `tests/support/routes.py`, on which "
    "[`-check-each`](commands.md#checking-each-pass) compares the results before and after",
    LOADED: "`load` runs it, so its output runs, after later passes, where a test needs it",
    TEXT: "Neither of those; only its own tests cover it, mostly by comparing text",
}


def listing(title, about, names):
    shown = ", ".join(sorted(name.removeprefix("tf.") for name in names))
    return f"## {title} ({len(names)})\n\n{about}\n\n{textwrap.fill(shown, 100)}\n"


def ops_page():
    known = {f"tf.{name}" for name in op_names()} - traits.OWN
    native = (set(native_lowerings()) | set(structural_lowering.names())) & known
    kernels = set(built_in_kernels()) & known
    sections = [
        f"# Ops\n\n{len(native | kernels)} op types lower to StableHLO. {NOTICE}\n",
        listing("Native", "A pattern writes StableHLO directly.", native),
        listing("By kernel only", "A JAX function is traced.", kernels - native),
        "Passes rewrite the ops on variables, lists, TensorArrays and stacks, the optimizers'\n"
        "updates, stateful random ops and TF1 control flow into those above.\n",
        listing(
            "In NumPy",
            "These run in the general tier and on the [host](host.md), without JAX.",
            known & {*numpy_kernels(), *traits.DATASET.intersection(op_planner.names())},
        ),
    ]
    return "\n".join(sections)


def words_in_strings(source):
    """Docstrings do not count."""
    nodes = list(ast.walk(ast.parse(source)))
    prose = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in prose)
    return {word for each in strings for word in re.findall(r"[\w-]+", str(each))}


def passes_of_load():
    """Those that the compiler's drivers name, and those of the pipelines among them."""
    known, found = {each.flag: each for each in all_passes()}, set()
    drivers = (ROOT / "src" / "tfbridge" / "compiler").glob("*.py")
    pending = [word for path in drivers for word in words_in_strings(path.read_text("utf-8"))]
    for flag in pending:
        if flag in known and flag not in found:
            found.add(flag)
            if known[flag].kind == "pipeline":
                pending += words_in_strings(inspect.getsource(known[flag].function))
                pending += words_in_strings(repr(known[flag].function()))
    return found


def how_tested():
    """For each flag, whether tests run its output."""
    sys.path.insert(0, str(ROOT / "tests"))
    from support.routes import exercised_passes

    checked, loading = exercised_passes(), passes_of_load()
    return {
        each.flag: CHECKED if each.flag in checked else LOADED if each.flag in loading else TEXT
        for each in all_passes()
    }


def passes_page():
    tested = how_tested()
    rows = (f"| {way} | {why} | {list(tested.values()).count(way)} |" for way, why in WAYS.items())
    sections = [
        f"# Passes\n\nEach is a flag of `tfbridge opt`. {NOTICE}\n",
        "\n".join(["| Output run in tests | Meaning | Passes |", "|---|---|---|", *rows, ""]),
    ]
    for each in all_passes():
        lines = [f"## `{each.flag}`", each.description]
        if each.aliases:
            lines.append("Also " + ", ".join(f"`{alias}`" for alias in each.aliases) + ".")
        if each.options:
            lines.append(f"Options: `{each.describe_options()}`")
        if each.kind == "pipeline":
            steps = ", ".join(f"`{step}`" for step in each.function())
            lines.append(textwrap.fill(f"Runs {steps}.", 100, break_on_hyphens=False))
        lines.append(f"Output run in tests: {tested[each.flag]}.")
        sections.append("\n\n".join(lines) + "\n")
    return "\n".join(sections)


PAGES = {"ops.md": ops_page, "passes.md": passes_page}

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else DOCS
    for name, page in PAGES.items():
        (folder / name).write_text(page(), encoding="utf-8")
