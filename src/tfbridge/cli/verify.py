"""`tfbridge verify`: the same call here and in TensorFlow."""

import argparse
import sys
from collections.abc import Sequence

import numpy as np

from tfbridge.cli import model_options
from tfbridge.cli.array_files import read_array
from tfbridge.errors import Error, printable
from tfbridge.ir import Array
from tfbridge.runtime.inputs import as_tensor, blank, parse_shape
from tfbridge.runtime.model import Model, Signature
from tfbridge.runtime.reports.reference import Reference


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    if not options.tolerance >= 0 or options.seed < 0:
        raise Error("--tolerance and --seed cannot be negative")
    reference = Reference(options.python, options.tolerance)
    with model_options.showing_progress():
        model = model_options.load_model(options)
        function = model_options.chosen_function(model, options)
        inputs = _inputs(function, options)
        found = reference.compare(model, function, inputs)
    for name, each in found.items():
        print(printable(f"{'ok' if each.matches else 'DIFFERS':<9}{name}: {each.summary}"))
    if all(each.matches for each in found.values()):
        return 0
    print(printable(_culprit(reference, model, function, inputs)))
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = model_options.model_parser("verify")
    model_options.add_function_options(parser)
    add = parser.add_argument
    add("--input", action="append", default=[], metavar="NAME=FILE", help="a .npy or .npz file")
    add(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1,224,224,3",
        help="the shape of a random input (default: 1 for each open size)",
    )
    add("--seed", type=int, default=0, help="of the random inputs (default: 0)")
    add("--tolerance", type=float, default=1e-4, help="the relative error allowed (default: 1e-4)")
    add("--python", default=sys.executable, metavar="PATH", help="a Python that has TensorFlow")
    return parser


def _inputs(function: Signature, options: argparse.Namespace) -> dict[str, Array]:
    paths = model_options.named_values(options.input, list(function.inputs), "--input")
    shapes = model_options.named_values(options.shape, list(function.inputs), "--shape")
    generator, inputs = np.random.default_rng(options.seed), {}
    for name, type in function.inputs.items():
        declared = [1 if size is None else size for size in type.shape or ()]
        shape = parse_shape(shapes[name]) if name in shapes else declared
        value = (
            read_array(paths[name], name) if name in paths else _like(blank(shape, type), generator)
        )
        inputs[name] = as_tensor(value, type, f"the input '{name}'")
    return inputs


def _like(model: Array, generator: np.random.Generator) -> Array:
    """Integers are 0 or 1, which suit indices and masks alike. Strings stay empty."""
    if model.dtype.kind == "O":
        return model
    if model.dtype.kind in "iub":
        return np.asarray(generator.integers(0, 2, model.shape), model.dtype)
    return np.asarray(generator.standard_normal(model.shape), model.dtype)


def _culprit(
    reference: Reference, model: Model, function: Signature, inputs: dict[str, Array]
) -> str:
    try:
        with model_options.showing_progress():
            node = reference.first_difference(model, function, inputs)
    except Error as error:
        return f"cannot compare node by node: {error}"
    if node is None:
        return "no node differs when all are fetched, so the cause lies in how ops are fused"
    return f"the first node that differs is {node}"
