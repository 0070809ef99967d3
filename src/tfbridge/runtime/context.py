"""What the functions of one model share."""

from __future__ import annotations

from functools import partial

from tfbridge.compiler.options import Options
from tfbridge.kernels.context import HostContext
from tfbridge.runtime.cache import DiskCache
from tfbridge.runtime.cells import StoredCell
from tfbridge.runtime.store import Store
from tfbridge.runtime.threads import default_threads
from tfbridge.runtime.weights import Weights


class Context:
    """A loaded model's options, state and cache."""

    def __init__(self, options: Options, store: Store) -> None:
        self.options = options
        self.store = store
        self.weights = Weights(store)
        self.cache = DiskCache()
        self.threads = options.threads or default_threads()
        variable = partial(StoredCell, store=store)
        self.host = HostContext(
            store.source.confinement,
            store.source.read_tables,
            variable,
            options.checks,
            self.threads,
        )
