"""Our own ops: run-time checks, buffers of open sizes, and what microkernels compute."""

from typing import Any

import numpy as np

from tfbridge.ir import (
    CompileError,
    Dialect,
    Operation,
    TensorType,
    error_at,
    f32,
    i8,
    i64,
    verifier,
)

CHECK = "tfbridge.check"
"""Its operand is `PASSED`, or else a number within `DETAIL_LIMIT` for the `{}` of its `message`."""
CALLS_STATEFUL = "tfbridge.calls_stateful"
"""On a step of an iterator: the functions of its dataset may use any state."""
ASSUMPTION = "tfbridge.assumption"
"""On a check or a `tf.Assert`: the compiler's own, not a test of the input. It is never dropped.

A call in which it fails goes to the general tier, and an export that has one is refused.
"""
HOST_FAULT = "tfbridge.host_fault"
"""On a check: it fails when a call to the host has, and its number says which fault that was."""

BUFFER = "tfbridge.buffer"
"""Zeros for a list with open sizes, from its capacity and perhaps the shape stated for its items.

The sizes that neither those nor its type give are the ones of the first rows that it is to hold.
"""
FIT_BUFFER = "tfbridge.fit_buffer"
"""Gives a buffer that is about to hold the rows of its second operand, which must fit it."""
RESIZE_BUFFER = "tfbridge.resize_buffer"
"""Cuts a buffer of open capacity, or adds rows of zeros, so that it has the given number."""
NAME = "tfbridge.name"
"""On every argument and result of an exported function."""

LAYER = "tfbridge.layer"
"""`activation((convolve(image, weights) + bias) * scale + offset + residual)`, with packed weights.

Its first three operands are the image, weights and bias, and `extras` names the rest. With no
window it is a product along the last axis. With `has_means`, a second result is a smaller image
that has the same mean. All but a fusion name in `source` the op that they stand for.
"""
LAYER_EXTRAS = ("scale", "offset", "residual", "gate")
"""A gate multiplies the image first."""
PRODUCT = "tfbridge.product"
"""A matrix product, whose batch dimensions broadcast."""
POOL = "tfbridge.pool"
"""A maximum or mean over each window of images, or else a mean over a range of `axes`.

Over axes, a second operand is first taken from the image, and the mean may be that of the squares.
"""
FUSION, YIELD = "tfbridge.fusion", "tfbridge.yield"
"""It holds elementwise ops and reductions along the last axis, which make one pass over memory."""
ROUND = "tfbridge.round"
"""In a fusion: float32 values, rounded `to` a narrower type."""
ATTENTION = "tfbridge.attention"
"""`f(queries @ keys, ...) @ values`. Its region is `f`, a fusion of the scores and the rest."""
RESAMPLE = "tfbridge.resample"
"""Resizes images, repeats their pixels by `factors`, or adds up what a window's taps give."""
CONCAT = "tfbridge.concat"
"""Along the last axis. `is_placed` says of each part whether it is made in this op's `room`.

A room is memory for a whole concatenation. A layer, pool, resampling or concatenation may have one:
the start and stop of its channels, and how many there are. The first such op gives the room as its
last result, and the others take it as their last operand.
"""
SELECT = "tfbridge.select"
"""As `tf.Select`, but the condition comes last."""
MICROKERNEL_OPS = (LAYER, PRODUCT, POOL, FUSION, ATTENTION, RESAMPLE, CONCAT, SELECT)

INTERRUPT = "tfbridge.interrupt"
"""On the argument whose bytes a program's long loops poll. They end if those are not zero."""
INTERRUPT_TYPE = TensorType((4096,), i8)

PASSED = 1 << 62
DETAIL_LIMIT = 1 << 40
STATUS_TYPE = TensorType((), i64)

dialect = Dialect("tfbridge")
dialect.declare("check", operands=1, results=0, properties="message")
dialect.declare("buffer", results=1, pure=True)
dialect.declare("fit_buffer", operands=2, results=1, pure=True)
dialect.declare("resize_buffer", operands=2, results=1, pure=True)
for _name in ("layer", "pool", "resample", "concat"):
    dialect.declare(_name, pure=True)
dialect.declare("product", operands=2, results=1, pure=True)
dialect.declare("select", operands=3, results=1, pure=True)
for _name in ("fusion", "attention"):
    dialect.declare(_name, regions=1, single_block=True, isolated=True, pure=True)
dialect.declare("round", operands=1, results=1, pure=True)
dialect.declare("yield", results=0, terminator=True, pure=True, parents=(FUSION, ATTENTION))


@verifier(CHECK)
def _verify_check(op: Operation) -> None:
    if op.operands[0].type is not STATUS_TYPE or not isinstance(op.attributes.get("message"), str):
        raise op.error(f"needs a {STATUS_TYPE} operand and a string attribute 'message'")


@verifier(BUFFER)
def _verify_buffer(op: Operation) -> None:
    if len(op.operands) not in (1, 2) or not op.result.type.shape:
        raise op.error("takes a capacity and perhaps a shape, and gives a tensor with rows")


@verifier(LAYER, PRODUCT, POOL, ATTENTION, RESAMPLE, CONCAT, SELECT)
def _verify_microkernel_op(op: Operation) -> None:
    if not op.operands or not op.results:
        raise op.error("needs an operand and a result")
    if any(each.element is not f32 for each in (op.operands[0].type, *op.result_types)):
        raise op.error("works on float32 alone")
    if not isinstance(op.attributes.get("source"), str):
        raise op.error("needs a string attribute 'source'")
    if op.name in (LAYER, ATTENTION) and len(op.operands) < 3:
        raise op.error(f"takes 3 operands or more, but has {len(op.operands)}")


@verifier(FUSION)
def _verify_fusion(op: Operation) -> None:
    if not op.regions[0].blocks or op.body.argument_types != op.operand_types:
        raise op.error("needs a block that takes its operands")
    if op.body.terminator.name != YIELD or op.body.terminator.operand_types != op.result_types:
        raise op.error(f"needs a '{YIELD}' of its results")


def failure_value(dtype: np.dtype[Any]) -> Any:
    """What fills a result of an exported program once a check has failed."""
    if dtype.kind == "b":
        return False
    if "int" in dtype.name:
        import ml_dtypes

        return ml_dtypes.iinfo(dtype).min
    return complex(np.nan, np.nan) if dtype.kind == "c" else np.nan


def refuse_assumptions(function: Operation) -> None:
    """For an export, which has no other way to run a call in which one fails."""
    for op in function.walk(CHECK, "tf.Assert"):
        if ASSUMPTION in op.attributes:
            raise unproved(op)


def unproved(assumption: Operation) -> CompileError:
    return error_at(
        assumption.location,
        "cannot be exported, since nothing proves that it stays inside its tensor or list",
        "TensorFlow would shorten such a slice, or lengthen such a list, and so change a "
        "shape; keep its indices in range, or run the model with `load`",
    )
