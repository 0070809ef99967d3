"""The values that every stage of a module is run on."""

import zlib
from collections.abc import Callable, Mapping

import numpy as np

from tfbridge.errors import Unsupported
from tfbridge.formats.tensors import is_array_element
from tfbridge.ir import Array, TensorType, Type
from tfbridge.ir.types import shapes_compatible

Given = Callable[[Mapping[str, TensorType]], Mapping[str, Array | tuple[int, ...]]]
"""For a function's inputs: the value or the shape of those that the user has given."""

# For each call: the size of open dimensions, the rank if that is open, and the range of integers.
# Only a scalar starts at the range's start, so that a selector or a count takes many values.
_RECIPES = ((2, 2, 1, 2), (3, 1, 2, 4), (1, 0, 0, 1), (5, 2, 4, 8))


class Samples:
    """Seeded random inputs and variables. Each is drawn once, and kept while it fits its type."""

    def __init__(self, seed: int = 0, given: Given = lambda types: {}) -> None:
        self._seed = seed
        self._given = given
        self._calls: dict[str, list[list[Array]]] = {}
        self._guessed: set[str] = set()
        self._variables: dict[str, Array] = {}

    def calls(self, function: str, types: Mapping[str, TensorType]) -> list[list[Array]]:
        """The inputs of each call. It is the same list for as long as they fit."""
        known = self._calls.get(function)
        if known is None or not all(_fit(each, list(types.values())) for each in known):
            given = self._given(types) if known is None else {}
            is_fixed = all(isinstance(given.get(name), np.ndarray) for name in types)
            known = self._calls[function] = [
                [self._input(name, type, given.get(name), call) for name, type in types.items()]
                for call in range(1 if is_fixed else len(_RECIPES))
            ]
            if any(name not in given and type.shape is None for name, type in types.items()):
                self._guessed.add(function)
        return known

    def has_guessed_ranks(self, function: str) -> bool:
        return function in self._guessed

    def remember(self, variable: str, value: Array) -> None:
        """For when a pass has made the variable an argument, and left its value to the caller."""
        self._variables.setdefault(variable, value)

    def variable(self, name: str, type: Type) -> Array | None:
        """For one that has no value. Floats are positive, as variances and accumulators are."""
        if name not in self._variables and is_array_element(type.element):
            values = self._draw(name, type, None, 0)
            is_real = "float" in values.dtype.name
            self._variables[name] = np.asarray(abs(values)) if is_real else values
        return self._variables.get(name)

    def _input(
        self, name: str, type: TensorType, given: Array | tuple[int, ...] | None, call: int
    ) -> Array:
        if not is_array_element(type.element):
            raise Unsupported(f"no value can be made for the input '{name}', a {type}")
        values = given if isinstance(given, np.ndarray) else self._draw(name, type, given, call)
        values.flags.writeable = False
        return values

    def _draw(self, name: str, type: Type, shape: tuple[int, ...] | None, call: int) -> Array:
        size, rank, least, bound = _RECIPES[call]
        if shape is None:
            declared = (None,) * rank if type.shape is None else type.shape
            shape = tuple(size if each is None else each for each in declared)
        random = np.random.default_rng([self._seed, call, zlib.crc32(ascii(name).encode())])
        if type.dtype == object:
            return np.array(random.integers(0, bound, shape).astype(bytes).tolist(), object)
        if type.dtype.kind == "b":  # A flag is seen both ways, whatever the seed.
            return np.asarray(random.random(shape) < 0.5 if shape or call > 1 else not call)
        if "int" in type.dtype.name:
            return np.asarray(random.integers(0 if shape else least, bound, shape), type.dtype)
        real, imaginary = random.standard_normal((2, *shape))
        return np.asarray(real + 1j * imaginary if type.dtype.kind == "c" else real, type.dtype)


def _fit(arrays: list[Array], types: list[TensorType]) -> bool:
    return len(arrays) == len(types) and all(
        array.dtype == type.dtype and shapes_compatible(array.shape, type.shape)
        for array, type in zip(arrays, types, strict=True)
    )
