"""Context variables, for where reports go. No pass's output depends on one."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class Capability(Generic[T]):
    """A handler that a caller sets for the code that it runs, on this thread only."""

    def __init__(self, name: str, default: T) -> None:
        self._current = ContextVar(name, default=default)

    def get(self) -> T:
        return self._current.get()

    @contextlib.contextmanager
    def provided(self, service: T) -> Iterator[None]:
        token = self._current.set(service)
        try:
            yield
        finally:
            self._current.reset(token)
