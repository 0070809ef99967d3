"""Lowering the ops that are the frame of a program: constants, control flow, calls, assertions."""

from collections.abc import Callable, Sequence

from tfbridge.dialects import func, tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.dialects.tfbridge import ASSUMPTION
from tfbridge.ir import (
    DenseElements,
    Hook,
    Operation,
    Region,
    SymbolRef,
    TensorType,
    Type,
    Value,
    from_bytes,
    i1,
    i32,
    lookup_symbol,
    numeric_type,
)
from tfbridge.ir.types import refine_shape
from tfbridge.legalize.native.operands import kind_of

structural_lowering = Hook[Callable[[HloBuilder, Operation], Sequence[Value]]]()
"""These have no kernel. They run after the ops inside have been lowered."""


def stored_type(type: Type) -> Type:
    """The type that StableHLO has for a value: TensorFlow's quantized types are plain integers."""
    if type.dtype == object:
        raise Declined(f"works on {type.element}, which XLA does not have")
    return type.with_element(numeric_type(type.dtype))


def most_precise(value: Value) -> Value:
    """Looks through the casts that lowering leaves where it knows more than the old type said."""
    while (cast := value.defined_by("tensor.cast")) and not value.type.is_static:
        source = cast.operands[0]
        if refine_shape(source.type.shape, value.type.shape) != source.type.shape:
            break
        value = source
    return value


@structural_lowering("tf.Const")
def _constant(b: HloBuilder, op: Operation) -> Sequence[Value]:
    value = op.attributes["value"]
    if not isinstance(value, DenseElements):
        raise Declined("holds a value that XLA does not have")
    return [b.constant(value.array, stored_type(value.type))]


@structural_lowering("tf.NoOp")
def _nothing(b: HloBuilder, op: Operation) -> Sequence[Value]:
    return []


@structural_lowering("tf.Assert")
def _assert(b: HloBuilder, op: Operation) -> Sequence[Value]:
    """The message has the constant text among the data, and the first integer that is not."""
    condition, *data = map(most_precise, op.operands)
    if not condition.type.is_static:
        raise Declined("needs static shapes")
    words, detail = [], None
    for item in data:
        if (array := tf.constant_array(item)) is not None and array.size == 1:
            word = array.item()
            words.append(from_bytes(word).replace("{}", "{ }") if array.dtype == object else word)
        elif detail is None and item.type.shape == () and kind_of(item) in "iu":
            detail = item
            words.append("{}")
        else:
            words.append("...")
    text = " ".join(" ".join(map(str, words)).split())
    if ASSUMPTION in op.attributes:
        b.check(b.reshape(condition, ()), text, detail).attributes[ASSUMPTION] = True
    else:
        b.check(b.reshape(condition, ()), f"'tf.Assert' failed: {text}", detail)
    return []


def _truth(b: HloBuilder, condition: Value) -> Value:
    """A scalar is true unless it is zero; any other tensor unless it is empty."""
    condition = most_precise(condition)
    if not condition.type.is_static or condition.type.dtype == object:
        raise Declined("needs a condition of numbers, with a static shape")
    if condition.type.rank:
        return b.scalar(condition.type.size > 0, i1)
    return condition if condition.type.element is i1 else b.compare("NE", condition, 0)


def _yielded(region: Region) -> list[Value]:
    return list(map(most_precise, region.entry.terminator.operands))


def _returning(region: Region, values: Sequence[Value]) -> Region:
    region.entry.end_with("stablehlo.return", values)
    return region.take()


@structural_lowering("tf.IfRegion", "tf.CaseRegion")
def _branch(b: HloBuilder, op: Operation) -> Sequence[Value]:
    first, *others = ([stored_type(v.type) for v in _yielded(region)] for region in op.regions)
    for other in others:
        for one, another in zip(first, other, strict=True):
            if one is not another:
                raise Declined(f"gives {one} from one branch but {another} from another")
    if op.name == "tf.IfRegion":
        name, choice = "stablehlo.if", _truth(b, op.operands[0])
    elif (index := most_precise(op.operands[0])).type.is_static:
        name, choice = "stablehlo.case", b.reshape(b.convert(index, i32), ())
    else:
        raise Declined("needs static shapes")
    regions = [_returning(region, _yielded(region)) for region in op.regions]
    return b.create(name, [choice], first, regions=regions).results


@structural_lowering("tf.WhileRegion")
def _loop(b: HloBuilder, op: Operation) -> Sequence[Value]:
    condition, body = op.regions
    initial = list(map(most_precise, op.operands))
    types = [stored_type(value.type) for value in initial]
    for type, after, *arguments in zip(
        types, _yielded(body), condition.entry.arguments, body.entry.arguments, strict=True
    ):
        for other in (after, *arguments):
            if stored_type(other.type) is not type:
                raise Declined(f"carries a value whose type varies: {type}, then {other.type}")
    end = condition.entry.terminator
    if len(end.operands) > 1 and list(end.operands[1:]) != condition.entry.arguments:
        raise Declined("has a condition that changes the values it passes on")
    truth = _truth(HloBuilder.before(end), end.operands[0])
    for region in op.regions:
        for argument, type in zip(region.entry.arguments, types, strict=True):
            argument.type = type
    regions = [_returning(condition, [truth]), _returning(body, _yielded(body))]
    return b.create("stablehlo.while", initial, types, regions=regions).results


@structural_lowering("tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.LegacyCall")
def _call(b: HloBuilder, op: Operation) -> Sequence[Value]:
    name = op.attributes["f"].name
    if (callee := lookup_symbol(op, name)) is None:
        raise NotSupported(f"calls @{name}, which is not defined")
    signature = func.function_type(callee)
    operands = [as_type(b, *pair) for pair in zip(op.operands, signature.inputs, strict=True)]
    return b.create(func.CALL, operands, signature.results, {"callee": SymbolRef(name)}).results


def as_type(b: HloBuilder, value: Value, type: Type) -> Value:
    """`value`, cast to the shape that `type` states."""
    if value.type.shape == type.shape or not isinstance(type, TensorType):
        return value
    return b.value("tensor.cast", [value], value.type.with_shape(type.shape))


def convert_ranked_casts(function: Operation) -> None:
    """StableHLO's own cast is a `convert`, and shapes are refined through no other."""
    for cast in function.walk("tensor.cast"):
        source, type = cast.operands[0], cast.result.type
        while source.type.rank is None and (earlier := source.defined_by("tensor.cast")):
            source = earlier.operands[0]
        if source.type is type:
            cast.replace([source])
        elif None not in (source.type.rank, type.rank) and type.dtype != object:
            cast.replace([HloBuilder.before(cast).hlo("convert", [source], type)])
