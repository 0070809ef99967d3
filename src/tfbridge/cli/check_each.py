"""The flags of `opt -check-each`."""

from collections.abc import Mapping
from pathlib import Path

from tfbridge.cli.input_options import named_values, parse_shape, read_input_array
from tfbridge.cli.llvm_flags import CommandLine
from tfbridge.errors import Error, InvalidInput
from tfbridge.formats.sources import input_called
from tfbridge.ir import Array, Operation, TensorType
from tfbridge.ir.types import shapes_compatible
from tfbridge.reports.checking import Checker, Samples


def checker_for(module: Operation, flags: CommandLine) -> Checker:
    given = _InputFlags(flags)
    samples = Samples(flags.number("seed") or 0, given.of)
    checker = Checker(module, samples, Path(flags.input), _tolerance(flags))
    given.check_all_met()
    return checker


def _tolerance(flags: CommandLine) -> float:
    text = flags.text("tolerance", "1e-4")
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    raise InvalidInput(f"-tolerance takes a number of 0 or more, not '{text}'")


class _InputFlags:
    """The values of `-input` and `-shape`, for every function that has an input of that name."""

    def __init__(self, flags: CommandLine) -> None:
        self._given = {flag: flags.values.get(flag, []) for flag in ("shape", "input")}
        self._names: dict[str, None] = {}
        self._fault: Error | None = None

    def of(self, types: Mapping[str, TensorType]) -> dict[str, Array | tuple[int, ...]]:
        self._names.update(dict.fromkeys(types))
        try:
            shapes, paths = (self._fitting(flag, list(types)) for flag in self._given)
            return {
                **{name: _shape(text, name, types[name]) for name, text in shapes.items()},
                **{name: read_input_array(path, name, types[name]) for name, path in paths.items()},
            }
        except Error as fault:  # It is the user's, and no reason to skip a function.
            self._fault = fault
            raise

    def _fitting(self, flag: str, names: list[str]) -> dict[str, str]:
        fitting = [
            each
            for each in self._given[flag]
            if (input_called(each.partition("=")[0], names) in names)
            or ("=" not in each and len(names) == 1)
        ]
        return named_values(fitting, names, f"--{flag}")

    def check_all_met(self) -> None:
        if self._fault is not None:
            raise self._fault
        for flag, given in self._given.items():
            named_values(given if self._names else (), list(self._names), f"--{flag}")


def _shape(text: str, name: str, type: TensorType) -> tuple[int, ...]:
    shape = tuple(sizes[-1] for sizes in parse_shape(text))
    if not shapes_compatible(shape, type.shape):
        raise InvalidInput(f"the input '{name}' is a {type}, so it cannot have the shape {text}")
    return shape
