"""Reads the window of a convolution or a pool from its attributes.

Like `tf-opt`, and unlike the kernels, this overlooks the entries for batch and channels.
"""

from collections.abc import Sequence

from tfbridge.dialects.tf.arguments import attribute, attribute_or
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import Dims
from tfbridge.dialects.tf.windows import Layout, Padding, output_size
from tfbridge.ir import Dim, Operation


def layout_of(op: Operation) -> Layout:
    data_format = attribute_or(op, "data_format", "NHWC")
    return Layout.of(data_format, len(data_format))


def spatial_steps(layout: Layout, entries: Sequence[int], name: str) -> Sequence[int]:
    if len(entries) != layout.rank or min(entries) < 1:
        raise Invalid(f"needs {layout.rank} positive entries in '{name}', not {list(entries)}")
    return layout.pick(entries)


def spatial_paddings(op: Operation, layout: Layout) -> Sequence[Padding | None]:
    if (padding := attribute(op, "padding")) != "EXPLICIT":
        return layout.paddings(padding)
    amounts = attribute_or(op, "explicit_paddings", ())
    if len(amounts) != 2 * layout.rank or min(amounts) < 0:
        raise Invalid(
            f"needs {2 * layout.rank} entries of 0 or more in 'explicit_paddings', "
            f"not {list(amounts)}"
        )
    return layout.pick(list(zip(amounts[::2], amounts[1::2], strict=True)))


def window_counts(
    op: Operation,
    layout: Layout,
    shape: Dims,
    window: Sequence[Dim],
    strides: Sequence[int],
    dilations: Sequence[int] = (),
) -> list[Dim]:
    """The spatial dimensions of the result. Only `window` has spatial entries alone."""
    steps = spatial_steps(layout, strides, "strides")
    rates = spatial_steps(layout, dilations or [1] * layout.rank, "dilations")
    paddings = spatial_paddings(op, layout)
    return list(map(output_size, layout.pick(shape), window, steps, rates, paddings))
