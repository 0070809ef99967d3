"""The order that side effects impose on the ops of a block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from tfbridge.analysis.accesses import Access, AccessAnalysis, Accesses, NamedResource, ResourceId
from tfbridge.analysis.callees import functions_in
from tfbridge.analysis.resource_aliases import UNKNOWN_RESOURCE, ResourceAliasAnalysis
from tfbridge.dialects import tf_executor
from tfbridge.dialects.tf.ops.effects import RECEIVE, SEND
from tfbridge.ir import Operation, Region

PARALLEL_IDS = "_parallel_execution_ids"
"""Such as "r0:1,p2:0": an op is in branch 1 of group r0, and there in branch 0 of group p2."""

Filter = Callable[[Operation], bool]


class SideEffectAnalysis:
    """Which ops must run before which, in a function or in the functions of a module.

    Two ops of one region are ordered if they may touch the same resource and one of them may
    write it. An op with regions or callees stands for all that is inside. Only direct edges are
    kept: they imply every needed order, but are not always the fewest that would.

    With `parallel_branches`, ops in different branches of a group, as `_parallel_execution_ids`
    ("group:branch,...") gives them on an op or on the first op of an island, are not ordered.

    This is a snapshot: it does not follow later changes to the IR.
    """

    def __init__(self, scope: Operation, *, parallel_branches: bool = False) -> None:
        self.aliases = ResourceAliasAnalysis(scope)
        self._accesses = AccessAnalysis(scope, self.aliases)
        self._predecessors: dict[Operation, list[Operation]] = {}
        self._successors: dict[Operation, list[Operation]] = defaultdict(list)
        for function in functions_in(scope):
            for op in (function, *function.walk()):
                for region in op.regions:
                    self._analyze(region, parallel_branches)

    def predecessors(self, op: Operation, where: Filter | None = None) -> list[Operation]:
        """The ops, or those that `where` accepts, that run directly before it; in program order."""
        return list(filter(where, self._predecessors.get(op, ())))

    def successors(self, op: Operation) -> list[Operation]:
        """The ops that run directly after it, in program order."""
        return list(self._successors.get(op, ()))

    def sinks(self, function: Operation) -> list[Operation]:
        """The ops of its entry block that have effects and no successor."""
        return [op for op in function.body if self.has_effects(op) and op not in self._successors]

    def has_effects(self, op: Operation) -> bool:
        return op in self._predecessors

    def resources(self, op: Operation) -> dict[ResourceId, bool]:
        """Each resource that it may use, and whether it only reads it."""
        return _uses(self._accesses.of(op))

    def _analyze(self, region: Region, parallel_branches: bool) -> None:
        history, branches = _History(), _Branches()
        positions: dict[Operation, int] = {}
        for op in (op for block in region.blocks for op in block):
            if not (accesses := self._accesses.of(op)):
                continue
            if parallel_branches:
                history = branches.move_to(_parallel_ids(op), history)
            positions[op] = len(positions)
            earlier = history.record(op, _uses(accesses)) - {op}
            self._predecessors[op] = sorted(earlier, key=positions.__getitem__)
            for each in earlier:
                self._successors[each].append(op)


def _uses(accesses: Accesses) -> dict[ResourceId, bool]:
    return {
        resource: access is Access.READ
        for resource, access in accesses.items()
        if access is not Access.ALLOCATE
    }


def _is_channel(resource: ResourceId) -> bool:
    """Ordering a transfer against unrelated ops could leave both of its ends waiting."""
    return isinstance(resource, NamedResource) and resource.kind in (SEND, RECEIVE)


@dataclass
class _LastUses:
    """The latest uses of one resource."""

    writes: list[Operation] = field(default_factory=list)
    """Several only after parallel branches."""
    reads: list[Operation] = field(default_factory=list)
    """Those since the last write."""
    # Whether these ops already come after the latest uses of unknown resources.
    follows_unknown_write: bool = False
    write_follows_unknown_write: bool = False
    follows_unknown_reads: bool = False

    def conflicts(self, read_only: bool) -> list[Operation]:
        return self.writes if read_only else self.reads or self.writes

    def add(self, op: Operation, read_only: bool) -> None:
        self.follows_unknown_write = True
        if read_only:
            self.reads.append(op)
        else:
            self.writes, self.reads = [op], []
            self.write_follows_unknown_write = self.follows_unknown_reads = True

    def covers(self, unknown: _LastUses, read_only: bool) -> bool:
        """Whether to follow its conflicts is also to follow those of `unknown`."""
        if read_only:
            return not unknown.writes or self.write_follows_unknown_write
        return (not unknown.writes or self.follows_unknown_write) and (
            not unknown.reads or self.follows_unknown_reads
        )


@dataclass
class _History:
    """The uses so far in a region that a later op could have to wait for."""

    state: dict[ResourceId, _LastUses] = field(default_factory=lambda: defaultdict(_LastUses))
    channels: dict[ResourceId, _LastUses] = field(default_factory=lambda: defaultdict(_LastUses))

    def record(self, op: Operation, uses: dict[ResourceId, bool]) -> set[Operation]:
        """Adds the op's uses, and returns the ops that it directly follows."""
        earlier: set[Operation] = set()
        reads_anything = uses.get(UNKNOWN_RESOURCE)
        if reads_anything is not None:
            earlier.update(self._use_unknown(op, reads_anything))
        for resource, read_only in uses.items():
            if _is_channel(resource):
                earlier.update(self.channels[resource].conflicts(read_only))
                self.channels[resource].add(op, read_only)
            elif reads_anything is None or (reads_anything and not read_only):
                earlier.update(self._conflicts([self.state[resource]], read_only))
                self.state[resource].add(op, read_only)
        if op.name == tf_executor.FETCH:  # A graph ends only when all of it has run.
            earlier.update(each for uses in self.channels.values() for each in uses.writes)
        return earlier

    def _use_unknown(self, op: Operation, read_only: bool) -> list[Operation]:
        known = [uses for resource, uses in self.state.items() if resource != UNKNOWN_RESOURCE]
        earlier = self._conflicts(known, read_only)
        if read_only:
            for uses in known:
                uses.follows_unknown_reads = False
        else:
            self.state.clear()
        self.state[UNKNOWN_RESOURCE].add(op, read_only)
        return earlier

    def _conflicts(self, last_uses: list[_LastUses], read_only: bool) -> list[Operation]:
        unknown = self.state[UNKNOWN_RESOURCE]
        if not any(uses.covers(unknown, read_only) for uses in last_uses):
            last_uses = [*last_uses, unknown]
        return [op for uses in last_uses for op in uses.conflicts(read_only)]

    def copy(self) -> _History:
        copied = _History()
        for source, target in ((self.state, copied.state), (self.channels, copied.channels)):
            for resource, uses in source.items():
                target[resource] = replace(uses, reads=list(uses.reads))
        return copied

    @classmethod
    def joined(cls, histories: Iterable[_History]) -> _History:
        """After parallel branches, the last uses in each all count as writes."""
        joined = cls()
        for each in histories:
            for source, target in ((each.state, joined.state), (each.channels, joined.channels)):
                for resource, uses in source.items():
                    target[resource].writes += uses.conflicts(read_only=False)
        return joined


def _parallel_ids(op: Operation) -> list[tuple[str, str]]:
    """(group, branch), from the outermost group inwards."""
    holder = op.body.first if op.name == tf_executor.ISLAND and op.body.first else op
    text = str(holder.attributes.get(PARALLEL_IDS, ""))
    return [entry.partition(":")[::2] for entry in text.split(",") if entry]


@dataclass
class _Group:
    """One set of parallel branches, of which `branch` is being visited."""

    name: str
    branch: str
    before: _History
    finished: dict[str, _History] = field(default_factory=dict)


class _Branches:
    """Gives each parallel branch a history of its own."""

    def __init__(self) -> None:
        self._open: list[_Group] = []

    def move_to(self, ids: list[tuple[str, str]], history: _History) -> _History:
        depth = 0
        for group, wanted in zip(self._open, ids, strict=False):
            if (group.name, group.branch) != wanted:
                break
            depth += 1
        while len(self._open) > depth:
            group = self._open[-1]
            group.finished[group.branch] = history
            if len(self._open) == depth + 1 and depth < len(ids) and ids[depth][0] == group.name:
                group.branch = ids[depth][1]
                history = group.finished.get(group.branch) or group.before.copy()
                break
            history = _History.joined(self._open.pop().finished.values())
        for name, branch in ids[len(self._open) :]:
            self._open.append(_Group(name, branch, history))
            history = history.copy()
        return history
