"""`tfbridge compile`: a model as StableHLO."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from tfbridge.cli import model_options
from tfbridge.cli.array_files import read_array
from tfbridge.cli.terminal import say
from tfbridge.dialects.tf.types import shapes_compatible
from tfbridge.errors import Error, plural
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.inputs import as_tensor, spell_shape, spell_type
from tfbridge.runtime.model import Signature
from tfbridge.runtime.options import DEVICES
from tfbridge.runtime.progress import announce

_ARTIFACT_SUFFIXES = (".mlirbc", ".vhlo", ".bc")
_CHECKS_SHOWN = 5


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    version = options.target_version
    if version is not None and not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise Error(f"--target-version takes a StableHLO version such as 1.9.0, not '{version}'")
    weights_path = options.o.with_name(f"{options.o.stem}.safetensors")
    if weights_path == options.o:
        raise Error("-o names the program, such as model.mlir; its weights go beside it")
    with model_options.showing_progress():
        signature = model_options.chosen_function(model_options.load_model(options), options)
        _refuse_host_ops(signature)
        inputs = _inputs(signature, options)
        from tfbridge.runtime.export import export

        exported = export(
            signature._function,
            inputs,
            list(signature.outputs),
            embed_weights=options.weights == "embedded",
            tune_for=options.tune_for or "",
        )
        announce("writing")
        is_artifact = version or options.o.suffix in _ARTIFACT_SUFFIXES
        program = exported.as_artifact(version) if is_artifact else exported.as_text()
        exported.write(program, options.o, weights_path)
    say(f"wrote {options.o}" + (f" and {weights_path}" if exported.weights else ""))
    if dropped := exported.dropped_checks:
        say(f"note: StableHLO cannot fail, so it lacks {plural(len(dropped), 'run-time check')}:")
        for line in [*dropped[:_CHECKS_SHOWN], *["..."] * (len(dropped) > _CHECKS_SHOWN)]:
            say(f"  {line.replace('{}', 'N')}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = model_options.model_parser("compile")
    model_options.add_function_options(parser)
    add = parser.add_argument
    add("-o", type=Path, required=True, metavar="FILE", help="text, or an artifact if *.mlirbc")
    add("--shape", action="append", default=[], metavar="NAME=1,224,224,3", help="an input's shape")
    add("--input", action="append", default=[], metavar="NAME=FILE", help="fix an input's value")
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
    if signature._function.has_host_ops:
        from tfbridge.runtime.cuts import refusal_to_export

        if refusal := refusal_to_export(signature._function.import_module, signature._stored):
            raise refusal


def _inputs(signature: Signature, options: argparse.Namespace) -> dict[str, TensorType | Array]:
    names = list(signature.inputs)
    shapes = model_options.named_values(options.shape, names, "--shape")
    paths = model_options.named_values(options.input, names, "--input")
    inputs: dict[str, TensorType | Array] = {}
    for name, type in signature.inputs.items():
        if name in paths:
            inputs[name] = as_tensor(read_array(paths[name], name), type, f"the input '{name}'")
        elif name in shapes:
            inputs[name] = _with_shape(name, type, shapes[name])
        elif type.is_static:
            inputs[name] = type
        else:
            example = ",".join(str(size or 1) for size in type.shape or (1,))
            raise Error(
                f"the input '{name}' is {spell_type(type)}; "
                f"give its sizes, as in --shape {name}={example}"
            )
    return inputs


def _with_shape(name: str, declared: TensorType, text: str) -> TensorType:
    sizes = [size for size in re.split(r"[\s,x]+", text.strip("[]()")) if size]
    if not all(size.isdecimal() for size in sizes):
        raise Error(f"--shape takes sizes, such as {name}=1,224,224,3, not '{text}'")
    shape = tuple(map(int, sizes))
    if not shapes_compatible(shape, declared.shape):
        wanted = spell_shape(declared.shape)
        raise Error(f"the input '{name}' has the shape {wanted}, not {spell_shape(shape)}")
    return declared.with_shape(shape)
