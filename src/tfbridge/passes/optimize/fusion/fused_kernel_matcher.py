"""Fusion into TensorFlow's own `_FusedConv2D` and `_FusedMatMul`."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf.devices import device_of, device_type
from tfbridge.ir import (
    Attribute,
    Builder,
    DenseArray,
    Operation,
    bf16,
    f32,
    f64,
    function_pass,
    i32,
)
from tfbridge.passes.optimize.fusion.chains import sole_user

_ACTIVATIONS = ("tf.Elu", "tf.Relu", "tf.Relu6")


@function_pass("tf-fused-kernel-matcher")
def fused_kernel_matcher(function: Operation) -> None:
    """Merges Conv2D or MatMul with its BiasAdd, and with an Elu, Relu or Relu6 after that.

    It forms only what TensorFlow has a kernel for, given the element type and the device. Regions
    are left alone, since a cluster may be bound for a compiler.
    """
    for op in function.walk("tf.Conv2D", "tf.MatMul"):
        bias_add = sole_user(op.result, "tf.BiasAdd")
        if op.parent_op is function and bias_add and bias_add.operands[0] is op.result:
            activation = sole_user(bias_add.result, *_ACTIVATIONS)
            steps = [bias_add, activation] if activation else [bias_add]
            if _has_kernel(op, steps):
                _fuse(op, steps)


def _has_kernel(op: Operation, steps: list[Operation]) -> bool:
    element, on_gpu = op.result.type.element, device_type(device_of(op)) == "GPU"
    if op.name == "tf.MatMul":
        return element in (bf16, f32) and not on_gpu
    if tf.attribute(op, "data_format") != tf.attribute(steps[0], "data_format"):
        return False
    return element in (f32, f64) and (not on_gpu or steps[-1].name == "tf.Relu")


def _fuse(op: Operation, steps: list[Operation]) -> None:
    bias, last = steps[0].operands[1], steps[-1]
    attributes: dict[str, Attribute] = {
        name: value for name, value in op.attributes.items() if name not in ("grad_a", "grad_b")
    }
    attributes["fused_ops"] = tuple(step.name.removeprefix("tf.") for step in steps)
    attributes["epsilon"] = 0.0
    if op.name == "tf.Conv2D":
        attributes["TArgs"], attributes["num_args"] = (bias.type.element,), 1
        attributes["operandSegmentSizes"] = DenseArray([1, 1, 1, 0], i32)
    name = op.name.replace("tf.", "tf._Fused")
    fused = Builder.before(last).create(name, [*op.operands, bias], last.result_types, attributes)
    fused.location = op.location
    for each in reversed([op, *steps]):
        each.replace(fused.results)
