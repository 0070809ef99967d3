"""Transformations under their `tf-opt` names: a pass a file, named after the end of its flag."""

import tfbridge.dialects  # noqa: F401
from tfbridge.ir.passes import register_pass_package

register_pass_package(__name__)
