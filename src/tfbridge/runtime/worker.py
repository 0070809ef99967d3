"""The compiler's process. It runs the builds that `background` sends, until its input ends."""

import os
import pickle
import queue
import sys
import threading
import traceback
from typing import Any

from tfbridge.errors import Error, as_plain_error

_NICENESS = 10


def serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Whatever a library prints.
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    requests = queue.SimpleQueue[bytes]()
    threading.Thread(target=_read, args=[requests], daemon=True).start()
    while True:
        pickle.dump(_answer(requests.get()), replies)
        replies.flush()


def _read(requests: "queue.SimpleQueue[bytes]") -> None:
    """On a thread of its own, so that the parent's end is noticed in the middle of a build."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _answer(request: bytes) -> tuple[Any, Exception | None]:
    try:
        return pickle.loads(request)(), None
    except Error as error:
        return None, as_plain_error(error)
    except Exception:
        return None, RuntimeError(traceback.format_exc())
