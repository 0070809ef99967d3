"""Which functions an op runs, and the graph that this makes of a module."""

from collections.abc import Iterable, Iterator, Sequence

from tfbridge.dialects import func
from tfbridge.ir import (
    Array,
    Attribute,
    Builder,
    Operation,
    SymbolRef,
    TensorType,
    Type,
    Value,
    i1,
    lookup_symbol,
)
from tfbridge.ir.symbols import references_in, symbol_name, symbol_uses

CALLS = {
    func.CALL: "callee",
    "tf.PartitionedCall": "f",
    "tf.StatefulPartitionedCall": "f",
    "tf.LegacyCall": "f",
    "tf.TPUPartitionedCall": "f",
}
"""The ops that run one function once, each with the attribute that names it."""
PLAIN_CALLS = tuple(name for name in CALLS if name != "tf.TPUPartitionedCall")
"""Those that their callee's body can stand for. A TPUPartitionedCall also picks a core."""
IFS = ("tf.If", "tf.StatelessIf", "tf.XlaIf")
CASES = ("tf.Case", "tf.StatelessCase")
WHILES = ("tf.While", "tf.StatelessWhile", "tf.XlaWhile")
IF_REGION, CASE_REGION, WHILE_REGION = "tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion"
CONDITIONALS, CONDITIONAL_REGIONS = (*IFS, *CASES), (IF_REGION, CASE_REGION)
FUNCTIONAL_CONTROL_FLOW = (*CONDITIONALS, *WHILES)
REGION_CONTROL_FLOW = (*CONDITIONAL_REGIONS, WHILE_REGION)
GENERATOR, GENERATOR_REGION = "tf.GeneratorDataset", "tf.GeneratorDatasetRegion"
GENERATOR_FUNCTIONS = ("init_func", "next_func", "finalize_func")
GENERATOR_ATTRIBUTES = ("output_types", "output_shapes", "metadata", "operandSegmentSizes")
YIELD = "tf.Yield"
PREDICATE = TensorType((), i1)


def find_function(op: Operation, reference: Attribute) -> Operation | None:
    """The function that a symbol or a `#tf_type.func` means where `op` is."""
    symbol = next(references_in(reference), None)
    found = lookup_symbol(op, symbol) if symbol else None
    return found if found is not None and found.name == func.FUNC else None


def function_of(op: Operation, name: str) -> Operation:
    """The function in the attribute `name`, which must exist."""
    return _required(op, name, op.attributes.get(name))


def _required(op: Operation, name: str, reference: Attribute) -> Operation:
    if found := find_function(op, reference):
        return found
    if symbol := next(references_in(reference), None):
        raise op.error(f"has @{symbol.name} as its {name}, but no function has that name")
    raise op.error(f"needs a function as its attribute {name}")


def callee(op: Operation) -> Operation | None:
    """What one of `CALLS` runs. None for other ops, and if the function is missing."""
    return find_function(op, op.attributes.get(CALLS[op.name])) if op.name in CALLS else None


def branch_functions(op: Operation) -> list[Operation]:
    """Of one of `IFS` (then, else) or `CASES`."""
    if op.name in IFS:
        return [function_of(op, "then_branch"), function_of(op, "else_branch")]
    branches = op.attributes.get("branches")
    if not isinstance(branches, tuple) or not branches:
        raise op.error("needs a list of one function or more as its attribute branches")
    return [_required(op, "branch", reference) for reference in branches]


def loop_functions(op: Operation) -> tuple[Operation, Operation]:
    """The condition and the body of one of `WHILES`."""
    return function_of(op, "cond"), function_of(op, "body")


def passed_operands(op: Operation) -> Sequence[Value]:
    """The operands that a call, a conditional or a loop gives to its functions."""
    if op.name in CONDITIONALS:
        return op.operands[1:]
    return op.operands[:-1] if op.name == "tf.TPUPartitionedCall" else op.operands


def called_functions(op: Operation) -> list[Operation]:
    """Every function that the attributes of any op refer to, once each."""
    found = (find_function(op, reference) for reference in references_in(op.attributes))
    return list({function: None for function in found if function is not None})


def reached_ops(scopes: Iterable[Operation], seen: set[Operation]) -> Iterator[Operation]:
    """The ops in `scopes` and in the functions that they lead to, which join `seen`.

    Functions that are in `seen` already are left out. The caller may erase the op that it is given.
    """
    pending = list(scopes)
    while pending:
        for op in pending.pop().walk():
            reached = [each for each in called_functions(op) if each not in seen]
            seen.update(reached)
            pending += reached
            yield op


def is_stateless(op: Operation) -> bool:
    """For a conditional or a loop in any spelling."""
    return op.name.startswith("tf.Stateless") or op.attributes.get("is_stateless") is True


def is_true(condition: Array) -> bool:
    """A scalar is true unless it is zero or "", and any other tensor unless it is empty."""
    return bool(condition.size if condition.ndim else condition.item())


def chosen_branch(op: Operation, selector: Array) -> int:
    """The branch that a conditional in any spelling takes. A stray index means the last."""
    if op.name in (*IFS, IF_REGION):
        return 0 if is_true(selector) else 1
    index, count = int(selector.flat[0]), len(op.regions or op.attributes["branches"])
    return index if 0 <= index < count else count - 1


def inline_branch(b: Builder, op: Operation, number: int) -> list[Value]:
    """Moves one region of a conditional to `b`, and returns what stands for its results."""
    return cast_all(b, b.inline_block(op.regions[number].entry), op.result_types)


def cast(b: Builder, value: Value, type: Type) -> Value:
    """`value` itself if it has that type already."""
    return value if value.type is type else b.value("tf.Cast", [value], type, Truncate=False)


def cast_all(b: Builder, values: Iterable[Value], types: Iterable[Type]) -> list[Value]:
    return [cast(b, value, type) for value, type in zip(values, types, strict=True)]


def build_call(b: Builder, function: Operation, arguments: Iterable[Value]) -> Operation:
    """A `func.call`, after the casts that its arguments need."""
    signature = func.function_type(function)
    operands = cast_all(b, arguments, signature.inputs)
    target = SymbolRef(symbol_name(function))
    return b.create(func.CALL, operands, signature.results, {"callee": target})


def stored_attributes(op: Operation, *names: str) -> dict[str, Attribute]:
    """Those of `names` that the op has."""
    return {name: op.attributes[name] for name in names if name in op.attributes}


def loop_attributes(loop: Operation) -> dict[str, Attribute]:
    """What a loop keeps when it changes between functions and regions."""
    return {
        "is_stateless": is_stateless(loop),
        "parallel_iterations": loop.attributes.get("parallel_iterations", 10),
        **stored_attributes(loop, "shape_invariant"),
    }


def copy_placement(source: Operation, target: Operation) -> None:
    """Hands on the device and the attributes that start with an underscore."""
    for name, value in source.attributes.items():
        if name == "device" or name.startswith("_"):
            target.attributes[name] = value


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
