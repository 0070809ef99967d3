"""Unicode's normal forms and case folding, with the offsets that ICU reports for them."""

from __future__ import annotations

import re
from functools import cache, cached_property

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, from_bytes, to_bytes
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import expect_one_of, items, mapped
from tfbridge.kernels.numpy.text.characters import any_of, characters_with, properties
from tfbridge.kernels.numpy_registry import numpy_kernel

_FOLDED = "NFKC_Casefold"
_MAPPINGS = {
    "NFC": ("canonical",),
    "NFD": ("canonical",),
    "NFKC": ("canonical", "compatible"),
    "NFKD": ("canonical", "compatible"),
    _FOLDED: ("canonical", "compatible", "folded"),
}

# Hangul syllables are not in the table: they are numbered by their letters.
_LEADS, _VOWELS, _TAILS = (
    list(map(chr, each))
    for each in (range(0x1100, 0x1113), range(0x1161, 0x1176), range(0x11A8, 0x11C3))
)
_FIRST_SYLLABLE = 0xAC00


@cache
def _syllables() -> dict[int, str]:
    letters = (a + b + c for a in _LEADS for b in _VOWELS for c in ("", *_TAILS))
    return dict(enumerate(letters, _FIRST_SYLLABLE))


@cache
def _compositions() -> dict[str, str]:
    """The character that each pair composes to."""
    pairs = dict(properties()["compositions"])
    for point, letters in _syllables().items():
        pairs[letters if len(letters) == 2 else pairs[letters[:2]] + letters[2]] = chr(point)
    return pairs


class NormalForm:
    """A normalizer: it decomposes, sorts marks, and perhaps composes. Stray bytes are kept."""

    def __init__(self, name: str) -> None:
        self._name, self._composes = name, not name.endswith("D")
        self._classes: dict[str, int] = properties()["classes"]
        self._mapping = {
            ord(k): v for each in _MAPPINGS[name] for k, v in properties()[each].items()
        }
        self._mapping |= _syllables()
        if name == _FOLDED:
            self._mapping |= dict.fromkeys(map(ord, characters_with("ignorable")), "")
        self._seconds = {pair[1] for pair in _compositions()} if self._composes else set()
        # The look ahead spares common characters a search of the ranges past 16 bits.
        self._marks = re.compile(f"(?![\0-\u02ff]){any_of(self._classes)}{{2,}}")
        self._clusters = re.compile(
            f"(?s).?(?![\0-\u02ff]){any_of({*self._classes, *self._seconds})}+"
        )

    def __call__(self, text: bytes) -> bytes:
        if text.isascii():
            return text.lower() if self._name == _FOLDED else text
        return to_bytes(self._normalized(from_bytes(text)))

    def _normalized(self, text: str) -> str:
        text = self._marks.sub(self._sorted, text.translate(self._mapping))
        return self._clusters.sub(self._composed, text) if self._composes else text

    def _sorted(self, marks: re.Match[str]) -> str:
        return "".join(sorted(marks[0], key=self._classes.__getitem__))

    def _composed(self, cluster: re.Match[str]) -> str:
        """A character joins the last starter, unless one between them has as high a class."""
        pairs, starter, last_class = _compositions(), -1, 0
        result: list[str] = []
        for each in cluster[0]:
            own_class = self._classes.get(each, 0)
            is_free = starter >= 0 and (starter == len(result) - 1 or last_class < own_class)
            if is_free and (composite := pairs.get(result[starter] + each)):
                result[starter] = composite
                continue
            starter, last_class = starter if own_class else len(result), own_class
            result.append(each)
        return "".join(result)

    @cached_property
    def _segments(self) -> re.Pattern[str]:
        """The stretches that ICU rewrites as one, from one of its boundaries to the next."""
        spelled = {each: each for each in (*self._classes, *self._seconds)}
        spelled |= {chr(point): parts for point, parts in self._mapping.items()}
        joining = {*self._classes, *self._seconds}
        goes_on = any_of(each for each, parts in spelled.items() if parts[0] in joining)
        if not self._composes:
            opens = (each for each, parts in spelled.items() if self._classes.get(parts[-1], 0) > 1)
            return re.compile(f"{any_of(opens)}{goes_on}*|[^\0-\x7f]")
        untailed = any_of(chr(point) for point, parts in _syllables().items() if len(parts) == 2)
        syllable = f"(?:{any_of(_LEADS)}{any_of(_VOWELS)}|{untailed}){any_of(_TAILS)}"
        opens_cluster = any_of(characters_with(f"open in {self._name}"))
        return re.compile(f"{syllable}|{opens_cluster}{goes_on}*|[^\0-\x7f]")

    def sources(self, text: bytes) -> Array:
        """The offset in `text` for each in its normal form. One within an edit goes to its end."""
        whole, position, old = from_bytes(text), 0, 0
        found: list[int] = []
        for segment in self._segments.finditer(whole):
            if (normal := self._normalized(segment[0])) != segment[0]:
                start = old + len(to_bytes(whole[position : segment.start()]))
                found += range(old, start + 1)
                position, old = segment.end(), start + len(to_bytes(segment[0]))
                found += [old] * (len(to_bytes(normal)) - 1)
        return np.array([*found, *range(old, len(text) + 1)], np.int64)


_form = cache(NormalForm)


def _named(name: str) -> NormalForm:
    expect_one_of(name.upper(), "normalization_form", "NFC", "NFD", "NFKC", "NFKD")
    return _form(name.upper())


class OffsetsMap:
    """What a variant holds for one normalized string: the way back to offsets in its source."""

    def __init__(self, sources: Array) -> None:
        self.sources = sources


@numpy_kernel("CaseFoldUTF8")
def fold_case(texts: Array) -> Array:
    return mapped(_form(_FOLDED), texts)


@numpy_kernel("NormalizeUTF8")
def normalize(texts: Array, *, normalization_form: str) -> Array:
    return mapped(_named(normalization_form), texts)


@numpy_kernel("NormalizeUTF8WithOffsetsMap")
def normalize_with_offsets(texts: Array, *, normalization_form: str) -> tuple[Array, Array]:
    form = _named(normalization_form)
    return mapped(form, texts), mapped(lambda text: OffsetsMap(form.sources(text)), texts)


@numpy_kernel("FindSourceOffsets")
def find_source_offsets(maps: Array, offsets: Array, splits: Array) -> Array:
    """An empty row takes no map."""
    rows.checked_lengths(splits, offsets.size)
    asked = [row for row in rows.cut(offsets.ravel(), splits) if len(row)]
    if len(asked) != maps.size:
        raise Invalid(f"has {maps.size} offsets maps for {len(asked)} rows that hold offsets")
    expect(all(isinstance(each, OffsetsMap) for each in maps.flat), "needs offsets maps")
    pairs = zip(items(maps), asked, strict=True)
    found = [each.sources.take(row.astype(np.int32), mode="clip") for each, row in pairs]
    return np.concatenate([np.zeros(0, np.int64), *found])
