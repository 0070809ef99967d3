"""MHLO, the dialect that StableHLO was split from. The ops that they share read alike."""

from tfbridge.dialects.stablehlo.ops import declare_hlo_dialect

dialect = declare_hlo_dialect("mhlo")
