"""Telling whoever waits what a long step is doing."""

from collections.abc import Callable

from tfbridge.ir import Capability

PROGRESS = Capability[Callable[[str], None]]("progress", lambda _: None)


def announce(stage: str) -> None:
    PROGRESS.get()(stage)
