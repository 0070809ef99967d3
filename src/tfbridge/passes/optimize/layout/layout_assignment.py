"""The first half of layout optimization: each op's choice between NHWC and NCHW."""

from collections.abc import Callable
from typing import NamedTuple

from tfbridge.dialects import tf
from tfbridge.dialects.tf.devices import gpu_generations, may_use_gpu
from tfbridge.ir import Builder, Operation, f16, f32, function_pass, i64
from tfbridge.passes.optimize.layout import formats

_FIRST_WITH_TENSOR_CORES = 7


def _for_cudnn(op: Operation, tensor_cores: bool) -> str | None:
    """cuDNN is at home in NCHW, but tensor cores take half precision in NHWC."""
    return "NHWC" if tensor_cores and op.results[0].type.element is f16 else "NCHW"


def _for_convolution(op: Operation, tensor_cores: bool) -> str | None:
    if _for_cudnn(op, tensor_cores) == "NHWC":
        return "NHWC"
    filter_shape = op.operands[1].type.shape
    if op.result.type.element not in (f16, f32) or filter_shape is None:
        return None
    steps = (*filter_shape[:2], *tf.attribute(op, "strides"), *tf.attribute(op, "dilations"))
    is_matrix_product = all(step == 1 for step in steps)
    return "NHWC" if is_matrix_product else "NCHW"


def _for_batch_norm(op: Operation, tensor_cores: bool) -> str | None:
    return _for_cudnn(op, tensor_cores) if tf.attribute(op, "is_training") else None


class _Sensitivity(NamedTuple):
    """How an op depends on the data format."""

    best_on_gpu: Callable[[Operation, bool], str | None]
    """None if either format will do."""
    image_operands: tuple[int, ...] = (0,)
    gives_image: bool = True


_SENSITIVE = {
    "tf.BiasAdd": _Sensitivity(lambda *_: "NHWC"),
    "tf.Conv2D": _Sensitivity(_for_convolution),
    "tf.Conv2DBackpropFilter": _Sensitivity(_for_cudnn, (0, 2), gives_image=False),
    "tf.Conv2DBackpropInput": _Sensitivity(_for_cudnn, (2,)),
    "tf.FusedBatchNormGradV3": _Sensitivity(_for_cudnn, (0, 1)),
    "tf.FusedBatchNormV2": _Sensitivity(_for_batch_norm),
    "tf.FusedBatchNormV3": _Sensitivity(_for_batch_norm),
    "tf.MaxPool": _Sensitivity(lambda *_: "NCHW"),
}


@function_pass("tf-layout-assignment")
def layout_assignment(function: Operation, *, force_data_format: str = "") -> None:
    """Gives convolutions, batch norm, pooling and biases their best format, between transposes.

    The best is what the GPUs in the module's `tf.devices` prefer, unless one format is forced.
    """
    formats.check_forced_format(force_data_format)
    module = function.enclosing("builtin.module")
    gpus = gpu_generations(module) if module else []
    tensor_cores = all(generation >= _FIRST_WITH_TENSOR_CORES for generation in gpus)
    for op in function.walk(*_SENSITIVE):
        target: str | None = force_data_format
        if not target and gpus and may_use_gpu(op):
            target = _SENSITIVE[op.name].best_on_gpu(op, tensor_cores)
        if target and target != tf.attribute(op, "data_format"):
            _convert(op, target)


def _convert(op: Operation, target: str) -> None:
    _, numbers, gives_image = _SENSITIVE[op.name]
    images = [op.operands[number] for number in numbers]
    if not formats.can_switch_format(op, [*images, *op.results[:gives_image]]):
        return
    source, b = tf.attribute(op, "data_format"), Builder.before(op)
    op.attributes |= formats.per_axis_attributes(op)
    formats.switch_format(op)
    # Conv2DBackpropFilter takes sizes too, but a filter is HWIO in either format.
    if op.name == "tf.Conv2DBackpropInput":
        ends = {"src_format": source, "dst_format": target}
        sizes = op.operands[0]
        op.set_operand(0, b.value("tf.DataFormatVecPermute", [sizes], sizes.type, **ends))
    there, back = formats.order_between(source, target), formats.order_between(target, source)
    permutation = tf.constant(b, there, i64)
    for number, image in zip(numbers, images, strict=True):
        op.set_operand(number, formats.transposed(b, image, permutation, there))
    if gives_image:
        b = Builder.after(op)
        formats.transpose_result(b, op.results[0], tf.constant(b, back, i64), back)
