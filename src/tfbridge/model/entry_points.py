"""The names by which a model's signatures and saved functions are chosen."""

from collections.abc import Mapping

from tfbridge.errors import did_you_mean, first_few
from tfbridge.formats.objects.graph import CALL
from tfbridge.formats.objects.traces import StoredTrace
from tfbridge.formats.sources import Source, default_signature
from tfbridge.runtime.variables import UnknownName

NAMES_SHOWN = 12


def saved_functions(source: Source) -> Mapping[str, int]:
    return source.objects.functions if source.objects else {}


def default_entry_point(source: Source) -> str | None:
    """The default signature; with no signatures, `__call__` or an only function."""
    known = source.signatures or saved_functions(source)
    name = default_signature(known) if source.signatures or len(known) == 1 else CALL
    return name if name in known else None


def find_trace(source: Source, name: str) -> StoredTrace:
    """For a name that is no signature's."""
    if source.objects and (trace := source.objects.find_trace(name)):
        return trace
    hint = did_you_mean(name, [*source.signatures, *saved_functions(source)])
    raise UnknownName(f"the model has no signature '{name}'; {choices(source)}{hint}")


def choices(source: Source) -> str:
    signatures = ", ".join(source.signatures)
    if functions := first_few(list(saved_functions(source)), NAMES_SHOWN):
        others = f"{signatures}, and" if signatures else "no signatures, but"
        return f"it has {others} the functions {functions}"
    return f"it has {signatures or 'none, so name its tensors to feed and fetch'}"
