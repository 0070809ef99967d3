"""`--input` and `--shape`, which say something of an input by its name."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbridge.cli.array_files import read_array
from tfbridge.errors import InvalidInput
from tfbridge.formats.sources import input_called
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.inputs import as_tensor, blank, by_flat_name

if TYPE_CHECKING:
    from tfbridge.model import Signature


def add_input_option(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--input", action="append", default=[], metavar="NAME=FILE", help=help)


def add_shape_option(parser: argparse.ArgumentParser, example: str, help: str) -> None:
    metavar = f"NAME={example}"
    parser.add_argument("--shape", action="append", default=[], metavar=metavar, help=help)


def named_values(given: Sequence[str], names: Sequence[str], flag: str) -> dict[str, str]:
    """From `name=value` arguments. An only input needs no name."""
    found: dict[str, str] = {}
    for argument in given:
        name, equals, value = argument.partition("=")
        if name.endswith(("<", ">")):  # That is a bound on a size.
            equals = ""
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
    function: Signature,
    given: Mapping[str, Any],
    options: argparse.Namespace,
    fill: Callable[[Array], Array] = lambda zeros: zeros,
) -> Iterator[dict[str, Array]]:
    """Without end. An input that is not given, and has no default, is what `fill` makes of zeros.

    An open size is 1, or is drawn from its range. Inputs with one range on an axis get one size.
    """
    types = function.inputs
    shapes = named_values(options.shape, list(types), "--shape")
    defaults = {key: each for key, each in function.stored.defaults.items() if key not in shapes}
    known = defaults | by_flat_name(function.name, function.stored, given)
    fixed = {key: as_tensor(each, types[key], f"the input '{key}'") for key, each in known.items()}
    ranges = {name: parse_shape(text) for name, text in shapes.items()}
    random = np.random.default_rng(0)
    while True:
        inputs, drawn = {}, dict[tuple[int, range], int]()
        for name, type in types.items():
            declared = [
                range(size, size + 1) for size in (1 if n is None else n for n in type.shape or ())
            ]
            axes = enumerate(ranges.get(name, declared))
            shape = [
                drawn.setdefault((axis, each), each[random.integers(len(each))])
                for axis, each in axes
            ]
            if name in fixed:
                inputs[name] = fixed[name]
            else:
                inputs[name] = as_tensor(fill(blank(shape, type)), type, f"the input '{name}'")
        yield inputs


def parse_shape(text: str) -> list[range]:
    """`1,224,224,3` or `1-4,32-160/8`, or the same with brackets, spaces or `x`."""
    words = [word for word in re.split(r"[\s,x]+", text.strip("[]()")) if word]
    matches = [re.fullmatch(r"(\d{1,18})(?:-(\d{1,18})(?:/([1-9]\d*))?)?", word) for word in words]
    ranges = [range(int(m[1]), int(m[2] or m[1]) + 1, int(m[3] or 1)) for m in matches if m]
    if len(ranges) < len(words) or not all(ranges):
        raise InvalidInput(
            f"a shape is a list of sizes, such as 1,224,224,3, or ranges, such as 1-4,32-160/8, "
            f"not '{text}'"
        )
    return ranges
