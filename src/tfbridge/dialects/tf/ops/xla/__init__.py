"""Ops that spell XLA's own operations, and those that connect devices."""

from tfbridge.ir.loading import import_submodules

import_submodules(__name__)
