"""Inference of whether each TPU embedding layer is being trained."""

from tfbridge.analysis.tpu.markers import OUTSIDE_COMPILATION
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calls import stored_attributes
from tfbridge.dialects.tf.types import string
from tfbridge.ir import Builder, DenseElements, Operation, TensorType, function_pass
from tfbridge.passes.tpu.embedding.ops import RECEIVE_ACTIVATIONS, SEND_GRADIENTS

_LAYER = "_tpu_embedding_layer"


@function_pass("tf-tpu-update-embedding-enqueue-op-inputs")
def update_embedding_enqueue_op_inputs(function: Operation) -> None:
    """Sets the mode of each enqueue op: "train" if its layer sends gradients, else "inference"."""
    enqueues = _by_layer(function, *traits.EMBEDDING_ENQUEUE)
    receives, sends = _by_layer(function, RECEIVE_ACTIVATIONS), _by_layer(function, SEND_GRADIENTS)
    if enqueues and len(enqueues) != len(receives):
        raise function.error(
            f"enqueues for {len(enqueues)} embedding layers, but receives for {len(receives)}"
        )
    for layer, enqueue in enqueues.items():
        if layer not in receives:
            raise enqueue.error(f"feeds the layer '{layer}', which has no {RECEIVE_ACTIVATIONS}")
        mode = DenseElements(b"train" if layer in sends else b"inference", TensorType((), string))
        marks = stored_attributes(enqueue, OUTSIDE_COMPILATION)
        constant = Builder.before(enqueue).value("tf.Const", (), mode.type, value=mode, **marks)
        enqueue.set_operand(len(enqueue.operands) - 1, constant)


def _by_layer(function: Operation, *names: str) -> dict[str, Operation]:
    found: dict[str, Operation] = {}
    for op in function.walk(*names):
        layer = op.attributes.get(_LAYER)
        if isinstance(layer, str) and found.setdefault(layer, op) is not op:
            raise op.error(f"is the second op of its kind for the embedding layer '{layer}'")
    return found
