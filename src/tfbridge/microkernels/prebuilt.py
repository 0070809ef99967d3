"""Object files that were compiled when the package was built, so that a first run needs no LLVM."""

import hashlib
from functools import cache
from pathlib import Path

from tfbridge.microkernels.objects import ARRAY_DATA, TUPLE_ITEMS

_PACKAGE = Path(__file__).parent
FOLDER = _PACKAGE / "object_files"


def file_name(symbol: str, vector_bits: int) -> str:
    """It covers all that the code follows from, so one from before an edit is never found."""
    return f"{symbol}-{vector_bits}-{_source_digest()}.o"


@cache
def _source_digest() -> str:
    sources = [*_PACKAGE.glob("code/*.py"), _PACKAGE / "interface.py", _PACKAGE / "bytecode.py"]
    contents = [each.read_bytes() for each in sorted(sources)]
    return hashlib.sha256(b"".join([*contents, bytes([ARRAY_DATA, TUPLE_ITEMS])])).hexdigest()[:16]
