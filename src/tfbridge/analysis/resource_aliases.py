"""Which resources a handle may stand for."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from tfbridge.analysis.callees import callees_first, functions_in, functions_run, is_call
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.forwarding import WRAPPERS, is_outside
from tfbridge.dialects.tf.names import ANONYMOUS, RESOURCE_ID
from tfbridge.dialects.tf.types import handles
from tfbridge.ir import (
    Block,
    EffectKind,
    Operation,
    Value,
    attribute_key,
    effects_of,
    is_loop,
    region_edges,
)
from tfbridge.ir.region_flow import region_sources

UNKNOWN_RESOURCE = -1
"""The id of a handle that may stand for any resource."""

_IDENTITIES = traits.IDENTITY | {"tf.Cast"}
_NAMED_HANDLES = ("tf.VarHandleOp", "tf.SummaryWriter")

T = TypeVar("T")
Ids = frozenset[int]
_UNKNOWN: Ids = frozenset({UNKNOWN_RESOURCE})


def names_shared_resource(op: Operation) -> bool:
    """Whether it gives a handle that other ops, in any function, can get by the same name."""
    return op.name in _NAMED_HANDLES and op.attributes.get("shared_name") != ANONYMOUS


class ResourceAliasAnalysis:
    """Gives each handle in a function, or in the functions of a module, a set of resource ids.

    Ids mean something within one function only. As in TensorFlow, the arguments of a function
    or a region count as distinct resources, unless they share a `tf._resource_arg_unique_id`.
    """

    def __init__(self, scope: Operation) -> None:
        self._ids: dict[Value, Ids] = {}
        self._numbers: dict[Hashable, int] = {}
        self._unique_allocations: set[int] = set()
        self._holders: dict[tuple[Operation, int], list[Value]] = defaultdict(list)
        self._functions: dict[Value, Operation] = {}
        self._origins: dict[Value, Value] = {}
        """What a handle is a mere copy of."""
        self._returned: dict[Operation, list[int | None]] = {}
        """For each result of a function, the number of the argument that it hands back."""
        for function in callees_first(functions_in(scope)):
            if func.has_body(function):
                self._analyze(function)

    def ids(self, value: Value) -> Ids:
        """Either known ids only, or just `UNKNOWN_RESOURCE`."""
        return self._ids.get(value, _UNKNOWN)

    def is_unknown(self, value: Value) -> bool:
        return UNKNOWN_RESOURCE in self.ids(value)

    def aliases(self, value: Value) -> list[Value]:
        """For a known handle, all in its function that may be the same resource, itself too."""
        keys = [(self._functions[value], each) for each in (*self.ids(value), UNKNOWN_RESOURCE)]
        return list({holder: None for key in keys for holder in self._holders[key]})

    def flowing_ids(self, value: Value) -> Ids:
        """Of all that may reach a result of a region op, or an argument of its regions."""
        op = value.op or value.block.parent_op
        assert op is not None
        sources = region_sources(value, lambda _, each: self._origins.get(each, each))
        # What a loop makes itself may differ from one iteration to the next.
        repeats = is_loop(op)
        return self._union(None if repeats and not is_outside(op, s) else s for s in sources)

    def is_unique_allocation(self, resource: Hashable) -> bool:
        """Whether the op that makes this resource makes a new one each time it runs."""
        return resource in self._unique_allocations

    def _analyze(self, function: Operation) -> None:
        def record(value: Value, ids: Ids) -> None:
            self._ids[value], self._functions[value] = ids, function
            for each in ids:
                self._holders[function, each].append(value)

        attributes = func.argument_attributes(function)
        for argument in handles(function.body.arguments):
            shared = attributes[argument.index].get(RESOURCE_ID)
            record(argument, self._id(argument if shared is None else attribute_key(shared)))
        for op in function.walk():
            for region in op.regions:
                for argument in handles(region.entry.arguments) if region.blocks else ():
                    record(argument, self._id(argument))
        for op in function.walk(post_order=True):
            if results := handles(op.results):
                for result, ids in zip(results, self._result_ids(op, results), strict=True):
                    record(result, ids)
        if len(function.regions[0].blocks) == 1:
            self._returned[function] = self._handed_back(function.body)

    def _id(self, key: Hashable) -> Ids:
        return frozenset({self._numbers.setdefault(key, len(self._numbers))})

    def _union(self, values: Iterable[Value | None]) -> Ids:
        sets = [_UNKNOWN if value is None else self.ids(value) for value in values]
        return _UNKNOWN if not sets or _UNKNOWN in sets else frozenset[int]().union(*sets)

    def _handed_back(self, block: Block) -> list[int | None]:
        origins = [self._origins.get(value, value) for value in block.terminator.operands]
        return [each.index if each.op is None and each.block is block else None for each in origins]

    def _result_ids(self, op: Operation, results: list[Value]) -> list[Ids]:
        if region_edges.get(op.name):
            return [self.flowing_ids(result) for result in results]
        if op.name in calls.WHILES:
            return [self._union(self._loop_sources(op, result.index)) for result in results]
        if (sources := self._sources(op, results)) is None:
            return [self._allocated(op, result) for result in results]
        if op.name in _IDENTITIES or op.name in WRAPPERS or is_call(op):
            for result, (source,) in zip(results, sources, strict=True):
                if source is not None:
                    self._origins[result] = self._origins.get(source, source)
        return [self._union(each) for each in sources]

    def _sources(self, op: Operation, results: list[Value]) -> list[Sequence[Value | None]] | None:
        """The values that each result may be, with None for one that cannot be traced."""
        ways: list[Sequence[Value | None]]
        if op.name == "tf.TPUReplicatedInput":
            return [op.operands for _ in results]
        if op.name in _IDENTITIES:
            ways = [op.operands]
        elif op.name in WRAPPERS:
            ways = [op.body.terminator.operands]
        elif is_call(op) or op.name in calls.CONDITIONALS:
            passed = calls.passed_operands(op)
            ways = [
                [_item(passed, number) for number in self._returned.get(function, ())]
                for function in functions_run(op)
            ] or [()]
        else:
            return None
        return [[_item(way, result.index) for way in ways] for result in results]

    def _loop_sources(self, loop: Operation, position: int) -> list[Value | None]:
        """The operands that any number of iterations may have moved to `position`."""
        body = calls.loop_functions(loop)[1]
        visited: dict[int | None, None] = {}
        current: int | None = position
        while current not in visited:
            visited[current] = None
            current = _item(self._returned.get(body, ()), current)
        return [_item(loop.operands, each) for each in visited]

    def _allocated(self, op: Operation, result: Value) -> Ids:
        if names_shared_resource(op):
            names = (op.attributes.get(key, "") for key in ("container", "shared_name", "device"))
            return self._id(tuple(map(attribute_key, names)))
        if op.name in _NAMED_HANDLES:
            return self._id(result)
        if tf.has_trait(op.name, "UniqueResourceAllocation"):
            self._unique_allocations |= self._id(result)
            return self._id(result)
        for effect in effects_of(op) or ():
            if effect.kind is EffectKind.ALLOCATE and effect.handle is result:
                return self._id(effect.resource)  # Only its kind is known.
        return _UNKNOWN


def _item(items: Sequence[T], number: int | None) -> T | None:
    return items[number] if number is not None and number < len(items) else None
