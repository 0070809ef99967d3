"""`tfbridge run`: one call of a model, on inputs from files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfbridge.cli import input_options, model_options
from tfbridge.cli.array_files import write_arrays, write_only_array
from tfbridge.cli.input_files import KINDS_OF_FILE, given_call
from tfbridge.cli.terminal import STANDARD_STREAM, showing_progress, write_output
from tfbridge.dialects.tf.spelling import spell_type
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import InvalidInput, printable
from tfbridge.ir import Array
from tfbridge.serving.json_tensors import response

_MOST_SHOWN = 40


def main(arguments: Sequence[str]) -> int:
    parser = model_options.model_parser("run")
    model_options.add_function_options(parser)
    model_options.add_device_options(parser)
    input_options.add_input_option(parser, KINDS_OF_FILE)
    add = parser.add_argument
    add("-o", type=Path, metavar="FILE", help="write the outputs to a .npz, .npy or .json file")
    add("--json", action="store_true", help="write JSON, as TensorFlow Serving answers")
    options = parser.parse_args(arguments)
    suffix = _output_suffix(options.o, options.json)
    with showing_progress():
        function, values, by_row = given_call(model_options.load_model(options), options)
        outputs = function.flat(**values)
    if suffix == ".json":
        write_output(str(options.o or STANDARD_STREAM), response(outputs, by_row))
    elif suffix == ".npz":
        write_arrays(options.o, outputs)
    elif suffix == ".npy":
        write_only_array(options.o, outputs)
    else:
        for name, array in outputs.items():
            print(printable(_summary(name, array)))
    return 0


def _output_suffix(path: Path | None, wants_json: bool) -> str | None:
    """Of the format to write; None for a summary. A name with no suffix gets an archive."""
    if path is None or str(path) == STANDARD_STREAM:
        return ".json" if wants_json or path else None
    suffix = path.suffix.lower() or (".json" if wants_json else ".npz")
    if wants_json and suffix != ".json":
        raise InvalidInput(f"--json writes a .json file, not {path}")
    if suffix not in (".npz", ".npy", ".json"):
        raise InvalidInput(f"-o writes a .npz, .npy or .json file, not {path}")
    return suffix


def _summary(name: str, array: Array) -> str:
    heading = f"{name}: {spell_type(type_of(array))}"
    if array.size > _MOST_SHOWN and array.dtype.kind not in "Ocb":
        wide = array.astype(np.float64)
        heading += f"  min {wide.min():.4g}  mean {wide.mean():.4g}  max {wide.max():.4g}"
    body = np.array2string(
        array, precision=4, suppress_small=True, threshold=_MOST_SHOWN, prefix="  "
    )
    return f"{heading}\n  {body}"
