"""StableHLO. jaxlib owns its verifier and its pretty form; here attributes are kept as text."""

from tfbridge.dialects.stablehlo.ops import declare_hlo_dialect

dialect = declare_hlo_dialect("stablehlo")
