"""The orders of passes. Importing this makes every pass known by its flag."""

import tfbridge.partition  # noqa: F401
from tfbridge.ir.passes import register_pass_package

register_pass_package(__name__)
