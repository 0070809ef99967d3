"""Which resources each op touches, the ops inside it and in its callees included."""

from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple, TypeAlias

from tfbridge.analysis.callees import callees_first, functions_in, functions_run, is_call
from tfbridge.analysis.resource_aliases import (
    UNKNOWN_RESOURCE,
    ResourceAliasAnalysis,
    names_shared_resource,
)
from tfbridge.dialects import func, tf, tf_executor
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.forwarding import WRAPPERS
from tfbridge.dialects.tf.ops.effects import UNORDERED
from tfbridge.dialects.tf.types import handles
from tfbridge.ir import (
    Effect,
    EffectKind,
    Operation,
    Value,
    effects_of,
    is_effect_free,
    is_loop,
    region_edges,
)


class NamedResource(NamedTuple):
    """A resource that has no handle, such as the channel of a send."""

    kind: str
    instance: str | None


ResourceId: TypeAlias = int | NamedResource
"""An id of the alias analysis, which may be `UNKNOWN_RESOURCE`, or a name."""


class Access(Flag):
    """The ways in which an op uses a resource."""

    ALLOCATE = auto()
    READ = auto()
    WRITE = auto()


Accesses: TypeAlias = dict[ResourceId, Access]

_ACCESS = {EffectKind.ALLOCATE: Access.ALLOCATE, EffectKind.READ: Access.READ}


def _merged(pairs: Iterable[tuple[ResourceId, Access]]) -> Accesses:
    merged: Accesses = {}
    for resource, access in pairs:
        merged[resource] = merged.get(resource, access) | access
    return merged


def _anything() -> Accesses:
    return {UNKNOWN_RESOURCE: Access.WRITE}


def _is_inert(op: Operation) -> bool:
    is_plain = op.spec.dialect == "tf" and (op.spec.terminator or calls.is_stateless(op))
    return op.spec.pure or is_plain or is_effect_free(op)


def _inner_ops(op: Operation) -> list[Operation]:
    return [each for block in op.blocks for each in block if not each.spec.terminator]


def _through_handle(effect: Effect) -> Value | None:
    return effect.handle if effect.handle and tf.is_resource(effect.handle.type) else None


class _Summary(NamedTuple):
    """What a caller needs to know of a function."""

    is_pure: bool
    """Assertions aside, so that adding one to a function does not reorder its callers."""
    accesses: Accesses
    """All but those through the handles that it is given."""


class AccessAnalysis:
    """Finds the resources that each op reads, writes or allocates, through calls and regions."""

    def __init__(self, scope: Operation, aliases: ResourceAliasAnalysis) -> None:
        self._aliases = aliases
        self._known: dict[Operation, Accesses] = {}
        order = callees_first(functions_in(scope))
        called = {
            each for function in order for op in function.walk() for each in functions_run(op)
        }
        order = [function for function in order if function in called]
        self._summaries = dict.fromkeys(order, _Summary(True, {}))
        changed = True
        while changed:  # Only recursion needs more than a round to find out and one to confirm.
            changed = False
            for function in order:
                summary = self._summarize(function)
                changed |= summary != self._summaries[function]
                self._summaries[function] = summary

    def of(self, op: Operation) -> Accesses:
        if op not in self._known:
            self._known[op] = self._collect(op)
        return self._known[op]

    def _summarize(self, function: Operation) -> _Summary:
        if not func.has_body(function):
            return _Summary(False, _anything())
        accesses = self._named_inside(function)
        if any(map(names_shared_resource, function.walk())):
            accesses |= _anything()  # The caller may hold the same variable under another id.
        return _Summary(all(map(self._keeps_function_pure, function.walk())), accesses)

    def _keeps_function_pure(self, op: Operation) -> bool:
        if op.name == "tf.Assert" or op.spec.terminator or _is_inert(op):
            return True
        return (is_call(op) or op.name in calls.IFS) and self._runs_pure_functions(op)

    def _runs_pure_functions(self, op: Operation) -> bool:
        functions = functions_run(op)
        return bool(functions) and all(self._summaries[each].is_pure for each in functions)

    def _named_inside(self, op: Operation) -> Accesses:
        return _merged(pair for inner in _inner_ops(op) for pair in self._named(inner).items())

    def _named(self, op: Operation) -> Accesses:
        """The accesses that go through no handle, and so mean the same in every function."""
        if _is_inert(op):
            return {}
        if op.name in WRAPPERS or region_edges.get(op.name):
            return self._named_inside(op)
        if functions := functions_run(op):
            return _merged(pair for f in functions for pair in self._summaries[f].accesses.items())
        if (effects := effects_of(op)) is None:
            return _anything()
        own = [
            (NamedResource(each.resource, each.instance), _ACCESS.get(each.kind, Access.WRITE))
            for each in effects
            if not _through_handle(each)
            and each.kind is not EffectKind.MUST_EXECUTE
            and each.resource != UNORDERED
        ]
        return _merged([*own, *self._named_inside(op).items()])

    def _collect(self, op: Operation) -> Accesses:
        if op.name == tf_executor.FETCH:
            return _anything()
        if op.name == tf_executor.YIELD:
            return self._with_handles(op, {}) or _anything()
        if _is_inert(op) or (is_call(op) and self._runs_pure_functions(op)):
            return {}
        if op.name in WRAPPERS or region_edges.get(op.name):
            inside = _merged(pair for inner in _inner_ops(op) for pair in self.of(inner).items())
            return self._seen_from_outside(op, inside) if is_loop(op) else inside
        accesses = self._with_handles(op, self._named(op))
        is_described = op.name == "tf.XlaCallModule" or effects_of(op) is not None
        return accesses if accesses or is_described else _anything()

    def _with_handles(self, op: Operation, named: Accesses) -> Accesses:
        """Any handle that the op takes or gives counts as written, unless its effects say less."""
        stated = [
            (handle, _ACCESS.get(effect.kind, Access.WRITE))
            for effect in effects_of(op) or ()
            if (handle := _through_handle(effect))
        ]
        covered = {handle for handle, _ in stated}
        others = [each for each in handles([*op.operands, *op.results]) if each not in covered]
        stated += [(handle, Access.WRITE) for handle in others]
        pairs = [(each, access) for handle, access in stated for each in self._aliases.ids(handle)]
        return _merged([*named.items(), *pairs])

    def _seen_from_outside(self, loop: Operation, inside: Accesses) -> Accesses:
        """A handle that a loop carries is, in some iteration, any that may flow into it."""
        outer: dict[ResourceId, Iterable[int]] = {
            inner: self._aliases.flowing_ids(argument)
            for region in loop.regions
            for argument in handles(region.entry.arguments)
            for inner in self._aliases.ids(argument)
        }
        return _merged(
            (each, access)
            for resource, access in inside.items()
            for each in outer.get(resource, [resource])
        )
