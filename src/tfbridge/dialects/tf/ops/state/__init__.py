"""Ops on what handles and references stand for: variables, tables, lists and datasets."""

from tfbridge.ir.loading import import_submodules

import_submodules(__name__)
