"""The symbols in JAX's symbolic sizes, which JAX shows only in the sizes' text."""

import re
from collections.abc import Iterable, Mapping

# It leaves out functions, such as `min` in `min(n, 128)`.
_SYMBOL = re.compile(r"\b[A-Za-z_]\w*\b(?!\()")


def symbols_in(sizes: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(name for size in sizes for name in _SYMBOL.findall(str(size))))


def substituted(text: str, values: Mapping[str, object]) -> str:
    """Each value is a number or a product, and so needs no brackets."""
    return _SYMBOL.sub(lambda found: str(values.get(found[0], found[0])), text)
