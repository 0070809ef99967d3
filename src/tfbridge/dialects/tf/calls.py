"""Calls, conditionals and loops in all their spellings, and the functions that they run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tfbridge.dialects import func
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.names import IS_STATEFUL
from tfbridge.ir import (
    UNIT,
    Array,
    Attribute,
    Block,
    Builder,
    DenseElements,
    Operation,
    Region,
    SymbolRef,
    TensorType,
    Type,
    Value,
    i1,
    is_effect_free,
    lookup_symbol,
)
from tfbridge.ir.symbols import references_in, symbol_name

CALLS = {
    func.CALL: "callee",
    "tf.PartitionedCall": "f",
    "tf.StatefulPartitionedCall": "f",
    "tf.LegacyCall": "f",
    "tf.TPUPartitionedCall": "f",
}
"""The ops that run one function once, each with the attribute that names it."""
PARTITIONED_CALLS = ("tf.PartitionedCall", "tf.StatefulPartitionedCall")
PLAIN_CALLS = tuple(name for name in CALLS if name != "tf.TPUPartitionedCall")
"""Those that their callee's body can stand for. A TPUPartitionedCall also picks a core."""
IFS = ("tf.If", "tf.StatelessIf", "tf.XlaIf")
CASES = ("tf.Case", "tf.StatelessCase")
WHILES = ("tf.While", "tf.StatelessWhile", "tf.XlaWhile")
_STATELESS = ("tf.StatelessIf", "tf.StatelessCase", "tf.StatelessWhile")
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


_NO_SYMBOLS = frozenset({bool, int, float, str, DenseElements})


def called_functions(op: Operation) -> list[Operation]:
    """Every function that the attributes of any op refer to, once each."""
    if _NO_SYMBOLS.issuperset(map(type, op.attributes.values())):
        return []
    found = (find_function(op, reference) for reference in references_in(op.attributes))
    return list({function: None for function in found if function is not None})


def reached_ops(scopes: Iterable[Operation], seen: set[Operation]) -> Iterator[Operation]:
    """The ops in `scopes` and in the functions that they lead to, which join `seen`.

    Functions that are in `seen` already are left out. The caller may erase the op that it is given.
    """
    pending = list(scopes)
    while pending:
        for op in pending.pop().walk():
            if op.attributes and (called := called_functions(op)):
                pending += [each for each in called if each not in seen]
                seen.update(called)
            yield op


def may_wait(scope: Operation) -> bool:
    """Whether an op in it, or in a function that it leads to, may wait for another."""
    return any(op.name in traits.WAITING for op in reached_ops([scope], set()))


def mark_if_stateful(function: Operation) -> None:
    """For a new callee of a PartitionedCall, which must not be dropped if it has effects."""
    ops = (op for op in reached_ops([function], {function}) if op.spec.registered)
    if any(not (op.regions or op.name in CALLS or is_effect_free(op)) for op in ops):
        function.attributes[IS_STATEFUL] = UNIT


def is_stateless(op: Operation) -> bool:
    """For a conditional or a loop in any spelling."""
    return op.name in _STATELESS or op.attributes.get("is_stateless") is True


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


def inline_copy(b: Builder, function: Operation, call: Operation) -> list[Value]:
    """Copies a function's one block to `b`, and returns what stands for the call's results."""
    arguments = cast_all(b, call.operands, function.body.argument_types)
    return cast_all(b, b.clone_block(function.body, arguments), call.result_types)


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


def new_caller(name: str, function: Operation) -> Operation:
    """A public function that does nothing but call another."""
    caller = func.new_function(name, func.function_type(function).inputs)
    b = Builder.at_end(caller.body)
    b.create(func.RETURN, build_call(b, function, caller.body.arguments).results)
    func.refresh_type(caller)
    return caller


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


def new_loop(
    b: Builder,
    start: Sequence[Value],
    attributes: Mapping[str, Attribute],
    types: Sequence[Type] | None = None,
) -> tuple[Operation, Builder, Builder]:
    """A WhileRegion, and builders in its empty condition and body."""
    types = [value.type for value in start] if types is None else types
    test, body = Block(types), Block(types)
    loop = b.create(WHILE_REGION, start, types, attributes, [Region(test), Region(body)])
    return loop, Builder.at_end(test, b.location), Builder.at_end(body, b.location)


def copy_placement(source: Operation, target: Operation) -> None:
    """Hands on the device and the attributes that start with an underscore."""
    for name, value in source.attributes.items():
        if name == "device" or name.startswith("_"):
            target.attributes[name] = value
