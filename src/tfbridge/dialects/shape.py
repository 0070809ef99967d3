"""The ops that CHLO's broadcasts expand to when shapes are dynamic. They are only carried along."""

from tfbridge.ir import Dialect

dialect = Dialect("shape", allows_unknown_ops=True, opaque_parameters=True)
