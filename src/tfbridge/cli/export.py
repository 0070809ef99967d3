"""`tfbridge export`: a model as TensorFlow's own files."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from tfbridge.cli import model_options
from tfbridge.cli.terminal import showing_progress
from tfbridge.errors import printable
from tfbridge.export.to_tensorflow import write_frozen_graph, write_saved_model
from tfbridge.formats.objects.graph import CALL
from tfbridge.formats.sources import DEFAULT_SIGNATURE
from tfbridge.ir.pass_manager import parse_pipeline
from tfbridge.model import Model


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    parse_pipeline(options.passes)  # A slip here is reported before the model is read.
    with showing_progress():
        model = model_options.load_model(options)
        write = _write_frozen if options.frozen or options.o.suffix == ".pb" else _write_folder
        summary = write(model, options)
    print(printable(f"wrote {options.o}: {summary}"))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = model_options.model_parser("export")
    model_options.add_function_options(parser)
    add = parser.add_argument
    add("--passes", default="", help="what to run first, such as tf-standard-pipeline,cse")
    add("--frozen", action="store_true", help="write a GraphDef with constants for variables")
    add("-o", type=Path, required=True, metavar="PATH", help="a folder; or a .pb file, to freeze")
    return parser


def _write_frozen(model: Model, options: argparse.Namespace) -> str:
    signature = model_options.chosen_function(model, options).stored
    inputs, outputs = write_frozen_graph(model.source, signature, options.passes, options.o)
    return f"inputs {', '.join(inputs) or '(none)'}; outputs {', '.join(outputs)}"


def _signature_name(entry_point: str | None) -> str:
    path = (entry_point or CALL).partition("#")[0]
    return DEFAULT_SIGNATURE if path == CALL else path


def _write_folder(model: Model, options: argparse.Namespace) -> str:
    source = model.source
    signatures = dict(source.signatures)
    if options.signature or options.inputs or options.outputs or not signatures:
        chosen = model_options.chosen_function(model, options).stored
        signatures = {_signature_name(options.signature): chosen}
    elif source.kind == "MLIR" and signatures.get("main") == signatures.get(DEFAULT_SIGNATURE):
        signatures.pop("main", None)  # Two names for one function.
    write_saved_model(source, signatures, options.passes, options.o)
    return f"signatures {', '.join(signatures)}"
