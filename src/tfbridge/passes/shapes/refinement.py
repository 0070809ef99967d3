"""Types that are refined in place, and can be put back."""

from collections.abc import Iterable

from tfbridge.dialects.tf.types import HandleType, refine, relax_shape, without_subtypes
from tfbridge.ir import TensorType, Type, Value


class Refinements:
    """A log of changes to the types of values."""

    def __init__(self) -> None:
        self.originals: dict[Value, Type] = {}
        """What each changed value had at the start."""
        self.changes = 0

    def original(self, value: Value) -> Type:
        return self.originals.get(value, value.type)

    def assign(self, value: Value, type: Type) -> None:
        if type is not value.type:
            self.originals.setdefault(value, value.type)
            value.type = type
            self.changes += 1

    def refine(self, value: Value, type: Type) -> bool:
        """Adds what `type` knows. False, with no change, if the two contradict each other."""
        if (refined := refine(value.type, type)) is not None:
            self.assign(value, refined)
        return refined is not None

    def refine_all(self, values: Iterable[Value], types: Iterable[Type]) -> str | None:
        """Says what the first contradiction is, if there is one."""
        fault = None
        for value, type in zip(values, types, strict=False):
            if not self.refine(value, type) and fault is None:
                fault = f"has {value.type} where its operands call for {type}"
        return fault

    def undo(self) -> None:
        for value, type in self.originals.items():
            value.type = type
        self.originals.clear()


def is_exact(type: Type) -> bool:
    """Whether nothing is left to find out."""
    element = type.element
    if isinstance(element, HandleType):
        return type.is_static and bool(element.subtypes) and all(map(is_exact, element.subtypes))
    return type.is_static or not isinstance(type, TensorType)


def relax(first: Type, second: Type) -> Type:
    """Only what holds of both."""
    if first is second or not isinstance(first, TensorType):
        return first
    element, other = first.element, second.element
    if isinstance(element, HandleType) and isinstance(other, HandleType):
        if [each.element for each in element.subtypes] == [each.element for each in other.subtypes]:
            element = element.__class__(tuple(map(relax, element.subtypes, other.subtypes)))
        else:
            element = without_subtypes(element)
    return TensorType(relax_shape(first.shape, second.shape), element)
