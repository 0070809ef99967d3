"""`-verify-diagnostics`: comparing diagnostics with comments such as `expected-error {{text}}`."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfbridge.ir import Diagnostic, FileLoc

_COMMENT = re.compile(
    r"expected-(error|warning|remark|note)(-re)? *(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}"
)


class _Expectation(NamedTuple):
    severity: str
    line: int | None
    text: str
    pattern: str
    comment: FileLoc

    def is_met_by(self, severity: str, line: int | None, message: str) -> bool:
        at_place = (severity, line) == (self.severity, self.line)
        return at_place and re.search(self.pattern, message) is not None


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
        pieces = re.split(r"\{\{(.*?)\}\}", wanted) if is_regex else [wanted]
        pattern = "".join(piece if n % 2 else re.escape(piece) for n, piece in enumerate(pieces))
        comment = FileLoc(filename, number, match.start() + 1)
        yield _Expectation(
            severity, None if where == "unknown" else target, wanted, pattern, comment
        )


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
