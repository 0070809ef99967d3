"""Regular expressions, on RE2 as in TensorFlow: matching takes linear time, whatever the model."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.numpy.operands import mapped, quoted, scalar
from tfbridge.kernels.numpy_registry import numpy_kernel

# One set of ASCII characters, perhaps repeated, as in `[[:punct:]]` or `\s+`.
_ASCII_SET = re.compile(
    rb"(?:\\[sdw]|\[(?!\^)(?:\[:[a-z]+:\]|\\[sdwtnr!-/:-@\[-`{-~]|[ -Z^-~]|\[(?!:))+\])(\+?)"
)
CHARACTER_SET = (
    rb"(?>\[\^?+(?:\[:\^?[a-z]+:\]|\\.|[^\\\]])++\]|\\[pPx]\{[\w^]+\}|\\[pP][A-Z]|\\x\w\w"
    rb"|\\[dDsSwWfnrtv]|\\[ -/:-@\[-`{-~]|[\xc2-\xf4][\x80-\xbf]+|[^\\\[\](){}|^$*+?\x80-\xff])"
)
"""RE2's syntax for what matches one character."""
_ANY_SETS = rb"%s(?:\|%s)*+" % (CHARACTER_SET, CHARACTER_SET)
_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|.|", re.DOTALL
)


@lru_cache(256)
def compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as fault:
        raise Invalid(f"has the bad pattern {quoted(pattern)}: {quoted(fault.args[0])}") from None


def _template(rewrite: bytes) -> list[bytes | int]:
    """Text and the numbers of groups. It stops short at an escape that means nothing."""
    parts: list[bytes | int] = []
    for number, part in enumerate(_ESCAPE.split(rewrite)):
        if number % 2 and part != b"\\" and not part.isdigit():
            break
        parts.append(int(part) if number % 2 and part.isdigit() else part)
    return parts


def _set_replacer(
    pattern: bytes, rewrite: bytes, every: bool, runs: bool
) -> Callable[[bytes], bytes]:
    """Replaces the ASCII characters that the pattern matches, or `runs` of them."""
    members = bytes(code for code in range(128) if compiled(pattern).fullmatch(bytes([code])))
    if every and not rewrite:
        return lambda text: text.translate(None, members)
    if every and len(rewrite) == 1 and not runs:
        table = bytes.maketrans(members, rewrite * len(members))
        return lambda text: text.translate(table)
    plain = re.compile(b"[%s]%s" % (re.escape(members), b"+" * runs) if members else b"(?!)")
    return lambda text: plain.sub(rewrite, text, count=not every)


@lru_cache(256)
def _replacer(pattern: bytes, rewrite: bytes, every: bool) -> Callable[[bytes], bytes]:
    regex, template = compiled(pattern), _template(rewrite)
    if any(isinstance(part, int) and part > regex.groups for part in template):
        return lambda text: text

    def replace(text: bytes) -> bytes:
        """Unlike Python, RE2 takes no empty match where the last match ended."""
        pieces, position, last_end = [], 0, -1
        while position <= len(text) and (match := regex.search(text, position)):
            start, end = match.span()
            if start == end == last_end:
                pieces.append(skipped := _CHARACTER.findall(text, position, position + 4)[0])
                position += len(skipped) or 1
                continue
            pieces.append(text[position:start])
            pieces += [part if isinstance(part, bytes) else match[part] or b"" for part in template]
            position = last_end = end
            if not every:
                break
        return b"".join(pieces) + text[position:]

    # Text is mostly cleaned of sets of characters, and each call into RE2 costs microseconds.
    if b"\\" not in rewrite and (shape := _ASCII_SET.fullmatch(pattern)):
        return _set_replacer(pattern, rewrite, every, runs=bool(shape[1]))
    if b"\\" not in rewrite and re.fullmatch(_ANY_SETS, pattern):
        in_ascii = _set_replacer(pattern, rewrite, every, runs=False)
        return lambda text: in_ascii(text) if text.isascii() else replace(text)
    return replace


@numpy_kernel("RegexReplace")
def replace(texts: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    arguments = scalar(pattern, "a pattern"), scalar(rewrite, "a rewrite")
    return mapped(_replacer(*arguments, replace_global), texts)


@numpy_kernel("StaticRegexReplace")
def static_replace(texts: Array, *, pattern: str, rewrite: str, replace_global: bool) -> Array:
    return mapped(_replacer(to_bytes(pattern), to_bytes(rewrite), replace_global), texts)


@numpy_kernel("RegexFullMatch")
def full_match(texts: Array, pattern: Array) -> Array:
    return mapped(compiled(scalar(pattern, "a pattern")).fullmatch, texts, bool)


@numpy_kernel("StaticRegexFullMatch")
def static_full_match(texts: Array, *, pattern: str) -> Array:
    return mapped(compiled(to_bytes(pattern)).fullmatch, texts, bool)
