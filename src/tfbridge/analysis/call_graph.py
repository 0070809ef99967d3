"""Which functions of a module refer to which."""

from collections.abc import Iterator

from tfbridge.dialects import func
from tfbridge.ir import Operation, symbol_uses


class CallGraph:
    """A snapshot of who refers to the functions directly in a module, in any attribute."""

    def __init__(self, module: Operation) -> None:
        functions = [op for op in module.body if op.name == func.FUNC]
        self.users: dict[Operation, list[Operation]] = {each: [] for each in functions}
        """The ops that refer to each function, once for each reference."""
        self.callees: dict[Operation, dict[Operation, None]] = {each: {} for each in functions}
        for user, reference in symbol_uses(module):
            target = module.body.symbol(reference.name)
            if target is not None and target in self.users:
                self.users[target].append(user)
                holder = module.body.ancestor_of(user)
                if holder is not None and holder in self.callees:
                    self.callees[holder][target] = None
        self.bottom_up: list[Operation] = []
        """Each function after those that it refers to, recursion aside."""
        self.recursive: set[Operation] = set()
        """The functions that can reach themselves."""
        for component in self._components():
            self.bottom_up += component
            if len(component) > 1 or component[0] in self.callees[component[0]]:
                self.recursive.update(component)

    @property
    def top_down(self) -> list[Operation]:
        return self.bottom_up[::-1]

    def _components(self) -> Iterator[list[Operation]]:
        """Tarjan's strongly connected components, without recursion."""
        finished = len(self.callees)
        lowest: dict[Operation, int] = {}
        open_functions: list[Operation] = []
        path: list[tuple[Operation, int, Iterator[Operation]]] = []

        def enter(function: Operation) -> None:
            lowest[function] = len(open_functions)
            path.append((function, len(open_functions), iter(self.callees[function])))
            open_functions.append(function)

        for root in reversed(self.callees):
            if root not in lowest:
                enter(root)
            while path:
                function, position, pending = path[-1]
                if unseen := next((each for each in pending if each not in lowest), None):
                    enter(unseen)
                    continue
                path.pop()
                lowest[function] = min(lowest[each] for each in (function, *self.callees[function]))
                if lowest[function] == position:
                    component = open_functions[position:]
                    del open_functions[position:]
                    lowest.update(dict.fromkeys(component, finished))
                    yield component
