"""Dialects, what they declare about their ops, and hooks that attach behaviour by op name."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
G = TypeVar("G", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class OpSpec:
    """The facts about one kind of op. Counts of None allow any number."""

    name: str
    operands: int | None = None
    results: int | None = None
    regions: int | None = 0
    properties: frozenset[str] = frozenset()
    """The attributes that print between `<{` and `}>`."""
    defaults: tuple[tuple[str, Any], ...] = ()
    """The attributes, with their values, that a new op is given if it lacks them."""
    parents: tuple[str, ...] = ()
    """If not empty, the only ops that may hold this one."""
    registered: bool = True
    pure: bool = False
    recursive_effects: bool = False
    """It has the effects of the ops inside it, and no others."""
    constant: bool = False
    """Its one result is its `value` attribute."""
    commutative: bool = False
    terminator: bool = False
    isolated: bool = False
    """Its regions use no value from outside."""
    symbol_table: bool = False
    single_block: bool = False
    no_terminator: bool = False
    graph_regions: bool = False
    """In its regions a use may come before its definition."""
    holds_constants: bool = False
    """Folding leaves constants inside it, as it does for isolated ops."""
    default_dialect: str = ""
    """The prefix that custom syntax leaves out directly inside it."""
    dialect: str = field(init=False)
    mnemonic: str = field(init=False)
    """The name without the dialect."""

    def __post_init__(self) -> None:
        dialect, _, mnemonic = self.name.partition(".")
        object.__setattr__(self, "dialect", dialect)
        object.__setattr__(self, "mnemonic", mnemonic)


_specs: dict[str, OpSpec] = {}
_dialects: dict[str, Dialect] = {}
_dialect_modules: dict[str, str] = {}


class Dialect:
    """A namespace of ops, types and attributes. Creating one registers it."""

    def __init__(
        self,
        name: str,
        *,
        allows_unknown_ops: bool = False,
        opaque_parameters: bool = False,
        look_up: Callable[[str], OpSpec | None] | None = None,
    ) -> None:
        """`look_up` makes specs on demand, for dialects whose ops are a table.

        With `opaque_parameters`, types and attributes that have no parser are kept as text.
        """
        self.name = name
        self.allows_unknown_ops = allows_unknown_ops
        self.opaque_parameters = opaque_parameters
        self.look_up = look_up
        _dialects[name] = self

    def declare(self, *mnemonics: str, properties: str = "", **facts: Any) -> None:
        """Declares ops that share the fields of `OpSpec`; `properties` are separated by spaces."""
        for mnemonic in mnemonics:
            name = f"{self.name}.{mnemonic}"
            if name in _specs and _specs[name].registered:
                raise ValueError(f"{name} is declared twice")
            _specs[name] = OpSpec(name, properties=frozenset(properties.split()), **facts)


def register_dialect(name: str, module: str) -> None:
    """Has `module`, which creates the dialect, imported when its name first comes up."""
    _dialect_modules[name] = module


def find_dialect(name: str) -> Dialect | None:
    if name in _dialect_modules:
        importlib.import_module(_dialect_modules[name])
    return _dialects.get(name)


def op_spec(name: str) -> OpSpec:
    """The spec for any name. Of an unknown op nothing may be assumed."""
    if spec := _specs.get(name):
        return spec
    dialect = find_dialect(name.partition(".")[0])
    spec = _specs.get(name) or (dialect.look_up(name) if dialect and dialect.look_up else None)
    return _specs.setdefault(name, spec or OpSpec(name, regions=None, registered=False))


class MultiHook(Generic[F]):
    """A kind of behaviour of which an op may have any number, such as verifiers or patterns.

    Use it as a decorator: `@folder("tf.Shape", "tf.ShapeN")`. The name `dialect.*` stands for every
    op of a dialect.
    """

    def __init__(self) -> None:
        self._functions: dict[str, list[F]] = {}
        self._resolved: dict[str, tuple[F, ...]] = {}

    def __call__(self, *names: str) -> Callable[[G], G]:
        def register(function: Any) -> Any:
            for name in names:
                self._functions.setdefault(name, []).append(function)
            self._resolved.clear()
            return function

        return register

    def all(self, name: str) -> tuple[F, ...]:
        """The dialect's functions, then the op's own, each in the order of registration."""
        found = self._resolved.get(name)
        if found is None:
            shared = self._functions.get(_whole_dialect(name), ())
            found = self._resolved[name] = (*shared, *self._functions.get(name, ()))
        return found


class Hook(Generic[F]):
    """A kind of behaviour of which an op has at most one, such as its shape rule.

    It is a decorator, as `MultiHook` is. Registering a name twice is an error.
    """

    def __init__(self) -> None:
        self._functions: dict[str, F] = {}

    def __call__(self, *names: str) -> Callable[[G], G]:
        def register(function: Any) -> Any:
            for name in names:
                if name in self._functions:
                    raise ValueError(f"{name} is registered twice: for {function!r} too")
                self._functions[name] = function
            return function

        return register

    def get(self, name: str) -> F | None:
        """The op's own function, or else its dialect's."""
        return self._functions.get(name) or self._functions.get(_whole_dialect(name))

    def names(self) -> list[str]:
        return list(self._functions)


def _whole_dialect(name: str) -> str:
    return name.partition(".")[0] + ".*"
