"""Writing out each pipeline that runs, with its input and output, for `opt` to replay."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfbridge import files
from tfbridge.errors import Error
from tfbridge.ir import Operation, to_text
from tfbridge.ir.reproducers import reproducer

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
    files.write_text(f"{stem}.in.mlir", reproducer(module, pipeline))
    yield
    files.write_text(f"{stem}.out.mlir", to_text(module))
