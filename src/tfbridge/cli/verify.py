"""`tfbridge verify`: the same call here and in TensorFlow."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

from tfbridge.cli import input_options, model_options
from tfbridge.cli.input_files import KINDS_OF_FILE, given_call
from tfbridge.cli.terminal import showing_progress
from tfbridge.errors import Error, InvalidInput, printable
from tfbridge.ir import Array
from tfbridge.model import Model, Signature
from tfbridge.reports.reference import Reference


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    if not (options.tolerance or 0) >= 0 or options.seed < 0:
        raise InvalidInput("--tolerance and --seed cannot be negative")
    reference = Reference(options.python, options.tolerance)
    with showing_progress():
        model = model_options.load_model(options)
        function, given, _ = given_call(model, options)
        fill = partial(_random_like, np.random.default_rng(options.seed))
        inputs = next(input_options.sample_inputs(function, given, options, fill))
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
    input_options.add_input_option(parser, KINDS_OF_FILE)
    input_options.add_shape_option(
        parser, "1,224,224,3", "the shape of a random input (default: 1 for each open size)"
    )
    add = parser.add_argument
    add("--seed", type=int, default=0, help="of the random inputs (default: 0)")
    add("--tolerance", type=float, help="the relative error allowed (default: by dtype)")
    add("--python", default=sys.executable, metavar="PATH", help="a Python that has TensorFlow")
    return parser


def _random_like(generator: np.random.Generator, zeros: Array) -> Array:
    """Integers are 0 or 1, which suit indices and masks alike. Strings stay empty."""
    if zeros.dtype.kind == "O":
        return zeros
    if zeros.dtype.kind in "iub":
        return np.asarray(generator.integers(0, 2, zeros.shape), zeros.dtype)
    return np.asarray(generator.standard_normal(zeros.shape), zeros.dtype)


def _culprit(
    reference: Reference, model: Model, function: Signature, inputs: dict[str, Array]
) -> str:
    try:
        with showing_progress():
            node = reference.first_difference(model, function, inputs)
    except Error as error:
        return f"cannot compare node by node: {error}"
    if node is None:
        return "no node differs when all are fetched, so the cause lies in how ops are fused"
    return f"the first node that differs is {node}"
