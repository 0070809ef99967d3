"""What the V1 passes leave for each other."""

OUTLINED_MODULE = "_tpu_v1_compat_outlined"
SKIP_OUTLINING = "_skip_island_outlining"
