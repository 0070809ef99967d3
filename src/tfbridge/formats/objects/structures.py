"""The nests that saved functions take and return, with their tensors numbered in call order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfbridge.dialects.tf import types
from tfbridge.dialects.tf.spelling import spell_dtype, spell_shape, spell_type
from tfbridge.errors import Unsupported
from tfbridge.formats import protos, tensors
from tfbridge.formats.protos import Message
from tfbridge.formats.signature_defs import RAGGED, SPARSE, SPARSE_PARTS
from tfbridge.ir import Shape, TensorType, Type, i64


@dataclass(eq=False)
class Tensor:
    """An operand or a result of the function, by its position."""

    index: int
    type: TensorType


@dataclass(eq=False)
class Composite:
    """A ragged tensor, as values and then row splits from the outside in, or a sparse one."""

    kind: str
    parts: tuple[Tensor, ...]
    shape: Shape


@dataclass(eq=False)
class Record:
    """A named tuple, or an extension type."""

    name: str
    fields: Mapping[str, Structure]


@dataclass(eq=False)
class Literal:
    """A Python value that the function was traced for."""

    value: Any


Structure: TypeAlias = (
    "Tensor | Composite | Record | Literal | list[Structure] | tuple[Structure, ...]"
    " | dict[str, Structure]"
)

_SCALARS = ("float64_value", "int64_value", "string_value", "bool_value")


def read_value(proto: Message) -> Any:
    """A Python value, such as a default. A shape becomes a list, and a dtype NumPy's."""
    match kind := proto.WhichOneof("kind"):
        case "list_value":
            return list(map(read_value, proto.list_value.values))
        case "tuple_value":
            return tuple(map(read_value, proto.tuple_value.values))
        case "named_tuple_value":
            return tuple(read_value(each.value) for each in proto.named_tuple_value.values)
        case "dict_value":
            return {key: read_value(each) for key, each in proto.dict_value.fields.items()}
        case "tensor_value" | "numpy_value":
            return tensors.to_array(getattr(proto, kind))
        case "tensor_shape_value":
            shape = tensors.read_shape(proto.tensor_shape_value)
            return None if shape is None else list(shape)
        case "tensor_dtype_value":
            return types.type_from_enum(proto.tensor_dtype_value).dtype
    return getattr(proto, kind) if kind in _SCALARS else None


class StructureReader:
    """Reads one nest. It meets the tensors in the order that `tf.nest` flattens them."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []

    def read(self, proto: Message) -> Structure:
        match kind := proto.WhichOneof("kind"):
            case "tensor_spec_value" | "bounded_tensor_spec_value":
                spec = getattr(proto, kind)
                return self._tensor(
                    types.type_from_enum(spec.dtype), tensors.read_shape(spec.shape)
                )
            case "list_value":
                return list(map(self.read, proto.list_value.values))
            case "tuple_value":
                return tuple(map(self.read, proto.tuple_value.values))
            case "dict_value":
                fields = proto.dict_value.fields
                return {key: self.read(fields[key]) for key in sorted(fields)}
            case "named_tuple_value":
                saved = proto.named_tuple_value
                return Record(saved.name, {p.key: self.read(p.value) for p in saved.values})
            case "type_spec_value":
                return self._composite(proto.type_spec_value)
        return Literal(read_value(proto))

    def _tensor(self, element: Type, shape: Shape) -> Tensor:
        if not tensors.is_array_element(element):
            raise Unsupported(f"a tensor of {element}")
        self.tensors.append(Tensor(len(self.tensors), TensorType(shape, element)))
        return self.tensors[-1]

    def _composite(self, spec: Message) -> Structure:
        classes = protos.TypeSpecProto.DESCRIPTOR.fields_by_name["type_spec_class"].enum_type
        known = classes.values_by_number.get(spec.type_spec_class)
        state = spec.type_state.tuple_value.values
        match known and known.name, list(state):
            case "SPARSE_TENSOR_SPEC", [shape, dtype]:
                return self._sparse(_shape(shape), _element(dtype))
            case "RAGGED_TENSOR_SPEC", [shape, dtype, rank, splits] if rank.int64_value < 255:
                elements = _element(dtype), _element(splits)
                return self._ragged(_shape(shape), rank.int64_value, *elements)
            case "INDEXED_SLICES_SPEC", [shape, dtype, indices, dense_shape, _]:
                inner = _shape(shape)
                fields: dict[str, Structure] = {
                    "values": self._tensor(_element(dtype), inner and (None, *inner[1:])),
                    "indices": self._tensor(_element(indices), (None,)),
                    "dense_shape": self._tensor(_element(dense_shape), (None,))
                    if dense_shape.tensor_dtype_value
                    else Literal(None),
                }
                return Record("IndexedSlices", fields)
            case "EXTENSION_TYPE_SPEC", _:
                pairs = spec.type_state.list_value.values or state
                rows = [each.tuple_value.values for each in pairs]
                if all(len(row) == 2 for row in rows):
                    name = spec.type_spec_class_name.removesuffix(".Spec").rpartition(".")[2]
                    return Record(name, {k.string_value: self.read(v) for k, v in rows})
        raise Unsupported(f"a {spec.type_spec_class_name or 'composite tensor'}")

    def _sparse(self, shape: Shape, element: Type) -> Composite:
        rank = None if shape is None else len(shape)
        layouts = (i64, (None, rank)), (element, (None,)), (i64, (rank,))
        return Composite(SPARSE, tuple(self._tensor(*each) for each in layouts), shape)

    def _ragged(self, shape: Shape, rank: int, element: Type, splits: Type) -> Structure:
        if rank <= 0:
            return self._tensor(element, shape)
        values = self._tensor(element, shape and (None, *shape[rank + 1 :]))
        levels = [self._tensor(splits, (None,)) for _ in range(rank)]
        return Composite(RAGGED, (values, *levels), shape)


def _shape(proto: Message) -> Shape:
    return tensors.read_shape(proto.tensor_shape_value)


def _element(proto: Message) -> Type:
    return types.type_from_enum(proto.tensor_dtype_value)


def members(structure: Structure) -> Mapping[Any, Structure]:
    """By key or position. A tensor or a literal has none."""
    match structure:
        case Record():
            return structure.fields
        case dict():
            return structure
        case list() | tuple():
            return dict(enumerate(structure))
        case Composite():
            names = SPARSE_PARTS if structure.kind == SPARSE else range(len(structure.parts))
            return dict(zip(names, structure.parts, strict=True))
    return {}


def flat_names(structure: Structure, name: str) -> Iterator[tuple[str, Tensor]]:
    """Each tensor, with the dotted path that leads to it."""
    if isinstance(structure, Tensor):
        yield name, structure
    for key, member in members(structure).items():
        yield from flat_names(member, f"{name}.{key}")


def spell_structure(structure: Structure) -> str:
    match structure:
        case Tensor():
            return spell_type(structure.type)
        case Literal():
            return repr(structure.value)
        case Composite():
            values = structure.parts[structure.kind == SPARSE].type
            return f"{structure.kind} {spell_dtype(values.dtype)}{spell_shape(structure.shape)}"
        case Record():
            listed = (f"{key}={spell_structure(each)}" for key, each in structure.fields.items())
            return f"{structure.name}({', '.join(listed)})"
        case dict():
            listed = (f"{key!r}: {spell_structure(each)}" for key, each in structure.items())
            return f"{{{', '.join(listed)}}}"
    inner = ", ".join(map(spell_structure, structure))
    return f"[{inner}]" if isinstance(structure, list) else f"({inner})"
