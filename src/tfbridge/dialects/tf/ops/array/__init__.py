"""Ops that make, move and pick elements without computing on them."""

from tfbridge.ir.loading import import_submodules

import_submodules(__name__)
