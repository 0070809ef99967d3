"""Reductions, and the search for the largest elements."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.counterparts import BINARY, LOGICAL
from tfbridge.ir import FloatType, Operation, Value, i1, i32, lookup_symbol
from tfbridge.legalize.raising.builder import Raised, Raiser, rule
from tfbridge.legalize.raising.elementwise import combine
from tfbridge.legalize.raising.matching import Tree, match
from tfbridge.legalize.raising.reading import (
    combiner,
    integers,
    is_filled,
    is_iota,
    keyword,
    limits,
    others,
    producer,
    sizes,
)
from tfbridge.passes.optimize.layout.formats import inverse

_REDUCERS = {combiner[3:]: name[3:] for name, combiner in traits.COMBINER.items()}


def reducer_name(name: str, x: Value) -> str | None:
    return _REDUCERS.get((LOGICAL if x.type.element is i1 else BINARY).get(name, ""))


def is_neutral(initial: Value, reducer: str) -> bool:
    least, greatest = limits(initial.type)
    neutral = {"Sum": 0, "Any": 0, "Prod": 1, "All": 1, "Max": least, "Min": greatest}
    return is_filled(initial, neutral[reducer])


@rule("reduce")
def reduce(b: Raiser, op: Operation, x: Value, initial: Value, *more: Value) -> Raised:
    if more or (name := reducer_name(combiner(op), x)) is None:
        return None
    reduced = b.op(name, b.cast(x, op.result.type.element), b.const(integers(op, "dimensions")))
    if is_neutral(initial, name):
        return reduced
    initial = b.cast(initial, op.result.type.element)
    if name == "Sum" and not b.plain:
        return b.op("Add", reduced, initial)
    return combine(b, combiner(op), reduced, initial)


def _finds_extreme(op: Operation, direction: str) -> bool:
    """Whether the body keeps the better value, and of equal ones the first, as JAX or PyTorch."""
    bound = dict(zip("xiyj", op.body.arguments, strict=True))
    value, index = op.body.terminator.operands
    tie: Tree = ("and", ("EQ", "x", "y"), ("LT", "i", "j"))
    better: Tree = (f"{direction}T", "x", "y")
    as_good: Tree = (f"{direction}E", "x", "y")
    forms: list[tuple[Tree, Tree]] = [
        (wins, ("select", ("or", wins, tie), "i", "j"))
        for wins in (better, ("or", better, ("NE", "x", "x")))
    ]
    first: Tree = ("select", ("EQ", "x", "y"), ("minimum", "i", "j"), ("select", as_good, "i", "j"))
    return any(
        match(value, ("select", wins, "x", "y"), **bound) and match(index, chosen, **bound)
        for wins, chosen in [*forms, (as_good, first)]
    )


@rule("reduce")
def arg_extreme(b: Raiser, op: Operation, x: Value, *rest: Value) -> Raised:
    axes = integers(op, "dimensions")
    if len(rest) != 3 or len(axes) != 1 or not is_iota(rest[0], axes[0]):
        return None
    for direction, kind, name in (("G", "maximum", "ArgMax"), ("L", "minimum", "ArgMin")):
        reducer = reducer_name(kind, x) or ""
        if _finds_extreme(op, direction) and is_neutral(rest[1], reducer) and is_filled(rest[2], 0):
            axis = b.literal(axes, i32)
            best, element = b.op(reducer, x, axis), op.results[1].type.element
            if b.plain:
                return [best, b.cast(_first_extreme(b, name, x, axes[0]), element)]
            return [best, b.value(f"tf.{name}", [x, axis], op.results[1].type)]
    return None


def _first_extreme(b: Raiser, name: str, x: Value, axis: int) -> Value:
    """A NaN wins, whereas TensorFlow's kernel passes over it."""
    along = b.const(axis, i32)
    found = b.op(name, x, along, output_type=i32)
    if x.type.dtype.kind in "iub":
        return found
    missing = b.op("IsNan", x)
    first = b.op("ArgMax", missing, along, output_type=i32)
    return b.op("SelectV2", b.op("Any", missing, along), first, found)


def _direction(holder: Operation) -> str:
    """Of a comparator that only compares its first two arguments."""
    test = producer(holder.body.terminator.operands[0], "compare")
    fits = test is not None and list(test.operands) == holder.body.arguments[:2]
    return keyword(test, "comparison_direction") if test and fits else ""


def top_k(b: Raiser, x: Value, k: int) -> list[Value]:
    return list(tf.build_op(b, "TopKV2", x, b.const(k, i32), sorted=True).results)


@rule("sort")
def descending_sort(b: Raiser, op: Operation, x: Value, *carried: Value) -> Raised:
    shape = sizes(x)
    if op.attributes.get("dimension", -1) not in (-1, len(shape) - 1) or shape[-1] < 0:
        return None
    if len(carried) != 1 or carried[0].type.element is not i32 or _direction(op) != "GT":
        return None
    return top_k(b, x, shape[-1]) if is_iota(carried[0], len(shape) - 1) else None


@rule("top_k", "topk")
def largest(b: Raiser, op: Operation, x: Value) -> Raised:
    return top_k(b, x, op.attributes["k"]) if op.attributes.get("largest", True) else None


@rule("custom_call")
def approximate_top_k(b: Raiser, op: Operation, *operands: Value) -> Raised:
    if op.attributes["call_target_name"] != "ApproxTopK":
        return None
    options = op.attributes.get("mhlo.backend_config") or op.attributes["backend_config"]
    comparator = lookup_symbol(op, op.attributes["called_computations"][0])
    if comparator is None or (direction := _direction(comparator)) not in ("GT", "LT"):
        return None
    axis = options["reduction_dim"]
    if (b.plain or operands[1].op is not None) and not is_iota(operands[1], axis):
        return None
    if b.plain:
        return _exact_top_k(b, operands[0], axis, sizes(op.results[0])[axis], direction == "GT")
    kept = ("aggregate_to_topk", "recall_target", "reduction_input_size_override")
    attributes = {key: options[key] for key in kept} | {
        "k": options["top_k"],
        "reduction_dimension": axis,
        "is_max_k": direction == "GT",
    }
    return b.create("tf.ApproxTopK", operands[:1], op.result_types, attributes).results


def _exact_top_k(b: Raiser, x: Value, axis: int, k: int, is_max: bool) -> Raised:
    """The approximate search has no CPU kernel."""
    if k < 0 or not isinstance(x.type.element, FloatType):
        return None
    order = [*others(len(sizes(x)), [axis]), axis]
    rows = b.transpose(x, order)
    values, indices = top_k(b, rows if is_max else b.op("Neg", rows), k)
    found = values if is_max else b.op("Neg", values), indices
    return [b.transpose(each, inverse(order)) for each in found]
