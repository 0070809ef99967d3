"""Lists and variables, whose contents have the shape of what is written to them."""

from dataclasses import dataclass, field

from tfbridge.analysis.call_graph import CallGraph
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, lists
from tfbridge.dialects.tf.forwarding import forwarded_values
from tfbridge.dialects.tf.inference import Known
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE, READ
from tfbridge.ir import Operation, Type, Value

WRITES = (ASSIGN, *lists.WRITERS)
# A split does not say what shape its pieces have.
_MAKERS = tuple(name for name in lists.MAKERS if name != lists.SPLIT)
_UPDATERS = (*lists.UPDATERS, "tf.ZerosLike")


@dataclass(eq=False)
class Container:
    """All the values that may be versions of one list or variable, and the ops that touch them."""

    values: list[Value] = field(default_factory=list)
    ops: list[Operation] = field(default_factory=list)

    def named(self, *names: str) -> list[Operation]:
        return [op for op in self.ops if op.name in names]

    @property
    def declared_shape(self) -> Value | None:
        """What TensorListElementShape answers, whatever is written later."""
        makers = self.named(*_MAKERS)
        if len(makers) != 1 or makers[0].name not in (lists.EMPTY, lists.RESERVE):
            return None
        maker, function = makers[0], makers[0].enclosing(func.FUNC)
        is_near = all(op.enclosing(func.FUNC) is function for op in self.named(lists.ELEMENT_SHAPE))
        return maker.operands[0] if is_near else None

    def length(self, known: Known) -> int | None:
        """The number of items of a list, if that never changes."""
        for op in self.ops:
            if op.name in lists.UPDATERS and (op.name != lists.SET or lists.may_grow_on_write(op)):
                return None
        lengths = {_initial_length(maker, known) for maker in self.named(*_MAKERS)}
        return lengths.pop() if len(lengths) == 1 else None


def _initial_length(maker: Operation, known: Known) -> int | None:
    if maker.name == lists.FROM_TENSOR:
        return (maker.operands[0].type.shape or (None,))[0]
    count = known.ints(maker.operands[1]) if maker.name == lists.RESERVE else None
    return count[0] if count and count[0] >= 0 else None


def written_type(op: Operation) -> Type:
    """The type of each item that one of `WRITES` stores."""
    return lists.item_type(op) or op.operands[1].type


def find_containers(module: Operation, graph: CallGraph) -> dict[Operation, Container]:
    """The container that each op touches. Those that unknown code can reach are left out."""
    found = _variables(module)
    if next(module.walk(*_MAKERS), None):
        found += _Lists(module, graph).containers()
    return {op: container for container in found for op in container.ops}


def _variables(module: Operation) -> list[Container]:
    """Only those that are assigned before they are read: what they held earlier is not known."""
    found = []
    for handle in module.walk(HANDLE):
        users = handle.users
        if not all(user.name in (ASSIGN, READ) for user in users):
            continue
        first = None
        for user in users:
            place = handle.block.ancestor_of(user)
            if place is not None and (first is None or place.is_before(first)):
                first = place
        if first is not None and first.name == ASSIGN:
            found.append(Container([handle.result], users))
    return found


class _Lists:
    def __init__(self, module: Operation, graph: CallGraph) -> None:
        self._neighbours: dict[Value, list[Value]] = {}
        self._ops: dict[Value, list[Operation]] = {}
        self._exposed: set[Value] = set()
        for op in module.walk():
            if op.name == func.FUNC:
                if not graph.users.get(op):
                    self._expose_boundary(op)
            elif not op.spec.terminator:
                self._add(op)

    def _add(self, op: Operation) -> None:
        handles = [value for value in (*op.operands, *op.results) if tf.is_variant(value.type)]
        if not handles and not op.regions:
            return
        if (pairs := forwarded_values(op)) is not None:
            for first, second in pairs:
                self._join(first, second)
        elif op.name == "tf.AddN":
            for operand in op.operands:
                self._join(operand, op.result)
        elif op.name in (*_MAKERS, *_UPDATERS, *lists.READERS):
            first = op.results[0] if op.name in _MAKERS else op.operands[0]
            last = op.results[0] if op.name in _UPDATERS else first
            self._join(first, last)
            self._ops.setdefault(first, []).append(op)
            self._exposed.update(each for each in handles if each not in (first, last))
        else:
            self._exposed.update(handles)
            for holder in (op, *calls.called_functions(op)):
                self._expose_boundary(holder)

    def _join(self, first: Value, second: Value) -> None:
        if tf.is_variant(first.type):
            self._neighbours.setdefault(first, []).append(second)
            self._neighbours.setdefault(second, []).append(first)

    def _expose_boundary(self, holder: Operation) -> None:
        for block in (block for region in holder.regions for block in region.blocks):
            self._exposed.update(block.arguments, block.last.operands if block.last else ())

    def containers(self) -> list[Container]:
        found, seen = [], set()
        for start in self._ops:
            if start in seen:
                continue
            container = Container([start])
            seen.add(start)
            for value in container.values:
                container.ops += self._ops.get(value, ())
                fresh = {each: None for each in self._neighbours.get(value, ()) if each not in seen}
                seen.update(fresh)
                container.values += fresh
            if self._exposed.isdisjoint(container.values) and container.named(*_MAKERS):
                found.append(container)
        return found
