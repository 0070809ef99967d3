"""Saved functions: their parameters, and the traces that TensorFlow made of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

from tfbridge.errors import Error, InvalidInput, Unsupported
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.objects.structures import (
    Composite,
    Literal,
    Record,
    Structure,
    StructureReader,
    Tensor,
    flat_names,
    members,
    read_value,
    spell_structure,
)
from tfbridge.formats.protos import Message
from tfbridge.formats.signature_defs import StoredComposite, StoredSignature, TensorInfo
from tfbridge.ir import TensorType

AddCall = Callable[[str, Sequence[TensorType], int], tuple[list[str], str]]
"""From a function, its inputs and its number of results, to the placeholders and the call."""


class Parameters(NamedTuple):
    """What Python needs to give each argument of a call its name."""

    positional: Sequence[str]
    rest: str | None
    """The name of `*args`."""
    defaults: Mapping[str, Any]

    @classmethod
    def read(cls, spec: Message) -> Parameters:
        """From a FunctionSpec."""
        saved = spec.fullargspec.named_tuple_value.values
        fields = {each.key: read_value(each.value) for each in saved}
        try:
            names = list(map(str, fields.get("args") or ()))
            last = zip(reversed(names), reversed(fields.get("defaults") or ()), strict=False)
            defaults = dict(last) | dict(fields.get("kwonlydefaults") or {})
        except (TypeError, ValueError):
            raise Error("the object graph is damaged at a function's parameters") from None
        is_method = spec.is_method or names[:1] == ["self"]
        return cls(names[is_method:], fields.get("varargs") or None, defaults)

    def named(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Without the defaults."""
        found = dict(zip(self.positional, positional, strict=False))
        if rest := tuple(positional[len(self.positional) :]):
            if self.rest is None:
                raise InvalidInput(f"at most {len(self.positional)} arguments go by position")
            found[self.rest] = rest
        for name in found.keys() & keywords.keys():
            raise InvalidInput(f"'{name}' is given twice")
        return found | dict(keywords)


class StoredTrace:
    """One graph of a saved function, which serves some kinds of argument."""

    def __init__(
        self, name: str, saved: Message, parameters: Parameters, add_call: AddCall, *, is_flat: bool
    ) -> None:
        """With `is_flat`, each parameter is one tensor, whatever the nest that was traced."""
        self.name = name
        self.parameters = parameters
        self._saved = saved
        self._add_call = add_call
        self._is_flat = is_flat

    @cached_property
    def arguments(self) -> dict[str, Structure]:
        """By parameter."""
        reader = StructureReader()
        try:
            nest = reader.read(self._saved.canonicalized_input_signature)
        except Unsupported as what:
            raise Unsupported(f"it takes {what}, which no NumPy value can stand for") from None
        if self._is_flat:
            return dict(zip(self.parameters.positional, reader.tensors, strict=False))
        match nest:
            case (tuple() | list() as positional, dict() as keywords):
                named = self.parameters.named(positional, cast(dict[str, Any], keywords))
                defaults = self.parameters.defaults
                return named | {key: Literal(v) for key, v in defaults.items() if key not in named}
        raise Error(f"the object graph is damaged at the arguments of '{self.name}'")

    @cached_property
    def inputs(self) -> dict[str, Tensor]:
        """In call order, under flat names such as `parts.b.0`."""
        return _by_flat_name(self.arguments)

    @cached_property
    def result(self) -> Structure:
        try:
            return StructureReader().read(self._saved.output_signature)
        except Unsupported as what:
            raise Unsupported(f"it returns {what}, which no NumPy value can stand for") from None

    @property
    def takes_defaults(self) -> bool:
        """Whether a call that gives only tensors can come here."""
        defaults = self.parameters.defaults
        try:
            arguments = self.arguments
        except Unsupported:
            return False
        return all(
            repr(defaults[name]) == repr(each.value)
            for name, each in arguments.items()
            if isinstance(each, Literal) and name in defaults
        )

    @cached_property
    def signature(self) -> StoredSignature:
        """Results that have no key are named `output_0` and so on."""
        result = self.result
        if isinstance(result, (list, tuple)):
            results = {f"output_{number}": each for number, each in enumerate(result)}
        else:
            is_keyed = isinstance(result, (dict, Record))
            results = dict(members(result)) if is_keyed else {"output_0": result}
        inputs, outputs = self.inputs, _by_flat_name(results)
        feeds, call = self._add_call(self.name, [x.type for x in inputs.values()], len(outputs))
        defaults, names = self.parameters.defaults, list(inputs)
        return StoredSignature(
            {key: TensorInfo(feeds[each.index], each.type) for key, each in inputs.items()},
            {key: TensorInfo(f"{call}:{each.index}", each.type) for key, each in outputs.items()},
            [] if outputs else [call],
            {key: defaults[key] for key in inputs if defaults.get(key) is not None},
            {
                name: StoredComposite(each.kind, tuple(names[part.index] for part in each.parts))
                for name, each in self.arguments.items()
                if isinstance(each, Composite)
            },
        )

    def __str__(self) -> str:
        try:
            listed = (
                f"{name}{'=' if isinstance(each, Literal) else ': '}{spell_structure(each)}"
                for name, each in self.arguments.items()
            )
            return f"({', '.join(listed)}) -> {spell_structure(self.result)}"
        except Unsupported as reason:
            return f"(...), which cannot be called: {reason}"


def _by_flat_name(structures: Mapping[str, Structure]) -> dict[str, Tensor]:
    found = [pair for name, each in structures.items() for pair in flat_names(each, name)]
    names = UniqueNames()
    return {names.take(key, "_"): each for key, each in sorted(found, key=lambda p: p[1].index)}


def read_traces(saved: Message, graph: Message, add_call: AddCall) -> list[StoredTrace]:
    """Of a SavedObject that is a function, in the order in which they are tried."""

    def trace(name: str, parameters: Parameters, *, is_flat: bool = False) -> StoredTrace:
        if name not in graph.concrete_functions:
            raise Error(f"the object graph is damaged: it lacks the trace '{name}'")
        proto = graph.concrete_functions[name]
        return StoredTrace(name, proto, parameters, add_call, is_flat=is_flat)

    if saved.HasField("function"):
        parameters = Parameters.read(saved.function.function_spec)
        return [trace(name, parameters) for name in saved.function.concrete_functions]
    # A concrete function also takes its tensors one by one, and needs no Python value repeated.
    bare = saved.bare_concrete_function
    name, keywords = bare.concrete_function_name, list(bare.argument_keywords)
    flat = trace(name, Parameters(keywords, None, {}), is_flat=True)
    if not bare.HasField("function_spec"):
        return [flat]
    parameters = Parameters.read(bare.function_spec)
    try:
        arguments = trace(name, parameters).arguments
    except Error:
        return [flat]
    fixed = {key: each.value for key, each in arguments.items() if isinstance(each, Literal)}
    nested = trace(name, parameters._replace(defaults={**parameters.defaults, **fixed}))
    is_alike = [key for key in arguments if key not in fixed] == keywords
    return [nested] if is_alike and parameters.positional else [nested, flat]
