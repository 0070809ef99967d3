"""Pausing Python's garbage collector while many objects are made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused_gc(*, lasting: bool = False) -> Iterator[None]:
    """IR is one big live cycle: collecting while it grows finds little, at a growing cost.

    What is `lasting`, as modules are, goes straight to the oldest generation.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if lasting and not gc.get_freeze_count():  # What the user has frozen must stay so.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
