"""The choices that an import has."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tfbridge.ir import Attribute, Type

CustomOp = Callable[[str, Mapping[str, Attribute]], Sequence[Type] | None]
"""From an op type that nothing defines and a node's attributes, to its results' element types."""


class ImportOptions(NamedTuple):
    """The settings of one import."""

    for_running: bool = False
    """Keep only what decides results: no dead nodes, bookkeeping attributes or traced shapes."""
    name_resources: bool = False
    """A resource with no `shared_name` gets its node's name."""
    trust_output_shapes: bool = False
    """Result types come from `_output_shapes`."""
    record_original_names: bool = False
    custom_op: CustomOp | None = None
