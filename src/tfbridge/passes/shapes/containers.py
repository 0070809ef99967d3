"""Lists and variables, whose contents have the shape of what is written to them."""

from tfbridge.analysis.call_graph import CallGraph
from tfbridge.analysis.list_families import Family, Grouping
from tfbridge.dialects import func
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.inference import Known
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE, READ
from tfbridge.ir import Operation, Type, Value
from tfbridge.ir.dominance import earliest

WRITES = (ASSIGN, *lists.WRITERS)
# These do not say what shape the items of their result have.
_UNFOLLOWED = (lists.SPLIT, lists.APPEND, lists.PLACEHOLDER)


class Container(Family):
    """All the values that may be versions of one list or variable, and the ops that touch them."""

    @property
    def declared_shape(self) -> Value | None:
        """What TensorListElementShape answers, whatever is written later."""
        makers = self.named(*lists.MAKERS)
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
        lengths = {_initial_length(maker, known) for maker in self.named(*lists.MAKERS)}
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
    if next(module.walk(*lists.MAKERS), None):
        entries = [each for each in module.walk(func.FUNC) if not graph.users.get(each)]
        for family in Grouping(module, entries).families():
            is_unknown = family.is_opaque or family.named(*_UNFOLLOWED)
            if family.named(*lists.MAKERS) and not is_unknown:
                found.append(Container(family.values, family.ops))
    return {op: container for container in found for op in container.ops}


def _variables(module: Operation) -> list[Container]:
    """Only those that are assigned before they are read: what they held earlier is not known."""
    found = []
    for handle in module.walk(HANDLE):
        users = handle.users
        if not all(user.name in (ASSIGN, READ) for user in users):
            continue
        places = [place for user in users if (place := handle.block.ancestor_of(user))]
        if places and earliest(places).name == ASSIGN:
            found.append(Container([handle.result], users))
    return found
