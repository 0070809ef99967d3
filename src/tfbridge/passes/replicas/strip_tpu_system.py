"""Removal of TPU management, which lets a model that was made for TPUs run anywhere."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.building import partitioned_call
from tfbridge.ir import Builder, Operation, function_pass

# Ops that manage the hardware, each with what it gives where there is none.
_ANSWERS: dict[str, list[object]] = {
    "tf.ConfigureAndInitializeGlobalTPU": [np.zeros(0, np.int32)],
    "tf.ConfigureDistributedTPU": [b""],
    "tf.ShutdownDistributedTPU": [],
    "tf.ShutdownTPUSystem": [True],
    "tf.TPUCompilationResult": [b""],
    "tf.TPUOrdinalSelector": [[0]],
}


@function_pass("tfbridge-strip-tpu-system")
def strip_tpu_system(function: Operation) -> None:
    """Drops the ops that start, stop and choose TPUs, and refuses those for TPU embeddings."""
    for op in function.walk():
        b = Builder.before(op)
        if op.name in _ANSWERS:
            pairs = zip(_ANSWERS[op.name], op.result_types, strict=True)
            op.replace([tf.constant(b, answer, type.element) for answer, type in pairs])
        elif op.name == "tf.TPUPartitionedCall":
            operands, callee = calls.passed_operands(op), op.attributes["f"]
            call = partitioned_call(b, callee, operands, op.result_types, stateful=True)
            op.replace(call.results)
        elif op.name in traits.TPU_EMBEDDING:
            raise op.error(
                "needs the embedding hardware of a TPU, which only TensorFlow can drive",
                "export the model with its embedding tables as ordinary variables",
            )
