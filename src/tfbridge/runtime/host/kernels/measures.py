"""Shapes and assertions."""

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, from_bytes
from tfbridge.runtime.host.context import HostContext
from tfbridge.runtime.host.registry import host_kernel


@host_kernel("Shape")
def shape(x: Array) -> Array:
    return np.array(x.shape)


@host_kernel("ShapeN")
def shapes(inputs: list[Array]) -> list[Array]:
    return list(map(shape, inputs))


@host_kernel("Size")
def size(x: Array) -> int:
    return x.size


@host_kernel("Rank")
def rank(x: Array) -> int:
    return x.ndim


@host_kernel("Assert")
def assertion(context: HostContext, condition: Array, data: list[Array], *, summarize: int) -> None:
    if context.checks and not condition.item():
        text = " ".join(_summary(each, summarize) for each in data)
        raise Invalid(f"failed: {' '.join(text.split())}")


def _summary(tensor: Array, most: int) -> str:
    shown = tensor.reshape(-1)[: most if most >= 0 and tensor.ndim else None].tolist()
    words = [from_bytes(each) if isinstance(each, bytes) else str(each) for each in shown]
    words += ["..."] * (len(shown) < tensor.size)
    return f"[{' '.join(words)}]" if tensor.ndim else words[0]
