"""`--input` and `--shape`, which say something of an input by its name."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence

from tfbridge.cli.array_files import read_array
from tfbridge.errors import InvalidInput
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.inputs import as_tensor, blank


def add_input_option(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--input", action="append", default=[], metavar="NAME=FILE", help=help)


def add_shape_option(parser: argparse.ArgumentParser, example: str, help: str) -> None:
    metavar = f"NAME={example}"
    parser.add_argument("--shape", action="append", default=[], metavar=metavar, help=help)


def input_called(name: str, names: Sequence[str]) -> str:
    """A tensor needs no `:0`."""
    return f"{name}:0" if f"{name}:0" in names else name


def named_values(given: Sequence[str], names: Sequence[str], flag: str) -> dict[str, str]:
    """From `name=value` arguments. An only input needs no name."""
    found: dict[str, str] = {}
    for argument in given:
        name, equals, value = argument.partition("=")
        if not equals and len(names) != 1:
            raise InvalidInput(
                f"write {flag} NAME={argument}, with one of {', '.join(names) or 'no name'}"
            )
        if not equals:
            name, value = names[0], argument
        name = input_called(name, names)
        if name not in names:
            raise InvalidInput(
                f"there is no input '{name}'; the inputs are {', '.join(names) or 'none'}"
            )
        if name in found:
            raise InvalidInput(f"{flag} gives '{name}' twice")
        found[name] = value
    return found


def read_input_array(path: str, name: str, type: TensorType) -> Array:
    return as_tensor(read_array(path, name), type, f"the input '{name}'")


def sample_inputs(
    types: Mapping[str, TensorType],
    options: argparse.Namespace,
    fill: Callable[[Array], Array] = lambda zeros: zeros,
) -> dict[str, Array]:
    """An input that has no file is what `fill` makes of zeros, with 1 for each open size."""
    paths = named_values(options.input, list(types), "--input")
    shapes = named_values(options.shape, list(types), "--shape")
    inputs = {}
    for name, type in types.items():
        declared = [1 if size is None else size for size in type.shape or ()]
        shape = _parse_shape(shapes[name]) if name in shapes else declared
        if name in paths:
            inputs[name] = read_input_array(paths[name], name, type)
        else:
            inputs[name] = as_tensor(fill(blank(shape, type)), type, f"the input '{name}'")
    return inputs


def _parse_shape(text: str) -> list[int]:
    """`1,224,224,3`, or the same with brackets, spaces or `x`."""
    sizes = [size for size in re.split(r"[\s,x]+", text.strip("[]()")) if size]
    if not all(size.isdecimal() for size in sizes):
        raise InvalidInput(f"a shape is a list of sizes, such as 1,224,224,3, not '{text}'")
    return list(map(int, sizes))
