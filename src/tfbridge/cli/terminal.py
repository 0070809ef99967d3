"""Standard input and output, and messages for people."""

import sys
from collections.abc import Mapping, Sequence

from tfbridge import files
from tfbridge.errors import Error, printable
from tfbridge.ir import CompileError

STANDARD_STREAM = "-"


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def report(error: Error, sources: Mapping[str, Sequence[str]] | None = None) -> None:
    if isinstance(error, CompileError):
        for diagnostic in error.diagnostics:
            say(diagnostic.render(sources))
    else:
        say(f"error: {error}")


def read_input(path: str) -> bytes:
    if path != STANDARD_STREAM:
        return files.read_bytes(path)
    stream = getattr(sys.stdin, "buffer", None)
    data: bytes = stream.read() if stream else sys.stdin.read().encode()
    return data


def write_output(path: str, text: str) -> None:
    if path == STANDARD_STREAM:
        sys.stdout.write(text)
    else:
        files.write_text(path, text)
