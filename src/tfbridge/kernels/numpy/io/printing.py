"""Showing tensors, in print and in failed assertions; and the time."""

import itertools
import re
import sys
import time

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.errors import printable
from tfbridge.ir import Array, Operation, from_bytes, to_bytes
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.numpy.operands import expect_one_of, scalar
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel

_ESCAPES = {b"\n": b"\\n", b"\r": b"\\r", b"\t": b"\\t"} | {
    each: b"\\" + each for each in (b'"', b"'", b"\\")
}
_NEEDS_ESCAPE = re.compile(rb"[\x00-\x1f\x7f\"'\\]")
_LOGS = ("log(info)", "log(warning)", "log(error)")


def _escaped(text: bytes) -> bytes:
    return _NEEDS_ESCAPE.sub(lambda m: _ESCAPES.get(m[0]) or b"\\%03o" % ord(m[0]), text)


def _element(value: Array) -> bytes:
    """A float gets a few digits if those read back as the same number, and else all it needs."""
    value = widened(value)
    item = value.item()
    if isinstance(item, bytes):
        return b'"%s"' % _escaped(item)
    if isinstance(item, float):
        few, enough = (b"%.6g", b"%.9g") if value.dtype == np.float32 else (b"%.15g", b"%.17g")
        return few % item if value.dtype.type(float(few % item)) == value else enough % item
    return b"%d" % item if isinstance(item, int) else b"?"


def _summary(tensor: Array, edge: int, depth: int = 0) -> bytes:
    """Laid out as NumPy does, with `edge` entries from each end of each axis."""
    if not tensor.ndim:
        return _element(tensor) if edge or depth else b"..."
    gap = b" " if tensor.ndim == 1 else b"\n" * (tensor.ndim - 1) + b" " * (depth + 1)
    size = len(tensor)
    head, tail = range(min(edge, size)), range(max(edge, size - edge), size)
    text = gap.join(_summary(tensor[row, ...], edge, depth + 1) for row in head)
    if size > 2 * edge:
        text += gap + b"..."
    return b"[%s]" % gap.join([text, *(_summary(tensor[r, ...], edge, depth + 1) for r in tail)])


def _formatted(tensor: Array, edge: int) -> bytes:
    """TensorFlow has no layout for complex numbers, nor for none of a tensor's booleans."""
    if tensor.dtype.kind == "c":
        text = b" ".join([b"?"] * edge) + b"..." * (edge < tensor.size)
        return b"[%s]" % text if tensor.ndim else text
    return b"" if tensor.dtype == bool and not edge else _summary(tensor, edge)


@numpy_kernel("StringFormat")
def string_format(inputs: list[Array], *, template: str, placeholder: str, summarize: int) -> Array:
    first, *parts = to_bytes(template).split(to_bytes(placeholder)) if placeholder else [b""]
    if len(parts) != len(inputs):
        raise Invalid(f"has {len(parts)} placeholders in its template, for {len(inputs)} tensors")
    shown = [_formatted(x, x.size if summarize < 0 else min(summarize, x.size)) for x in inputs]
    return boxed(first + b"".join(itertools.chain(*zip(shown, parts, strict=True))))


def _first_elements(tensor: Array, most: int) -> str:
    elements = tensor.reshape(-1)[: most if most >= 0 else None]
    shown = [
        _escaped(each) if isinstance(each, bytes) else _element(np.asarray(each))
        for each in elements
    ]
    return f"[{from_bytes(b' '.join(shown))}{'...' * (len(shown) < tensor.size)}]"


@numpy_kernel("Print")
def print_and_forward(
    context: HostContext,
    op: Operation,
    forwarded: Array,
    data: list[Array],
    *,
    message: str,
    first_n: int,
    summarize: int,
) -> Array:
    calls = context.resource(("prints", op.location.describe()), itertools.count)
    if first_n < 0 or next(calls) < first_n:
        shown = "".join(_first_elements(each, summarize) for each in data)
        print(printable(message + shown), file=sys.stderr)
    return forwarded


@numpy_kernel("PrintV2")
def print_text(text: Array, *, output_stream: str, end: str) -> None:
    if output_stream.startswith("file://"):
        raise NotSupported("would write a file, which a model may not do")
    expect_one_of(output_stream, "output_stream", "stdout", "stderr", *_LOGS)
    stream = sys.stdout if output_stream == "stdout" else sys.stderr
    line = from_bytes(scalar(text, "a string")) + ("\n" if output_stream in _LOGS else end)
    print("\t".join(map(printable, line.split("\t"))), end="", file=stream, flush=True)


@numpy_kernel("Assert")
def assertion(context: HostContext, condition: Array, data: list[Array], *, summarize: int) -> None:
    if context.checks and not condition.item():
        text = " ".join(_assertion_data(each, summarize) for each in data)
        raise Invalid(f"failed: {' '.join(text.split())}")


def _assertion_data(tensor: Array, most: int) -> str:
    shown = tensor.reshape(-1)[: most if most >= 0 and tensor.ndim else None].tolist()
    words = [from_bytes(each) if isinstance(each, bytes) else str(each) for each in shown]
    words += ["..."] * (len(shown) < tensor.size)
    return f"[{' '.join(words)}]" if tensor.ndim else words[0]


@numpy_kernel("Timestamp")
def timestamp() -> float:
    return time.time()
