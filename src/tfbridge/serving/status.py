"""The protocol's status codes, and which one a failure gets."""

import logging
from enum import Enum
from typing import NamedTuple

from tfbridge.errors import Error, InvalidInput, Unsupported, printable

log = logging.getLogger("tfbridge.serving")

# gRPC sends the message in a header of at most 8 KiB, and escapes each byte that is not ASCII.
_LONGEST_MESSAGE = 1500


class Code(Enum):
    """A gRPC status code, with its number and its HTTP status."""

    OK = 0, 200
    CANCELLED = 1, 499
    UNKNOWN = 2, 500
    INVALID_ARGUMENT = 3, 400
    DEADLINE_EXCEEDED = 4, 504
    NOT_FOUND = 5, 404
    PERMISSION_DENIED = 7, 403
    RESOURCE_EXHAUSTED = 8, 429
    FAILED_PRECONDITION = 9, 400
    UNIMPLEMENTED = 12, 501
    INTERNAL = 13, 500

    @property
    def http(self) -> int:
        return self.value[1]


class Refusal(Error):
    """A failure that names its own status code."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class Status(NamedTuple):
    """What a client is told. Unlike an exception, it keeps no model alive."""

    code: Code = Code.OK
    message: str = ""


def code_of(fault: BaseException) -> Code:
    if isinstance(fault, Refusal):
        return fault.code
    kinds = {
        InvalidInput: Code.INVALID_ARGUMENT,
        Unsupported: Code.UNIMPLEMENTED,
        Error: Code.UNKNOWN,
        TimeoutError: Code.DEADLINE_EXCEEDED,
        MemoryError: Code.RESOURCE_EXHAUSTED,
    }
    return next((code for kind, code in kinds.items() if isinstance(fault, kind)), Code.INTERNAL)


def status_of(fault: Exception) -> Status:
    """A fault of our own is logged too."""
    code, message = code_of(fault), str(fault)
    if code is Code.INTERNAL:
        message = f"internal error, please report it: {type(fault).__name__}: {message}"
        log.error("%s", message[:_LONGEST_MESSAGE])
    elif isinstance(fault, TimeoutError):
        message = "the request took longer than the server's time limit"
    elif isinstance(fault, MemoryError):
        message = "the server has too little memory for this request"
    shown = printable(message[:_LONGEST_MESSAGE]).encode()[:_LONGEST_MESSAGE]
    return Status(code, shown.decode(errors="ignore"))


class OneLineFormatter(logging.Formatter):
    """Text from a request or a model can neither forge a line of the log nor steer a terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record)).replace("\n", "\\n")
