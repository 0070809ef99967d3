"""Fusion for the kernels that TensorFlow has only on GPUs."""

from tfbridge.dialects import tf
from tfbridge.ir import Builder, Operation, Value, function_pass
from tfbridge.passes.optimize.fusion.chains import accepts, sole_user

_FUSED = "tf._FusedBatchNormEx"


@function_pass("tf-gpu-op-fusion")
def gpu_op_fusion(function: Operation) -> None:
    """Merges batch norm for inference, an optional AddV2 and Relu into `_FusedBatchNormEx`."""
    for norm in function.walk("tf.FusedBatchNormV3"):
        if _is_fusible(norm):
            _fuse(norm)


def _is_fusible(norm: Operation) -> bool:
    settings = ("T", "U", "data_format")
    is_supported = all(accepts(_FUSED, name, tf.attribute(norm, name)) for name in settings)
    return is_supported and not tf.attribute(norm, "is_training")


def _side_input(norm: Operation, add: Operation) -> Value | None:
    """What `add` adds, if a fused op in its place can take that."""
    y, *statistics = norm.results
    (side,) = [operand for operand in add.operands if operand is not y]
    if side.type is not y.type or not y.type.is_static or side.op is norm:
        return None  # The fused op does not broadcast.
    readers = [norm.block.ancestor_of(user) for each in statistics for user in each.users]
    return None if any(each and each.is_before(add) for each in readers) else side


def _fuse(norm: Operation) -> None:
    y, operands, chain = norm.results[0], list(norm.operands), [norm]
    if add := sole_user(y, "tf.AddV2"):
        side = _side_input(norm, add)
        if side is None or all(user.name != "tf.Relu" for user in add.users):
            return
        operands.append(side)
        chain.append(add)
    b, attributes = Builder.before(chain[-1]), dict(norm.attributes)
    if relu := sole_user(chain[-1].results[0], "tf.Relu"):
        attributes["activation_mode"] = "Relu"
        chain.append(relu)
    if len(chain) == 1:
        return
    types = [chain[-1].result.type, *norm.result_types[1:]]
    fused = b.create(_FUSED, operands, types, attributes)
    fused.location = norm.location
    for op in reversed(chain):
        op.replace(fused.results[: len(op.results)])
