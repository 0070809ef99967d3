"""Writing out each pipeline that runs as an MLIR reproducer, and reading one back for `opt`."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfbridge import files
from tfbridge.errors import Error
from tfbridge.ir import Operation, to_text
from tfbridge.ir.text.scanner import Scanner
from tfbridge.ir.text.spelling import spell_string

_RESOURCES = "{-# external_resources: {mlir_reproducer: {pipeline: %s}} #-}\n"
_PIPELINE = re.compile(r"\bmlir_reproducer:\s*\{\s*pipeline:")
_numbers = itertools.count(1)


def dump_folder() -> str:
    """Empty unless the user asks for dumps."""
    return os.environ.get("TFBRIDGE_DUMP_DIR", "")


@contextlib.contextmanager
def dumped(module: Operation, pipeline: str) -> Iterator[None]:
    """The input is written first, so that it is there if a pass fails."""
    if not (folder := dump_folder()):
        yield
        return
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(
            f"cannot make the folder TFBRIDGE_DUMP_DIR={folder}: {error.strerror}"
        ) from None
    first_pass = re.findall(r"[\w-]+", pipeline)[:1]
    stem = Path(folder, "-".join([str(os.getpid()), f"{next(_numbers):04}", *first_pass]))
    resources = _RESOURCES % spell_string(f"builtin.module({pipeline})")
    # With locations, since the messages of run-time checks quote them.
    files.write_text(f"{stem}.in.mlir", f"{to_text(module, debug_info=True)}\n{resources}")
    yield
    files.write_text(f"{stem}.out.mlir", to_text(module))


def reproducer_pipeline(text: str, filename: str) -> str:
    if (found := _PIPELINE.search(text, max(text.rfind("\n{-#"), 0))) is None:
        raise Error(f"{filename} is no reproducer, as it holds no pipeline")
    scanner = Scanner(text, filename)
    scanner.seek(found.end())
    return scanner.string()
