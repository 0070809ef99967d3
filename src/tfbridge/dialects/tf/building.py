"""Creating `tf` ops."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.inference import infer_types
from tfbridge.dialects.tf.op_defs import ArgDef, OpDef, op_def
from tfbridge.dialects.tf.types import element_of, without_ref
from tfbridge.ir import (
    Attribute,
    Builder,
    DenseArray,
    DenseElements,
    Operation,
    TensorType,
    Type,
    Value,
    i32,
)


def constant(b: Builder, values: Any, element: Type | None = None) -> Value:
    """A `tf.Const`. With no `element`, arrays keep their dtype and Python's integers are i32."""
    if not isinstance(values, DenseElements):
        array = np.asarray(values, element.dtype if element else None)
        if element is None:
            is_typed = isinstance(values, (np.ndarray, np.generic))
            is_index = not is_typed and (array.dtype.kind == "i" or not array.size)
            element = i32 if is_index else element_of(array.dtype)
        values = DenseElements(array, TensorType(array.shape, element))
    return b.value("tf.Const", (), values.type, value=values)


def build(
    b: Builder, name: str, /, *operands: Value | Sequence[Value], **attributes: Attribute
) -> Value:
    """`build(b, "ConcatV2", [x, y], axis)`: an op with one result, whose type is inferred."""
    return build_op(b, name, *operands, **attributes).result


def build_op(
    b: Builder, name: str, /, *operands: Value | Sequence[Value], **attributes: Attribute
) -> Operation:
    """Give the attributes that result types need and operands do not imply, such as `DstT`."""
    definition = op_def(name)
    assert definition is not None, f"there is no op {name}"
    implied = _implied_attributes(definition, operands) | attributes
    elements = [each for output in definition.outputs for each in _elements(output, implied)]
    if definition.declaration:
        derived = definition.declaration.derived
        attributes = {key: value for key, value in attributes.items() if key not in derived}
        if "operandSegmentSizes" in definition.declaration.properties:
            lengths = (1 if isinstance(entry, Value) else len(entry) for entry in operands)
            attributes.setdefault("operandSegmentSizes", DenseArray(lengths, i32))
    flat = [v for entry in operands for v in ([entry] if isinstance(entry, Value) else entry)]
    types = [TensorType(None, element) for element in elements]
    op = b.create(f"tf.{definition.name}", flat, types, attributes)
    with contextlib.suppress(Invalid):  # Shape inference reports it, if the op lives that long.
        for result, type in zip(op.results, infer_types(op) or types, strict=True):
            result.type = type
    return op


def reshape(b: Builder, x: Value, shape: Sequence[int], index: Type = i32) -> Value:
    """To constant sizes of the type `index`, one of which may be -1."""
    sizes = constant(b, shape, index)
    if -1 in shape:
        return build(b, "Reshape", x, sizes)
    return b.value("tf.Reshape", [x, sizes], x.type.with_shape(shape))


def transpose(b: Builder, x: Value, order: Sequence[int]) -> Value:
    return build(b, "Transpose", x, constant(b, order, i32))


def concatenate(b: Builder, parts: Sequence[Value], axis: int = 0) -> Value:
    return build(b, "ConcatV2", parts, constant(b, axis))


def strided_slice(b: Builder, x: Value, *bounds: Sequence[int], **masks: int) -> Value:
    """From a constant begin, end and strides."""
    return build(b, "StridedSlice", x, *(constant(b, each) for each in bounds), **masks)


def size_along(b: Builder, x: Value, axis: int, element: Type) -> Value:
    """A scalar, measured at run time."""
    shape = build(b, "Shape", x, out_type=element)
    return strided_slice(b, shape, [axis], [axis + 1], [1], shrink_axis_mask=1)


def barrier(b: Builder, x: Value) -> Value:
    """XLA merges nothing across it."""
    return b.value("tf.XlaOptimizationBarrier", [x], x.type)


def partitioned_call(
    b: Builder,
    callee: Attribute,
    operands: Iterable[Value],
    types: Iterable[Type],
    *,
    stateful: bool,
) -> Operation:
    name = "tf.StatefulPartitionedCall" if stateful else "tf.PartitionedCall"
    attributes = {"f": callee, "config": "", "config_proto": "", "executor_type": ""}
    return b.create(name, operands, types, attributes)


def _implied_attributes(
    definition: OpDef, operands: Sequence[Value | Sequence[Value]]
) -> dict[str, Attribute]:
    implied = {name: definition.attrs[name].default for name in definition.structural_attrs}
    for argument, entry in reversed(list(zip(definition.inputs, operands, strict=True))):
        values = [entry] if isinstance(entry, Value) else entry
        elements = tuple(without_ref(value.type.element) for value in values)
        implied[argument.number_attr] = len(values)
        is_mixed = argument.is_list and not argument.number_attr
        implied[argument.type_attr] = elements if is_mixed else next(iter(elements), None)
    return implied


def _elements(output: ArgDef, implied: Mapping[str, Attribute]) -> Sequence[Type]:
    element = output.element or implied[output.type_attr]
    assert element is not None, f"the attribute {output.type_attr} is needed"
    if isinstance(element, tuple):
        return element
    return [element] * (int(implied[output.number_attr]) if output.number_attr else 1)
