"""Calling a plain Python function for an op. Lowerings and kernels share this form.

Operands are positional, with a list for each list. Attributes are keywords, under TensorFlow's
names: types come as NumPy dtypes, shapes as tuples, and tensors as arrays. Attributes that go
together may be taken as a group, by `**name: Unpack[SomeTypedDict]`.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Annotated, Any, TypeAlias, Unpack, get_args, get_origin

from tfbridge.dialects.tf.arguments import attribute, group
from tfbridge.dialects.tf.attributes import ShapeAttr
from tfbridge.dialects.tf.op_defs import op_def
from tfbridge.ir import Array, Attribute, DenseElements, Operation, Type, attribute_key
from tfbridge.ir.diagnostics import CompileError, InvalidOperands, UnsupportedOp, error_at

_CONST_MARK = object()
Const: TypeAlias = Annotated[Array, _CONST_MARK]
"""Annotates an operand whose value must be known at compile time; it comes as a NumPy array."""

# These steer TensorFlow's choice of kernel or its gradients, and never a result.
HINTS = frozenset(
    {
        "grad_a",
        "grad_b",
        "grad_x",
        "grad_y",
        "parallel_iterations",
        "use_cudnn_on_gpu",
        "use_locking",
        "validate_indices",
    }
)


NUMPY_FAULTS = (ValueError, IndexError, ArithmeticError, TypeError)
"""NumPy's and JAX's words for operands that do not fit."""


class Invalid(Exception):
    """The op's operands or attributes make no sense. The text continues "'tf.Op' ..."."""

    kind: type[CompileError] = InvalidOperands

    def at(self, op: Operation) -> CompileError:
        """The error that the user sees."""
        return error_at(op.location, f"'{op.name}' {self}", kind=self.kind)


class NotSupported(Invalid):
    """TensorFlow takes these operands and attributes, but this function does not."""

    kind = UnsupportedOp


def plain(value: Attribute) -> Any:
    if isinstance(value, Type):
        return value.dtype
    if isinstance(value, ShapeAttr):
        return value.shape
    if isinstance(value, DenseElements):
        return value.array
    if isinstance(value, (tuple, list)):
        return tuple(map(plain, value))
    if isinstance(value, bool):
        return value
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    return value


class OpFunction:
    """A function, and how to fill its parameters from an op."""

    def __init__(
        self,
        function: Callable[..., Any],
        ignores: Collection[str] = (),
        leading: int = 0,
        also_constant: Callable[[Operation], list[int]] | None = None,
    ) -> None:
        """`ignores` are attributes that cannot change its result; `leading` parameters are not
        operands; `also_constant` numbers the operands that are `Const` only for some ops."""
        self.function = function
        self._ignores = HINTS.union(ignores)
        self._leading = leading
        self._also_constant = also_constant

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[self._leading :]

    @cached_property
    def _keywords(self) -> dict[str, bool]:
        """The attributes that it takes, and whether it needs each."""
        keywords = {}
        for each in self._parameters:
            if each.kind is each.KEYWORD_ONLY:
                keywords[each.name] = each.default is each.empty
            elif get_origin(each.annotation) is Unpack:
                (fields,) = get_args(each.annotation)
                keywords |= {key: key in fields.__required_keys__ for key in fields.__annotations__}
        return keywords

    @cached_property
    def _constant_parameters(self) -> list[int]:
        return [
            number
            for number, each in enumerate(self._parameters)
            if each.kind is each.POSITIONAL_OR_KEYWORD and _is_const(each.annotation)
        ]

    def grouped(self, op: Operation, operands: Sequence[Any]) -> list[Any]:
        """The positional arguments, from one item for each operand."""
        definition = op_def(op.name)
        return group(op, definition.inputs, operands, "operand") if definition else list(operands)

    def constant_operands(self, op: Operation) -> list[int]:
        """The numbers of the operands that it takes as `Const`."""
        if not (self._constant_parameters or self._also_constant):
            return []
        grouped = self.grouped(op, range(len(op.operands)))
        entries = [grouped[number] for number in self._constant_parameters if number < len(grouped)]
        numbers = [n for each in entries for n in (each if isinstance(each, list) else [each])]
        return sorted(numbers + self._also_constant(op)) if self._also_constant else numbers

    def unread_attribute(self, op: Operation) -> str | None:
        """An attribute that could change the result, and that the function does not take."""
        definition = op_def(op.name)
        declared = definition.attrs if definition else {}
        for name, value in op.attributes.items():
            if definition and name in declared and name not in self._keywords:
                harmless = name in self._ignores or name in definition.structural_attrs
                if not harmless and attribute_key(value) != attribute_key(declared[name].default):
                    return name
        return None

    def keywords(self, op: Operation) -> dict[str, Any]:
        """Raises `NotSupported` rather than drop an attribute that could change the result."""
        if unread := self.unread_attribute(op):
            value = plain(op.attributes[unread])
            raise NotSupported(f"is not supported with the attribute {unread} = {value!r}")
        declared = definition.attrs if (definition := op_def(op.name)) else {}
        return {
            name: plain(attribute(op, name))
            for name, is_needed in self._keywords.items()
            if name in declared or name in op.attributes or is_needed
        }


def _is_const(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return re.search(r"\bConst\b", annotation) is not None
    return annotation is _CONST_MARK or any(map(_is_const, _inner(annotation)))


def _inner(annotation: Any) -> tuple[Any, ...]:
    return (*getattr(annotation, "__metadata__", ()), *getattr(annotation, "__args__", ()))


def as_results(returned: Any) -> list[Any]:
    """One item for each result, from a value, a tuple of values and lists, or None."""
    if returned is None:
        return []
    if not isinstance(returned, (tuple, list)):
        return [returned]
    return [item for entry in returned for item in as_results(entry)]
