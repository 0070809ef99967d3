"""From `tf` to StableHLO, by native patterns and by fallback kernels."""

import tfbridge.passes  # noqa: F401
from tfbridge.ir.passes import register_pass_package

register_pass_package(f"{__name__}.passes")
