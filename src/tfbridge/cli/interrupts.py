"""Ending on Ctrl-C, even while native code such as XLA's compiler keeps Python from noticing."""

import os
import signal
import socket
import threading
import time

from tfbridge import files

_STOPS = (signal.SIGINT, signal.SIGTERM)
_GRACE_S = 1


def exit_status(number: int) -> int:
    return 128 + number


def end_on_signals() -> None:
    """Python gets a moment to unwind. Then a thread removes unfinished files, and exits."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    signal.signal(signal.SIGTERM, _unwind)
    threading.Thread(target=_watch, args=[receiver], daemon=True).start()


def _unwind(number: int, frame: object) -> None:
    raise Terminated


class Terminated(KeyboardInterrupt):
    """The interruption that SIGTERM raises."""


def _watch(receiver: socket.socket) -> None:
    while (number := receiver.recv(1)[0]) not in _STOPS:
        pass
    time.sleep(_GRACE_S)
    files.discard_unfinished()
    os._exit(exit_status(number))
