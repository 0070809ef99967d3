"""The Python objects that a model was saved from, as `tf.saved_model.load` gives them back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfbridge.dialects.tf.spelling import spell_type
from tfbridge.errors import Error, did_you_mean, first_few
from tfbridge.formats import tensors
from tfbridge.formats.objects.graph import CALL, FUNCTION_KINDS, SIGNATURE_MAP
from tfbridge.formats.objects.traces import StoredTrace
from tfbridge.formats.sources import Source
from tfbridge.formats.stored_model import StoredModel
from tfbridge.ir import Array, Shape, TensorType
from tfbridge.model.entry_points import NAMES_SHOWN
from tfbridge.model.functions import SavedFunction
from tfbridge.model.signatures import Recipe, Signature
from tfbridge.runtime.variables import Variables

_LISTS = ("trackable_list_wrapper", "trackable_tuple_wrapper")
_DICTIONARY = "trackable_dict_wrapper"
_LONGEST_GAP = 1 << 20


class UnknownAttribute(Error, AttributeError):
    """A miss among the attributes of a saved object."""


class SavedObject:
    """A module, layer or table. Its attributes are its functions, variables and other objects."""

    __slots__ = ("__dict__", "__path", "__recipe")

    def __init__(self, path: str, recipe: Recipe) -> None:
        self.__path = f"root.{path}" if path else "root"
        self.__recipe = recipe

    def __getattr__(self, name: str) -> Any:
        hint = did_you_mean(name, vars(self)) or f"; it has {_public(self) or 'none'}"
        raise UnknownAttribute(f"{self.__path} has no attribute '{name}'{hint}")

    def __reduce__(self) -> Recipe:
        return self.__recipe

    def __repr__(self) -> str:
        return f"<object {self.__path}: {_public(self)}>"


def _public(saved: SavedObject) -> str:
    names = [name for name in vars(saved) if name == CALL or not name.startswith("_")]
    return first_few(names, NAMES_SHOWN)


class CallableObject(SavedObject):
    """One that was saved with a `__call__`, for which it stands."""

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        return vars(self)[CALL](*positional, **keywords)

    def warm_up(self, /, *positional: Any, **keywords: Any) -> None:
        vars(self)[CALL].warm_up(*positional, **keywords)

    def as_jax(self, *, updates: bool = False) -> Any:
        return vars(self)[CALL].as_jax(updates=updates)


class Variable:
    """One of `model.variables`, which `name` is the key to. NumPy reads it as an array."""

    def __init__(
        self, name: str, type: TensorType, trainable: bool, variables: Variables, recipe: Recipe
    ) -> None:
        self.name = name
        self.trainable = trainable
        self.shape: Shape = type.shape
        self.dtype = type.dtype
        self._type = type
        self._variables = variables
        self._recipe = recipe

    def numpy(self) -> Array:
        return self._variables[self.name]

    def assign(self, value: Any) -> None:
        self._variables[self.name] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> Recipe:
        return self._recipe

    def __repr__(self) -> str:
        return f"<variable {self.name}: {spell_type(self._type)}{', trainable' * self.trainable}>"


class Asset:
    """A file of the model. `read_bytes` works even once the model's folder is gone."""

    def __init__(self, asset_path: Path, source: Source) -> None:
        self.asset_path = asset_path
        self._source = source

    def read_bytes(self) -> bytes:
        return bytes(self._source.confinement.read(self.asset_path))

    def __repr__(self) -> str:
        return f"<asset {self.asset_path}>"


class Reviver:
    """Makes the Python objects of one model."""

    def __init__(
        self,
        variables: Variables,
        signatures: Mapping[str, Signature],
        flattened: Callable[[str, StoredTrace], Signature],
        recipe: Callable[[int], Recipe],
    ) -> None:
        """`recipe` says how the object of a number pickles."""
        self._variables = variables
        self._signatures = signatures
        self._flattened = flattened
        self._recipe = recipe

    def revive(self, source: Source) -> dict[int, Any]:
        """By number. All are made before any is filled, since they may form cycles."""
        if not isinstance(source, StoredModel) or (graph := source.objects) is None:
            return self._without_object_graph(source)
        made = {number: self._made(source, number, path) for number, path in graph.paths.items()}
        for number, holder in made.items():
            if isinstance(holder, (list, dict, SavedObject)):
                _fill(holder, {name: made[n] for name, n in graph.children(number).items()})
        return made

    def _without_object_graph(self, source: Source) -> dict[int, Any]:
        trainable = set(source.trainable)
        variables = [
            Variable(name, each.type, name in trainable, self._variables, self._recipe(number))
            for number, (name, each) in enumerate(source.variables.items(), 1)
        ]
        root = SavedObject("", self._recipe(0))
        vars(root).update(signatures=self._signatures, variables=variables)
        return dict(enumerate([root, *variables]))

    def _made(self, source: StoredModel, number: int, path: str) -> Any:
        graph = source.objects
        assert graph is not None
        saved, kind, recipe = graph.nodes[number], graph.kind(number), self._recipe(number)
        if kind in FUNCTION_KINDS:
            return SavedFunction(path, partial(graph.traces, number), self._flattened, recipe)
        if kind == "variable" and (name := graph.captures.variable_name(number)):
            trainable = saved.variable.trainable
            return Variable(name, source.variables[name].type, trainable, self._variables, recipe)
        if kind == "asset":
            return Asset(source.folder / "assets" / graph.captures.asset(number)[1], source)
        if kind == "constant":
            node = source.session.nodes.node(saved.constant.operation).proto
            if "value" not in node.attr:
                raise Error(f"the object graph takes '{node.name}' for a constant, which it is not")
            return tensors.to_array(node.attr["value"].tensor)
        if (identifier := saved.user_object.identifier) == SIGNATURE_MAP:
            return self._signatures
        if identifier in (*_LISTS, _DICTIONARY):
            return {} if identifier == _DICTIONARY else []
        return (CallableObject if CALL in graph.children(number) else SavedObject)(path, recipe)


def _fill(holder: list[Any] | dict[str, Any] | SavedObject, children: Mapping[str, Any]) -> None:
    if not isinstance(holder, list):
        (holder if isinstance(holder, dict) else vars(holder)).update(children)
        return
    # What could not be saved, such as a number, leaves a gap. A named tuple has names as well.
    places = {
        int(name): each for name, each in children.items() if name.isdecimal() and len(name) < 20
    }
    if (length := max(places, default=-1) + 1) > len(places) + _LONGEST_GAP:
        raise Error(f"the object graph is damaged: a list has an item at {length - 1}")
    holder.extend(map(places.get, range(length)))
