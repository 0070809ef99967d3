"""Reading HLO ops alike, whichever dialect spells them."""

import re
from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.windows import Slide
from tfbridge.ir import DenseElements, Operation, Type, Value

CONTROL_FLOW = ("while", "if", "case")
COMMUTATIVE = ("add", "multiply", "maximum", "minimum", "and", "or", "xor", "EQ", "NE")


def is_hlo(op: Operation) -> bool:
    return op.spec.dialect in ("stablehlo", "mhlo", "chlo")


def mnemonic(op: Operation | None) -> str:
    """Empty for anything but an HLO op."""
    return op.spec.mnemonic if op is not None and is_hlo(op) else ""


def producer(value: Value, *mnemonics: str) -> Operation | None:
    return value.op if mnemonic(value.op) in mnemonics else None


def sizes(value: Value) -> list[int]:
    """The shape, with -1 for each open size."""
    if value.type.shape is None:
        raise ValueError("unranked")
    return [-1 if size is None else size for size in value.type.shape]


def integers(op: Operation, name: str, default: Sequence[int] = ()) -> list[int]:
    if (stored := op.attributes.get(name)) is None:
        return list(default)
    listed = stored.array.flat if isinstance(stored, DenseElements) else stored
    return [int(each) for each in listed]


def padding_of(op: Operation, rank: int) -> list[tuple[int, int]]:
    flat = integers(op, "padding", [0] * 2 * rank)
    return list(zip(flat[::2], flat[1::2], strict=True))


def same_padding(size: int, window: int, stride: int) -> tuple[int, int]:
    return Slide(size, window, stride, given_padding=None).padding


def field(numbers: object, name: str) -> list[int]:
    """One field of an attribute such as `#stablehlo.dot<...>`; empty if it is left out."""
    found = re.search(rf"\b{name}\s*=\s*(\[[^\]]*\]|\d+)", str(numbers))
    return [int(each) for each in re.findall(r"\d+", found[1])] if found else []


def convolution_orders(op: Operation) -> list[list[int]]:
    """The axes of the input, the kernel and the output, each in the order of TensorFlow's."""
    numbers = op.attributes["dimension_numbers"]
    if "raw" in str(numbers):
        sides = ("batch_dimension", "spatial_dimensions", "feature_dimension")
        kernel = ("spatial_dimensions", "input_feature_dimension", "output_feature_dimension")
        return [
            [axis for part in parts for axis in field(numbers, f"{side}_{part}") or [0]]
            for side, parts in (("input", sides), ("kernel", kernel), ("output", sides))
        ]
    x, kernel_labels, y = (re.findall(r"\w+", s) for s in re.findall(r"\[(.*?)\]", str(numbers)))
    spatial = [str(number) for number in range(len(x) - 2)]
    return [
        [x.index(label) for label in ("b", *spatial, "f")],
        [kernel_labels.index(label) for label in (*spatial, "i", "o")],
        [y.index(label) for label in ("b", *spatial, "f")],
    ]


def keyword(op: Operation, name: str) -> str:
    """The `LT` of `#stablehlo<comparison_direction LT>`."""
    found = re.search(r"(\w+)>*$", str(op.attributes.get(name, "")))
    return found[1] if found else ""


def others(rank: int, *axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in each for each in axes)]


def unspread(value: Value) -> Value:
    """What is under any broadcasts and reshapes."""
    while op := producer(value, "broadcast_in_dim", "reshape"):
        value = op.operands[0]
    return value


def broadcasts_as_numpy(op: Operation) -> bool:
    if not (mapped := integers(op, "broadcast_dimensions")):
        return True
    rank = op.result.type.rank or 0
    return mapped == list(range(rank - len(mapped), rank))


def is_filled(value: Value, number: float) -> bool:
    array = tf.constant_array(unspread(value))
    return array is not None and bool((array == number).all())


def limits(type: Type) -> tuple[float, float]:
    """The least and the greatest element."""
    if type.dtype.kind in "iu":
        return np.iinfo(type.dtype).min, np.iinfo(type.dtype).max
    return (0, 1) if type.dtype.kind == "b" else (-np.inf, np.inf)


def combiner(op: Operation) -> str:
    """The one op that the body applies to its two arguments, or else nothing."""
    arguments, (result, *more) = op.body.arguments, op.body.terminator.operands
    if more or result.op is None:
        return ""
    operands, name = list(result.op.operands), mnemonic(result.op)
    fits = operands == arguments or (name in COMMUTATIVE and operands[::-1] == arguments)
    return name if fits else ""


def is_iota(value: Value, axis: int) -> bool:
    """Whether each element is its own index along `axis`."""
    shape = sizes(value)
    if op := producer(value, "iota", "dynamic_iota"):
        return bool(op.attributes["iota_dimension"] == axis)
    if op := producer(value, "broadcast_in_dim", "reshape"):
        mapped = integers(op, "broadcast_dimensions", [axis])
        fits = mapped == [axis] and sizes(op.operands[0]) == [shape[axis]]
        return fits and is_iota(op.operands[0], 0)
    array = tf.constant_array(value)
    return array is not None and bool((np.moveaxis(array, axis, -1) == range(shape[axis])).all())
