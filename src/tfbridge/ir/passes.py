"""Declaring passes, and finding them by their flags."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from tfbridge.errors import Error, InvalidInput, did_you_mean
from tfbridge.ir.loading import submodules

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["module", "function", "operation", "pipeline"]

ENTRY_POINT_GROUP = "tfbridge.passes"

_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}
_WANTED = {bool: "true or false", int: "an integer"}


class Pass(NamedTuple):
    """A registered pass or pipeline: its flag, its function and its options."""

    flag: str
    kind: Kind
    function: Callable[..., Any]
    aliases: tuple[str, ...] = ()
    finished_by: str = ""
    """A later pass, until which the module does not compute what it should."""

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        return " ".join(self.description.partition("\n\n")[0].split())

    @property
    def options(self) -> dict[str, Any]:
        """Each option, as the command line spells it, with its default."""
        defaults = self.function.__kwdefaults__ or {}
        return {name.replace("_", "-"): default for name, default in defaults.items()}

    def describe_options(self) -> str:
        """The options with their defaults, as they would be given."""
        spelled = {
            name: ",".join(default) if isinstance(default, tuple) else str(default)
            for name, default in self.options.items()
        }
        lowered = {"True": "true", "False": "false"}
        return " ".join(f"{name}={lowered.get(text, text)}" for name, text in spelled.items())

    def bind(self, given: Mapping[str, str]) -> dict[str, Any]:
        """Keyword arguments from options as text. The type of each is that of its default."""
        options, bound = self.options, {}
        for spelled, text in given.items():
            name = spelled.replace("_", "-")
            if name not in options:
                known = f"; it has {', '.join(options)}" if options else "; it has none"
                hint = did_you_mean(name, options) or known
                raise InvalidInput(f"the pass {self.flag} has no option '{spelled}'{hint}")
            bound[name.replace("-", "_")] = self._convert(name, text, options[name])
        return bound

    def _convert(self, name: str, text: str, default: Any) -> Any:
        try:
            if isinstance(default, bool):
                return _BOOLEANS[text.lower()]
            if isinstance(default, tuple):
                return tuple(item for item in text.split(",") if item)
            return type(default)(text) if isinstance(default, (int, float)) else text
        except (KeyError, ValueError):
            wanted = _WANTED.get(type(default), "a number")
            raise InvalidInput(
                f"the option {name} of {self.flag} takes {wanted}, not '{text}'"
            ) from None


_passes: dict[str, Pass] = {}
_packages: list[str] = []


def _declare(
    kind: Kind, flag: str, aliases: Sequence[str], finished_by: str = ""
) -> Callable[[F], F]:
    def register(function: F) -> F:
        declared = Pass(flag, kind, function, tuple(aliases), finished_by)
        for name in (flag, *aliases):
            earlier = _passes.get(name, declared).function
            # The same definition may run twice, as it does in a notebook.
            if _origin(earlier) != _origin(function):
                raise Error(f"the flag {name} is taken by {_origin(earlier)}; choose another")
            _passes[name] = declared
        return function

    return register


def _origin(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def module_pass(flag: str, *aliases: str, finished_by: str = "") -> Callable[[F], F]:
    """Registers `f(module, *, option=default)`. Its docstring is its help."""
    return _declare("module", flag, aliases, finished_by)


def function_pass(flag: str, *aliases: str, finished_by: str = "") -> Callable[[F], F]:
    """Registers `f(function, *, option=default)`, to run on each `func.func` that has a body."""
    return _declare("function", flag, aliases, finished_by)


def operation_pass(flag: str, *aliases: str) -> Callable[[F], F]:
    """Registers `f(op, *, option=default)`, to run on whatever op the pipeline is nested on."""
    return _declare("operation", flag, aliases)


def pipeline(flag: str, *aliases: str) -> Callable[[F], F]:
    """Registers `f(*, option=default)`, which returns a list of passes as text."""
    return _declare("pipeline", flag, aliases)


def register_pass_package(package: str) -> None:
    """Has the modules under `package` imported when their passes are wanted.

    A module whose name ends the flag (`graph_pruning` for `tf-executor-graph-pruning`) is tried
    first, and then the packages from the last registered, so running one pass loads few others.
    """
    if package not in _packages:
        _packages.append(package)


def _modules() -> Iterator[str]:
    return (module for package in reversed(_packages) for module in submodules(package))


def _load_plugins() -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except (ImportError, AttributeError) as error:
            raise Error(f"cannot load the pass plug-in {entry.value}: {error}") from error


def all_passes() -> list[Pass]:
    for module in _modules():
        importlib.import_module(module)
    _load_plugins()
    return sorted(set(_passes.values()), key=lambda each: each.flag)


def find_pass(flag: str) -> Pass | None:
    spelled = f"_{flag}".replace("-", "_")

    def is_unlikely(module: str) -> bool:
        return not spelled.endswith("_" + module.rpartition(".")[2])

    for module in () if flag in _passes else sorted(_modules(), key=is_unlikely):
        importlib.import_module(module)
        if flag in _passes:
            break
    if flag not in _passes:
        _load_plugins()
    return _passes.get(flag)


def get_pass(flag: str) -> Pass:
    if found := find_pass(flag):
        return found
    raise InvalidInput(f"there is no pass '{flag}'{did_you_mean(flag, _passes)}")
