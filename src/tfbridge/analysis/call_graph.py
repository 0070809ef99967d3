"""Which functions of a module refer to which."""

from itertools import filterfalse

from tfbridge.dialects import func
from tfbridge.ir import Operation, symbol_uses
from tfbridge.ir.ordering import post_order, reachable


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

    def _components(self) -> list[list[Operation]]:
        """Kosaraju's strongly connected components, callees first."""
        callers: dict[Operation, list[Operation]] = {each: [] for each in self.callees}
        for caller, callees in self.callees.items():
            for callee in callees:
                callers[callee].append(caller)
        components, placed = [], set[Operation]()
        for root in reversed(post_order(reversed(self.callees), self.callees.__getitem__)):
            if root not in placed:
                components.append(
                    reachable([root], lambda f: filterfalse(placed.__contains__, callers[f]))
                )
                placed.update(components[-1])
        return components[::-1]
