"""`xla-legalize-tf` on open sizes: one lowering, refined and run at two sizes, against TensorFlow."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
from oracle.open_size_cases import CASES, EMPTY, SIZES, Fed
from support.refining import run_refined
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

import tfbridge.compiler.pipelines  # noqa: F401
from tfbridge import ir
from tfbridge.dialects.tf.traits import LOWERS_WITHOUT_FALLBACK, UNIFORM_WHEN_EMPTY
from tfbridge.formats import protos
from tfbridge.formats.importing import Entry, Feed, import_graph_def

PIPELINE = "tfbridge-inline-graph, tf-shape-inference, xla-legalize-tf"
DRAWS = {
    "f": lambda rng, shape: rng.normal(0, 2, shape).astype(np.float32),
    "p": lambda rng, shape: rng.uniform(0.1, 0.9, shape).astype(np.float32),
    "c": lambda rng, shape: (rng.normal(size=(*shape, 2)) @ [1, 1j]).astype(np.complex64),
    "b": lambda rng, shape: rng.random(shape) < 0.5,
    "i": lambda rng, shape: rng.choice([-7, -3, -1, 2, 5, 9], shape).astype(np.int32),
    "n": lambda rng, shape: rng.integers(0, 2, shape, np.int32),
    "u": lambda rng, shape: rng.integers(0, 9, shape, np.uint32),
}


def drawn(operand, sizes, rng):
    if isinstance(operand, Fed):
        return np.asarray(operand.value(**sizes), operand.dtype)
    words, kind = operand.split(":")
    shape = [int(sizes.get(word, word)) for word in words.split(",") if word]
    return np.asarray(DRAWS[kind](rng, shape))


def staged(operand, feeds):
    """A placeholder for each operand that is fed; `feeds` gets the pair."""
    if isinstance(operand, list) and isinstance(operand[0], (str, Fed)):
        return [staged(each, feeds) for each in operand]
    if not isinstance(operand, (str, Fed)):
        return operand
    first, second = (drawn(operand, sizes, np.random.default_rng(0)) for sizes in SIZES)
    shape = [p if p == q else None for p, q in zip(first.shape, second.shape, strict=True)]
    feeds.append((tf.raw_ops.Placeholder(dtype=first.dtype, shape=shape), operand))
    return feeds[-1][0]


@pytest.mark.parametrize(("op_type", "operands", "attributes"), CASES, ids=[c[0] for c in CASES])
def test_lowered_op_matches_tensorflow_at_two_sizes(op_type, operands, attributes):
    is_for_xla, feeds, rng = op_type.startswith("Xla"), [], np.random.default_rng(1)
    function = getattr(gen_xla_ops if is_for_xla else tf.raw_ops, op_type)
    with tf.Graph().as_default() as graph:
        given = [staged(each, feeds) for each in operands]
        named = zip(inspect.signature(function).parameters, given, strict=False)
        with tf.xla.experimental.jit_scope(is_for_xla):  # These have no CPU kernel.
            results = tf.nest.flatten(function(**dict(named), **attributes))
    # The later results of a batch norm are scratch space.
    results = results[: 3 if op_type.startswith("FusedBatchNorm") else None]
    entry = Entry(
        [Feed(each.op.name, tuple(each.shape.as_list())) for each, _ in feeds],
        [each.name for each in results],
    )
    module = import_graph_def(
        protos.GraphDef.FromString(graph.as_graph_def().SerializeToString()), entry
    )
    is_listed = f"tf.{op_type}" in LOWERS_WITHOUT_FALLBACK
    ir.run_pipeline(
        module, f"{PIPELINE}{{use-tf2xla-fallback={not is_listed}}}, tf-shape-inference"
    )
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        for sizes in (*SIZES, EMPTY) if f"tf.{op_type}" in UNIFORM_WHEN_EMPTY else SIZES:
            arrays = {each: drawn(operand, sizes, rng) for each, operand in feeds}
            holds_sizes = [isinstance(operand, Fed) for _, operand in feeds]
            ours = run_refined(module, *arrays.values(), fixed=holds_sizes)
            for got, wanted in zip(ours, session.run(results, arrays), strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)
