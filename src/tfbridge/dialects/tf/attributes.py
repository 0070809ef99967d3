"""TensorFlow's attributes, spelled `#tf_type.*`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tfbridge.ir import Attribute, DialectAttribute, Shape, SymbolRef, spell_attribute
from tfbridge.ir.types import spell_dims


@dataclass(frozen=True)
class ShapeAttr(DialectAttribute):
    """`#tf_type.shape`: a shape whose sizes or rank may be unknown."""

    shape: Shape

    def __str__(self) -> str:
        return f"#tf_type.shape<{'*' if self.shape is None else 'x'.join(spell_dims(self.shape))}>"


@dataclass(frozen=True)
class SymbolicShapeAttr(ShapeAttr):
    """Grappler gives unknown sizes numbers below -1, to say which of them are equal."""

    sizes: tuple[int, ...]

    def __str__(self) -> str:
        return f"#tf_type.shape<{'x'.join('?' if n == -1 else str(n) for n in self.sizes)}>"


def shape_attribute(sizes: Sequence[int]) -> ShapeAttr:
    """From sizes as a GraphDef has them, where unknown ones are negative."""
    shape = tuple([None if size < 0 else size for size in sizes])
    is_symbolic = any(size < -1 for size in sizes)
    return SymbolicShapeAttr(shape, tuple(sizes)) if is_symbolic else ShapeAttr(shape)


@dataclass(frozen=True)
class FuncAttr(DialectAttribute):
    """A function together with the attributes to instantiate it with."""

    symbol: SymbolRef
    attributes: Mapping[str, Attribute] = field(default_factory=dict, hash=False)

    @property
    def name(self) -> str:
        return self.symbol.name

    def members(self) -> Iterable[Attribute]:
        return self.symbol, dict(self.attributes)

    def with_members(self, members: Iterable[Attribute]) -> FuncAttr:
        return FuncAttr(*members)

    def __str__(self) -> str:
        symbol = spell_attribute(self.symbol) if self.name else '""'
        return f"#tf_type.func<{symbol}, {spell_attribute(dict(self.attributes))}>"


@dataclass(frozen=True)
class GpuDeviceMetadata(DialectAttribute):
    """A GPU's compute capability, which `tf.devices` gives beside its name."""

    cc_major: int
    cc_minor: int

    def __str__(self) -> str:
        fields = f"cc_major = {self.cc_major}, cc_minor = {self.cc_minor}"
        return f"#tf_type.gpu_device_metadata<{fields}>"
