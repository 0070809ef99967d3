"""TensorFlow Serving's messages, built from `schema.txt`: `messages.PredictRequest()`."""

from pathlib import Path
from typing import Any

from tfbridge import files
from tfbridge.formats import protos
from tfbridge.formats.protos import Message

_PACKAGE = "serving"

protos.add_package(_PACKAGE, Path(__file__).with_name("schema.txt"))


def __getattr__(name: str) -> Any:
    return getattr(protos, f"{_PACKAGE}.{name}")


def read_text(kind: str, path: Path) -> Message:
    """The message in a configuration file."""
    text = files.decode_text(files.read_bytes(path), path)
    return protos.parse_text(f"{_PACKAGE}.{kind}", text, path)
