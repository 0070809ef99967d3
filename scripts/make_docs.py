"""Writes the pages that list ops and passes, from the registries."""

import sys
import textwrap
from pathlib import Path

import tfbridge.compiler.pipelines  # noqa: F401
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.op_defs import op_names
from tfbridge.ir.passes import all_passes
from tfbridge.kernels.jax_registry import built_in_kernels
from tfbridge.kernels.numpy_registry import numpy_kernels
from tfbridge.legalize.native import native_lowerings
from tfbridge.legalize.structure import structural_lowering

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "`make docs` writes this page from the registries."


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
            known & set(numpy_kernels()),
        ),
    ]
    return "\n".join(sections)


def passes_page():
    sections = [f"# Passes\n\nEach is a flag of `tfbridge opt`. {NOTICE}\n"]
    for each in all_passes():
        lines = [f"## `{each.flag}`", each.description]
        if each.aliases:
            lines.append("Also " + ", ".join(f"`{alias}`" for alias in each.aliases) + ".")
        if each.options:
            lines.append(f"Options: `{each.describe_options()}`")
        if each.kind == "pipeline":
            steps = ", ".join(f"`{step}`" for step in each.function())
            lines.append(textwrap.fill(f"Runs {steps}.", 100, break_on_hyphens=False))
        sections.append("\n\n".join(lines) + "\n")
    return "\n".join(sections)


PAGES = {"ops.md": ops_page, "passes.md": passes_page}

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else DOCS
    for name, page in PAGES.items():
        (folder / name).write_text(page(), encoding="utf-8")
