"""What runs where: which ops XLA can compile, and the clusters that they form."""

import tfbridge.legalize  # noqa: F401
from tfbridge.ir.passes import register_pass_package

register_pass_package(f"{__name__}.passes")
