"""Quantized element types, such as `!quant.uniform<i8:f32, 0.5>`, and the casts between them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from tfbridge.dialects.arith import parse_cast, print_cast
from tfbridge.ir import (
    Dialect,
    FloatType,
    IntegerType,
    Operation,
    Parser,
    Type,
    f64,
    op_parser,
    op_printer,
    type_parser,
    verifier,
)
from tfbridge.ir.text.floats import spell_float

QUANTIZE, DEQUANTIZE, STORAGE_CAST = "quant.qcast", "quant.dcast", "quant.scast"
_MAX_STORAGE_BITS = 32
_STORAGE = re.compile(r"(u|ui|si|i)([0-9]{1,2})\b")
_REAL = re.compile(r"-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")

dialect = Dialect("quant")
dialect.declare("qcast", "dcast", "scast", operands=1, results=1, pure=True)


@dataclass(frozen=True)
class Storage:
    """The integers that hold quantized values, and the part of their range that is used."""

    type: IntegerType
    low: int
    high: int

    @classmethod
    def whole(cls, type: IntegerType) -> Storage:
        low = 0 if type.is_unsigned else -(1 << type.width - 1)
        return cls(type, low, low + (1 << type.width) - 1)

    def __str__(self) -> str:
        bounds = "" if self == Storage.whole(self.type) else f"<{self.low}:{self.high}>"
        return f"{'u' if self.type.is_unsigned else 'i'}{self.type.width}{bounds}"


@dataclass(frozen=True)
class Step:
    """A stored `n` stands for `(n - zero_point) * scale`."""

    scale: float
    zero_point: int

    def __str__(self) -> str:
        return spell_float(self.scale, f64) + (f":{self.zero_point}" if self.zero_point else "")


Steps = Step | tuple["Steps", ...]


def _spell_steps(steps: Steps) -> str:
    return str(steps) if isinstance(steps, Step) else f"{{{','.join(map(_spell_steps, steps))}}}"


@dataclass(frozen=True, eq=False, repr=False)
class QuantizedType(Type):
    """The base of the types whose values stand for those of a float type."""

    expressed: Type | None


@dataclass(frozen=True, eq=False, repr=False)
class AnyType(QuantizedType):
    """One whose scale is not yet chosen."""

    storage: Storage

    def spell(self) -> str:
        return f"!quant.any<{self.storage}{f':{self.expressed}' if self.expressed else ''}>"


@dataclass(frozen=True, eq=False, repr=False)
class UniformType(QuantizedType):
    """One step for the whole tensor, for each index along an axis, or for each block."""

    storage: Storage
    axes: int | tuple[tuple[int, int], ...] | None
    """An axis, or pairs of an axis and the size of the blocks along it."""
    steps: Steps

    def spell(self) -> str:
        axes = "" if self.axes is None else f":{self.axes}"
        if isinstance(self.axes, tuple):
            axes = f":{{{', '.join(f'{axis}:{size}' for axis, size in self.axes)}}}"
        return f"!quant.uniform<{self.storage}:{self.expressed}{axes}, {_spell_steps(self.steps)}>"


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedType(QuantizedType):
    """Floats, with the range in which they were seen to lie."""

    low: float
    high: float

    def spell(self) -> str:
        bounds = ":".join(spell_float(each, f64) for each in (self.low, self.high))
        return f"!quant.calibrated<{self.expressed}<{bounds}>>"


def _real(p: Parser) -> float:
    return float(p.expect_pattern(_REAL, "a number")[0])


def _pair(p: Parser) -> tuple[int, int]:
    first = p.integer()
    p.expect(":")
    return first, p.integer()


def _storage(p: Parser) -> Storage:
    start = p.position
    sign, width = p.expect_pattern(_STORAGE, "a storage type such as i8 or u8").groups()
    if not 0 < int(width) <= _MAX_STORAGE_BITS:
        raise p.error(f"a storage type has 1 to {_MAX_STORAGE_BITS} bits", at=start)
    whole = Storage.whole(IntegerType(int(width), "ui" if sign.startswith("u") else "i"))
    if not p.peek("<"):
        return whole
    low, high = p.enclosed("<", lambda: _pair(p), ">")
    if not whole.low <= low < high <= whole.high:
        raise p.error(f"{low}:{high} is not a range within that of {whole}", at=start)
    return Storage(whole.type, low, high)


def _expressed(p: Parser) -> Type:
    start = p.position
    if not isinstance(type := p.type(), FloatType):
        raise p.error(f"quantized values stand for floats, not for {type}", at=start)
    return type


def _steps(p: Parser) -> Steps:
    start = p.position
    if p.accept("{"):
        p.descend()
        listed = p.separated(lambda: _steps(p))
        p.ascend()
        p.expect("}")
        return tuple(listed)
    if not 0 < (scale := _real(p)) < math.inf:
        raise p.error("a scale must be positive and finite", at=start)
    return Step(scale, p.integer() if p.accept(":") else 0)


@type_parser("quant.uniform")
def _parse_uniform(p: Parser) -> Type:
    p.expect("<")
    storage = _storage(p)
    p.expect(":")
    expressed = _expressed(p)
    axes: int | tuple[tuple[int, int], ...] | None = None
    if p.accept(":"):
        axes = tuple(p.delimited("{", lambda: _pair(p), "}")) if p.peek("{") else p.integer()
    p.expect(",")
    start, steps = p.position, _steps(p)
    if isinstance(steps, Step) != (axes is None):
        raise p.error("a list of scales and a quantized axis go together", at=start)
    p.expect(">")
    return UniformType(expressed, storage, axes, steps)


@type_parser("quant.any")
def _parse_any(p: Parser) -> Type:
    p.expect("<")
    storage, expressed = _storage(p), _expressed(p) if p.accept(":") else None
    p.expect(">")
    return AnyType(expressed, storage)


@type_parser("quant.calibrated")
def _parse_calibrated(p: Parser) -> Type:
    p.expect("<")
    start, expressed = p.position, _expressed(p)
    p.expect("<")
    low = _real(p)
    p.expect(":")
    high = _real(p)
    if not -math.inf < low < high < math.inf:
        raise p.error("a calibrated range must be finite, and rise", at=start)
    p.expect(">")
    p.expect(">")
    return CalibratedType(expressed, low, high)


op_parser(QUANTIZE, DEQUANTIZE, STORAGE_CAST)(parse_cast)
op_printer(QUANTIZE, DEQUANTIZE, STORAGE_CAST)(print_cast)


@verifier(QUANTIZE, DEQUANTIZE, STORAGE_CAST)
def _verify_cast(op: Operation) -> None:
    plain, quantized = op.operands[0].type, op.result.type
    if op.name == DEQUANTIZE or (op.name == STORAGE_CAST and _is_quantized(plain)):
        plain, quantized = quantized, plain
    element = quantized.element
    wanted: Type | None
    if op.name == STORAGE_CAST:
        storage = element.storage if isinstance(element, AnyType | UniformType) else None
        wanted = IntegerType(storage.type.width) if storage else None
    else:
        wanted = element.expressed if isinstance(element, QuantizedType) else None
    if plain.element is not wanted or plain.shape != quantized.shape:
        other = "storage" if op.name == STORAGE_CAST else "float"
        raise op.error(
            f"casts between a quantized type and its {other} type in one shape, "
            f"but has {op.operands[0].type} and {op.result.type}"
        )


def _is_quantized(type: Type) -> bool:
    return isinstance(type.element, QuantizedType)
