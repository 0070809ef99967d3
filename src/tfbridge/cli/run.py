"""`tfbridge run`: one call of a model, on arrays from files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfbridge.cli import model_options
from tfbridge.cli.array_files import read_array, write_arrays
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import printable
from tfbridge.ir import Array
from tfbridge.runtime.inputs import spell_type

_MOST_SHOWN = 40


def main(arguments: Sequence[str]) -> int:
    parser = model_options.model_parser("run")
    model_options.add_function_options(parser)
    model_options.add_device_options(parser)
    add = parser.add_argument
    add("--input", action="append", default=[], metavar="NAME=FILE", help="a .npy or .npz file")
    add("-o", type=Path, metavar="FILE", help="write the outputs to a .npz file; else show them")
    options = parser.parse_args(arguments)
    with model_options.showing_progress():
        function = model_options.chosen_function(model_options.load_model(options), options)
        paths = model_options.named_values(options.input, list(function.inputs), "--input")
        outputs = function(**{name: read_array(path, name) for name, path in paths.items()})
    if options.o:
        write_arrays(options.o, outputs)
    else:
        for name, array in outputs.items():
            print(printable(_summary(name, array)))
    return 0


def _summary(name: str, array: Array) -> str:
    heading = f"{name}: {spell_type(type_of(array))}"
    if array.size > _MOST_SHOWN and array.dtype.kind not in "Ocb":
        wide = array.astype(np.float64)
        heading += f"  min {wide.min():.4g}  mean {wide.mean():.4g}  max {wide.max():.4g}"
    body = np.array2string(
        array, precision=4, suppress_small=True, threshold=_MOST_SHOWN, prefix="  "
    )
    return f"{heading}\n  {body}"
