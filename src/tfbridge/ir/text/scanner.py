"""Reading tokens straight from the text, with no separate lexing pass."""

import bisect
import re
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from tfbridge.ir.attributes import from_bytes, to_bytes
from tfbridge.ir.diagnostics import CompileError, error_at
from tfbridge.ir.locations import FileLoc

T = TypeVar("T")

MAX_NESTING = 100
"""Of regions, types, attributes and locations together; it keeps recursion off Python's limit."""

_BLANK = re.compile(r"(?:\s+|//[^\n]*)*+")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_INTEGER = re.compile(r"(-?)\s*(?:0x([0-9A-Fa-f]{1,500})|([0-9]{1,500}))")
_STRING = re.compile(r'"((?:[^"\\\n]++|\\.)*+)"')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|->|>=|[<>]')


class Scanner:
    """The layer of the parser that reads tokens.

    `position` always rests on the start of a token. `accept*` return None or False on a miss.
    """

    def __init__(self, text: str, filename: str, first_line: int = 1) -> None:
        self.text = text
        self.filename = filename
        self.position = 0
        self._first_line = first_line
        self._depth = self._deepest = 0
        self.seek(0)

    def seek(self, position: int) -> None:
        blank = _BLANK.match(self.text, position)
        assert blank is not None
        self.position = blank.end()

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def location(self, position: int | None = None) -> FileLoc:
        position = self.position if position is None else position
        line = bisect.bisect_right(self._line_starts, position) - 1
        column = position - self._line_starts[line] + 1
        return FileLoc(self.filename, self._first_line + line, column)

    def error(self, message: str, *notes: str, at: int | None = None) -> CompileError:
        return error_at(self.location(at), message, *notes)

    def expected(self, what: str) -> CompileError:
        """When the next token starts a new line, the fault is at the end of the one before."""
        token = self.text[self.position : self.position + 24].split(maxsplit=1)
        at = self.position
        start = self.text.rfind("\n", 0, at) + 1
        while start and not self.text[start:at].strip():
            end, start = start - 1, self.text.rfind("\n", 0, start - 1) + 1
            at = start + len(self.text[start:end].partition("//")[0].rstrip())
        found = repr(token[0]) if token else "the end of the input"
        return self.error(f"expected {what}, but found {found}", at=at)

    def descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.error(f"nesting goes deeper than the limit of {MAX_NESTING} levels")
        if self._depth > self._deepest:
            self._deepest = self._depth

    def ascend(self) -> None:
        self._depth -= 1

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def peek(self, punctuation: str) -> bool:
        return self.text.startswith(punctuation, self.position)

    def accept(self, punctuation: str) -> bool:
        if self.text.startswith(punctuation, self.position):
            self.seek(self.position + len(punctuation))
            return True
        return False

    def expect(self, punctuation: str) -> None:
        if not self.accept(punctuation):
            raise self.expected(f"'{punctuation}'")

    def accept_pattern(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self.seek(match.end())
        return match

    def expect_pattern(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if match := self.accept_pattern(pattern):
            return match
        raise self.expected(what)

    def peek_identifier(self) -> str | None:
        match = _IDENTIFIER.match(self.text, self.position)
        return match[0] if match else None

    def identifier(self, what: str = "a name") -> str:
        return self.expect_pattern(_IDENTIFIER, what)[0]

    def accept_keyword(self, keyword: str) -> bool:
        return self.peek(keyword) and self.peek_identifier() == keyword and self.accept(keyword)

    def expect_keyword(self, keyword: str) -> None:
        if not self.accept_keyword(keyword):
            raise self.expected(f"'{keyword}'")

    def integer(self) -> int:
        sign, hexadecimal, decimal = self.expect_pattern(_INTEGER, "an integer").groups()
        return int(sign + hexadecimal, 16) if hexadecimal else int(sign + decimal)

    def string(self) -> str:
        start = self.position
        body = self.expect_pattern(_STRING, "a string in double quotes")[1]
        if "\\" not in body:
            return body

        def unescape(match: re.Match[bytes]) -> bytes:
            if len(match[1]) == 2:
                return bytes([int(match[1], 16)])
            if match[1] not in _ESCAPED:
                raise self.error(
                    f"a string has the unknown escape {from_bytes(match[0])}", at=start
                )
            return _ESCAPED[match[1]]

        return from_bytes(_ESCAPE.sub(unescape, to_bytes(body)))

    def name_or_string(self, what: str = "a name") -> str:
        return self.string() if self.peek('"') else self.identifier(what)

    def skip_angle_brackets(self) -> str:
        """The text from this `<` to its `>`."""
        start, depth = self.position, 0
        for match in _BRACKET.finditer(self.text, start):
            depth += {"<": 1, ">": -1}.get(match[0], 0)
            if depth == 0:
                self.seek(match.end())
                return self.text[start : match.end()]
        raise self.error("this '<' is never closed")

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items with commas between them."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opening: str, item: Callable[[], T], closing: str) -> T:
        self.expect(opening)
        found = item()
        self.expect(closing)
        return found

    def delimited(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        """Any number of items with commas between them, in brackets."""
        self.expect(opening)
        if self.accept(closing):
            return []
        items = self.separated(item)
        if not self.accept(closing):
            raise self.expected(f"',' or '{closing}'")
        return items
