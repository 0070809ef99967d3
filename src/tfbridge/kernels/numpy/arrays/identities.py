"""Ops that hand their operands on."""

import numpy as np

from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel


@numpy_kernel("Identity", "Snapshot", "DeepCopy", "GuaranteeConst", "StopGradient")
@numpy_kernel("DebugGradientIdentity", "_EagerConst")
@numpy_kernel("PlaceholderWithDefault", ignores=["shape"])  # One that is fed is not imported.
@numpy_kernel("PreventGradient", ignores=["message"])
def identity(known: Known) -> Runner:
    return np.asarray
