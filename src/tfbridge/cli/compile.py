"""`tfbridge compile`: a model as StableHLO."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfbridge.cli import input_options, model_options
from tfbridge.cli.terminal import say, showing_progress
from tfbridge.compiler.options import DEVICES
from tfbridge.errors import Error
from tfbridge.export.open_sizes import Inputs, open_inputs, parse_sizes
from tfbridge.model import Signature

if TYPE_CHECKING:
    from tfbridge.export.stablehlo import Format

_SUFFIXES: dict[str, Format] = {
    ".mlirbc": "artifact",
    ".vhlo": "artifact",
    ".bc": "artifact",
    ".jax": "exported",
}


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    format, version = _format(options), options.target_version
    if version is not None and not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise Error(f"--target-version takes a StableHLO version such as 1.9.0, not '{version}'")
    weights_path = options.o.parent / f"{options.o.stem}.safetensors"
    if weights_path == options.o or not options.o.name:
        raise Error("-o names the program, such as model.mlir; its weights go beside it")
    with showing_progress():
        signature = model_options.chosen_function(model_options.load_model(options), options)
        _refuse_host_ops(signature)
        inputs = _inputs(signature, options)
        from tfbridge.export.stablehlo import Exporter

        exported = Exporter(
            signature.function.compiled,
            list(signature.outputs),
            format,
            version,
            embed_weights=options.weights == "embedded",
            tune_for=options.tune_for or "",
        ).export(inputs)
        exported.write(options.o, weights_path)
    say(f"wrote {options.o}" + (f" and {weights_path}" if exported.weights else ""))
    if opened := open_inputs(exported.inputs):
        say(f"open sizes: {' '.join(f'{name}={each.text}' for name, each in opened.items())}")
    return 0


def _format(options: argparse.Namespace) -> Format:
    implied: Format = "artifact" if options.target_version else "text"
    format: Format = options.format or _SUFFIXES.get(options.o.suffix, implied)
    if options.target_version and format != "artifact":
        raise Error(f"--target-version is for an artifact, not for the format '{format}'")
    return format


def _parser() -> argparse.ArgumentParser:
    parser = model_options.model_parser("compile")
    model_options.add_function_options(parser)
    model_options.add_checks_option(parser)
    add = parser.add_argument
    add("-o", type=Path, required=True, metavar="FILE", help="where to write the program")
    add(
        "--format",
        choices=("text", "artifact", "exported"),
        help="StableHLO text (the default), a portable artifact (as for *.mlirbc), "
        "or a serialized jax.export.Exported (as for *.jax)",
    )
    input_options.add_shape_option(
        parser,
        "b,224,224,3",
        "an input's shape, with names for open sizes, and bounds as in n<=128",
    )
    input_options.add_input_option(parser, "fix an input's value")
    add("--target-version", metavar="X.Y.Z", help="write an artifact for this StableHLO version")
    add(
        "--weights",
        choices=("embedded", "safetensors"),
        default="embedded",
        help="constants in the program (the default), or arguments whose values lie beside it",
    )
    add("--tune-for", choices=DEVICES, help="use the forms that XLA runs fastest on this device")
    return parser


def _refuse_host_ops(signature: Signature) -> None:
    if signature.function.compiled.compilability.obstacle:
        from tfbridge.export.cuts import refusal_to_export

        if refusal := refusal_to_export(signature.function.import_module, signature.stored):
            raise refusal


def _inputs(signature: Signature, options: argparse.Namespace) -> Inputs:
    names = list(signature.inputs)
    shapes = input_options.named_values(options.shape, names, "--shape")
    paths = input_options.named_values(options.input, names, "--input")
    return {
        name: input_options.read_input_array(paths[name], name, type)
        if name in paths
        else parse_sizes(name, type, shapes.get(name))
        for name, type in signature.inputs.items()
    }
