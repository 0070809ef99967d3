"""The space-to-depth transform of a network's first convolution."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.windows import is_nhwc
from tfbridge.ir import Builder, Operation, Type, Value, i64, module_pass, symbol_name, symbol_uses

_CONVOLUTION, _FILTER_GRADIENT = "tf.Conv2D", "tf.Conv2DBackpropFilter"
_LARGE_ENOUGH = 8
"""A batch or a depth above this already fills the TPU's registers well."""
_SWAP_MIDDLE = (0, 2, 1, 3, 4, 5)

Padding = tuple[int, int]


@module_pass("tf-tpu-space-to-depth-pass")
def space_to_depth_pass(module: Operation) -> None:
    """Trades height and width for channels in a strided convolution of a cluster's input.

    A TPU pads the few channels of an image to many. So the host folds each block of stride by
    stride pixels into channels, and the convolution, its filter and its filter's gradient are
    rearranged to give the same numbers with a stride of 1.
    """
    uses = Counter(reference.name for _, reference in symbol_uses(module))
    for call in module.walk(tf_device.CLUSTER_FUNC):
        function = calls.function_of(call, "func")
        if uses[symbol_name(function)] > 1 or not func.has_body(function):
            continue
        for argument in function.body.arguments:
            if plan := _plan(argument):
                _fold_on_host(call, argument.index, plan.block)
                plan.apply(argument)
        func.refresh_type(function)


@dataclass(frozen=True)
class _Plan:
    """The changes that the transform makes for one input."""

    block: int
    steps: list[Operation]
    """The casts and pads between the argument and the convolutions."""
    convolutions: list[Operation]
    filter: tuple[int, ...]
    filter_padding: list[Padding]
    image_padding: list[Padding]
    """In blocks."""

    def apply(self, argument: Value) -> None:
        argument.type = _folded(argument.type, self.block)
        image = argument
        for step in self.steps:
            if step.name == "tf.Pad":
                step.replace([image])
            else:
                image = step.result
                image.type = argument.type.with_element(image.type.element)
        b = Builder.after(image.op) if image.op else Builder.at_start(image.block, image.location)
        padded = _pad(b, image, [(0, 0), *self.image_padding, (0, 0)])
        for op in self.convolutions:
            op.set_operand(0, padded)
            op.attributes |= {"strides": (1, 1, 1, 1), "padding": "VALID"}
            if op.name == _CONVOLUTION:
                op.set_operand(1, self._fold_filter(Builder.before(op), op.operands[1]))
            else:
                self._unfold_gradient(op)

    @property
    def _blocks(self) -> list[int]:
        pairs = zip(self.filter, self.filter_padding, strict=False)
        return [(size + sum(padding)) // self.block for size, padding in pairs]

    @property
    def _folded_filter(self) -> list[int]:
        return [*self._blocks, self.block**2 * self.filter[2], self.filter[3]]

    def _fold_filter(self, b: Builder, filter: Value) -> Value:
        (rows, columns), block = self._blocks, self.block
        padded = _pad(b, filter, [*self.filter_padding, (0, 0), (0, 0)])
        split = tf.reshape(b, padded, [rows, block, columns, block, *self.filter[2:]], i64)
        return tf.reshape(b, tf.transpose(b, split, _SWAP_MIDDLE), self._folded_filter, i64)

    def _unfold_gradient(self, op: Operation) -> None:
        (rows, columns), block, depths = self._blocks, self.block, self.filter[2:]
        op.set_operand(1, tf.constant(Builder.before(op), self._folded_filter))
        users, type, b = op.users, op.result.type, Builder.after(op)
        op.result.type = type.with_shape(self._folded_filter)
        split = tf.reshape(b, op.result, [rows, columns, block, block, *depths], i64)
        swapped = tf.transpose(b, split, _SWAP_MIDDLE)
        padded = tf.reshape(b, swapped, [rows * block, columns * block, *depths], i64)
        size = tf.constant(b, self.filter)
        begin = tf.constant(b, [*(front for front, _ in self.filter_padding), 0, 0], i64)
        gradient = b.value("tf.Slice", [padded, begin, size], type)
        op.result.replace_uses(gradient, users.__contains__)


def _plan(argument: Value) -> _Plan | None:
    type = argument.type
    if type.rank != 4 or not type.is_static or max(type.dims[0], type.dims[3]) > _LARGE_ENOUGH:
        return None
    image, steps, pads = argument, [], [(0, 0), (0, 0)]
    while step := image.only_user("tf.Cast", "tf.Pad"):
        if step.name == "tf.Pad":
            amounts = tf.constant_array(step.operands[1])
            if amounts is None or amounts.shape != (4, 2) or amounts[[0, 3]].any():
                return None
            pairs = zip(pads, amounts[1:3].tolist(), strict=True)
            pads = [(old[0] + new[0], old[1] + new[1]) for old, new in pairs]
        steps.append(step)
        image = step.result
    geometries = {_geometry(user) if number == 0 else None for user, number in image.uses}
    if len(geometries) != 1 or (geometry := geometries.pop()) is None:
        return None
    block, filter, is_same = geometry
    filter_padding, image_padding = [], []
    for size, window, (front, back) in zip(type.dims[1:3], filter, pads, strict=False):
        full = front + size + back
        count = -(-full // block) if is_same else (full - window) // block + 1
        if is_same:
            front += max((count - 1) * block + window - full, 0) // 2
        # The filter is shifted so that the padding in front of the image is whole blocks.
        shift = -front % block
        filter_padding.append((shift, -(shift + window) % block))
        before = (front + shift) // block
        after = count - 1 + -(-(shift + window) // block) - before - size // block
        if size % block or after < 0:
            return None
        image_padding.append((before, after))
    return _Plan(block, steps, image.users, filter, filter_padding, image_padding)


def _geometry(op: Operation) -> tuple[int, tuple[int, ...], bool] | None:
    """The stride, the shape of the filter and whether it pads, if the op can be rearranged."""
    if op.name not in (_CONVOLUTION, _FILTER_GRADIENT):
        return None
    filter = (op.operands[1] if op.name == _CONVOLUTION else op.result).type
    strides, padding = tuple(op.attributes["strides"]), op.attributes["padding"]
    is_plain = (
        is_nhwc(op)
        and set(op.attributes.get("dilations", (1,))) == {1}
        and padding in ("SAME", "VALID")
        and filter.is_static
        and op.operands[0].type.is_static
        and filter.dims[2] == op.operands[0].type.dims[3]
    )
    if not is_plain or strides != (1, strides[1], strides[1], 1) or strides[1] < 2:
        return None
    return int(strides[1]), filter.dims, padding == "SAME"


def _fold_on_host(call: Operation, number: int, block: int) -> None:
    shape = _folded(calls.function_of(call, "func").body.arguments[number].type, block)

    def fold_operand(user: Operation, position: int) -> None:
        image = user.operands[position]
        b = Builder.before(user)
        folded = b.value("tf.SpaceToDepth", [image], shape, block_size=block, data_format="NHWC")
        user.set_operand(position, folded)

    image = call.operands[number]
    replicate = tf_device.Replicate.owning(image)
    if replicate is None or image.use_count > 1:
        fold_operand(call, number)
        return
    image.type = shape
    for position in replicate.operand_numbers(image):
        source = replicate.op.operands[position].op
        fold_operand(replicate.op, position)
        folding = replicate.op.operands[position].op
        if source is not None and folding is not None:
            folding.move_after(source)


def _folded(type: Type, block: int) -> Type:
    batch, height, width, depth = type.dims
    return type.with_shape([batch, height // block, width // block, depth * block**2])


def _pad(b: Builder, value: Value, paddings: list[Padding]) -> Value:
    shape = [size + sum(each) for size, each in zip(value.type.dims, paddings, strict=True)]
    return b.value("tf.Pad", [value, tf.constant(b, paddings)], value.type.with_shape(shape))
