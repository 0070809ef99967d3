"""Standard input and output, and messages for people."""

import contextlib
import sys
import time
from collections.abc import Iterator

from tfbridge import files
from tfbridge.compiler.progress import PROGRESS
from tfbridge.errors import Error, printable
from tfbridge.ir import CompileError

STANDARD_STREAM = "-"

_ERASE_LINE = "\r\x1b[K"


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def report(error: Error) -> None:
    if isinstance(error, CompileError):
        for diagnostic in error.diagnostics:
            say(diagnostic.render())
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


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """On a terminal, one line says what is being done. It is gone by the end."""
    if not sys.stderr.isatty():
        yield
        return
    start = time.monotonic()

    def show(stage: str) -> None:
        line = f"{_ERASE_LINE}[{time.monotonic() - start:4.1f} s] {stage}..."
        print(line, end="", file=sys.stderr, flush=True)

    try:
        with PROGRESS.provided(show):
            show("reading the model")
            yield
    finally:
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
