"""The dialects. Each module defines the one of its name, and loads when that first comes up."""

import pkgutil

from tfbridge.ir.registry import register_dialect

for _module in pkgutil.iter_modules(__path__):
    register_dialect(_module.name, f"{__name__}.{_module.name}")
