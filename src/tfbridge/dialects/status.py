"""The status: one integer result that says which of a program's checks failed first."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfbridge.dialects.tfbridge import DETAIL_LIMIT, PASSED

# A status is the least of `outcome + number * SPACING`, so the earliest failed check decides it.
SPACING = 4 * DETAIL_LIMIT
FAILED_BELOW = PASSED // 2


class Failure(NamedTuple):
    """A check that did not hold."""

    where: str
    message: str
    kind: str
    """`ASSUMPTION`, `HOST_FAULT`, or empty for invalid input."""
    detail: int

    def __str__(self) -> str:
        return f"{self.where}: error: {self.message}".removeprefix(": ")


def decode_status(status: int, checks: Sequence[Sequence[Any]]) -> Failure | None:
    """`checks` has the place, the message and the kind of each."""
    if status >= FAILED_BELOW:
        return None
    number, shifted = divmod(status + SPACING // 2, SPACING)
    (where, message, kind), detail = checks[number], shifted - SPACING // 2
    return Failure(where, message.replace("{}", str(detail)), kind, detail)
