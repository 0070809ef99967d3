"""`-verify-diagnostics`: comparing diagnostics with comments such as `expected-error {{text}}`."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfbridge.ir import Diagnostic, FileLoc, error_at

_COMMENT = re.compile(
    r"expected-(error|warning|remark|note)(-re)? *(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}"
)


class _Expectation(NamedTuple):
    """A diagnostic that an `expected-*` comment announces."""

    severity: str
    line: int | None
    text: str
    pattern: re.Pattern[str]
    comment: FileLoc

    def is_met_by(self, severity: str, line: int | None, message: str) -> bool:
        at_place = (severity, line) == (self.severity, self.line)
        return at_place and self.pattern.search(message) is not None


def _expectations(text: str, filename: str, first_line: int) -> Iterator[_Expectation]:
    lines = enumerate(text.split("\n"), first_line)
    comments = {number: match for number, line in lines if (match := _COMMENT.search(line))}
    for number, match in comments.items():
        severity, is_regex, where, wanted = match.groups()
        target = number
        if where in ("above", "below"):
            while target in comments:
                target += 1 if where == "below" else -1
        elif where and where != "unknown":
            target += int(where)
        comment = FileLoc(filename, number, match.start() + 1)
        pattern = _pattern(wanted, bool(is_regex), comment)
        yield _Expectation(
            severity, None if where == "unknown" else target, wanted, pattern, comment
        )


def _pattern(wanted: str, is_regex: bool, comment: FileLoc) -> re.Pattern[str]:
    """With `-re`, the parts in double braces are regular expressions."""
    pieces = re.split(r"\{\{(.*?)\}\}", wanted) if is_regex else [wanted]
    try:
        return re.compile("".join(p if n % 2 else re.escape(p) for n, p in enumerate(pieces)))
    except re.error as error:
        raise error_at(comment, f"the regular expression is not valid: {error.msg}") from None


def unmet_expectations(
    text: str, filename: str, first_line: int, diagnostics: Iterable[Diagnostic]
) -> list[Diagnostic]:
    """An error for each diagnostic that no comment expects, and for each comment left over."""
    expected = list(_expectations(text, filename, first_line))
    met, faults = set(), []
    for diagnostic in diagnostics:
        place = diagnostic.location.in_file
        line = place.line if place else None
        matched = {
            e for e in expected if e.is_met_by(diagnostic.severity, line, diagnostic.message)
        }
        if not matched:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            faults.append(Diagnostic("error", diagnostic.location, message))
        met |= matched
        met |= {e for e in expected for note in diagnostic.notes if e.is_met_by("note", line, note)}
    return faults + [
        Diagnostic("error", each.comment, f'no {each.severity} came that says "{each.text}"')
        for each in expected
        if each not in met
    ]
