"""The gradient of every differentiable kernel through `as_jax()`, beside TensorFlow's.

The operands are those of the op's cases, as drawn and then rounded, which brings ties, zeros and
values on bounds.
"""

import contextlib
import zlib
from functools import partial

import jax
import numpy as np
import pytest
import tensorflow as tf
from oracle.cases import GENERATORS
from oracle.test_ops import Case
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import ops as tf_ops

import tfbridge
from tfbridge.dialects.tf import op_def, traits
from tfbridge.kernels.jax_registry import built_in_kernels

CASES_FOR_EACH_OP = 2
WIDE = ("float32", "float64", "complex64", "complex128")
# Only their values are compared here, and their vectors in a whole model.
SIGNS_ARE_FREE = ("SelfAdjointEigV2", "Svd")
CONSTANT_OPERANDS = {"ScaleAndTranslate": ("scale", "translation")}
# They have no gradient at a singular matrix, so their operands get noise in place of rounding.
NEVER_SINGULAR = ("TridiagonalSolve", *SIGNS_ARE_FREE)
NOT_COMPARED = {
    "DebugGradientIdentity": "its gradient needs TensorFlow's debugger",
    "PreventGradient": "its gradient is an error",
    "QuantizeAndDequantizeV4Grad": "TensorFlow's own gradient of it fails",
    "Range": "its operands decide a shape, so JAX cannot trace them",
}
POLE = 1e8
"""A gradient this large is TensorFlow's guard against dividing by zero, or rounding noise."""
SPECIAL_POINTS = [-2, -1, -0.5, 0, 0.5, 1, 2, 6]


def may_be_float(op_type, argument):
    allowed = argument.type_attr and op_def(op_type).attrs[argument.type_attr].allowed
    elements = [argument.element] if argument.element else allowed
    return not elements or any(each.dtype.kind in "fc" for each in elements)


def is_differentiable(op_type):
    """Whether TensorFlow says what its gradient is, be that none, and it takes and gives floats."""
    sides = op_def(op_type).inputs, op_def(op_type).outputs
    has_floats = all(any(may_be_float(op_type, each) for each in side) for side in sides)
    return has_floats and op_type in tf_ops._gradient_registry.list()


KERNELS = (name.removeprefix("tf.") for name in built_in_kernels())
OPS = sorted(op for op in KERNELS if op in GENERATORS and is_differentiable(op))
OPS = [op for op in OPS if op not in NOT_COMPARED]


class GradientCase(Case):
    """Its floats are fed, and its other operands are constants."""

    def __init__(self, op_type, arguments):
        super().__init__(op_type, arguments)
        self.arguments, self.saved = arguments, saved_model_pb2.SavedModel()
        meta_graph = self.saved.meta_graphs.add(graph_def=self.graph.as_graph_def())
        signature = tf.compat.v1.saved_model.predict_signature_def
        if self.feeds and self.wanted:
            inputs = {f"x{n}": self.graph.get_tensor_by_name(x) for n, x in enumerate(self.feeds)}
            outputs = {f"y{n}": y for n, y in enumerate(self.wanted)}
            with self.graph.as_default():
                meta_graph.signature_def["serving_default"].CopyFrom(signature(inputs, outputs))

    def stage(self, value, is_operand):
        if not (isinstance(value, np.ndarray) or (is_operand and isinstance(value, np.generic))):
            return super().stage(value, is_operand)
        if value.dtype.kind in "iub":
            return tf.constant(value)
        placeholder = super().stage(value, is_operand)
        placeholder.set_shape(value.shape)
        return placeholder

    @property
    def wanted(self):
        floats = [each for each in self.op.outputs if each.dtype.name in WIDE]
        return floats[:1] if self.op.type in SIGNS_ARE_FREE else floats

    def is_usable(self):
        arrays = self.feeds.values()
        has_elements = self.wanted and self.wanted[0].shape.num_elements() != 0
        return has_elements and arrays and all(x.dtype.name in WIDE for x in arrays)

    def their_gradients(self, points, rng):
        """For each point that TensorFlow takes: it, the cotangents and the gradients."""
        inputs = list(map(self.graph.get_tensor_by_name, self.feeds))
        with self.graph.as_default():
            seeds = [tf.compat.v1.placeholder(each.dtype, each.shape) for each in self.wanted]
            found = tf.gradients(self.wanted, inputs, seeds, unconnected_gradients="zero")
            gradients = list(map(tf.convert_to_tensor, found))
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.compat.v1.Session(graph=self.graph, config=config) as session:
            for point in points:
                feeds = dict(zip(inputs, point, strict=True))
                with contextlib.suppress(tf.errors.OpError):
                    cotangents = [cotangent_like(y, rng) for y in session.run(self.wanted, feeds)]
                    if self.op.type in SIGNS_ARE_FREE:  # Their values are real, whatever the type.
                        cotangents = [y.real.astype(y.dtype) for y in cotangents]
                    feeds.update(zip(seeds, cotangents, strict=True))
                    yield point, cotangents, session.run(gradients, feeds)

    def our_gradient_function(self, folder):
        (folder / "saved_model.pb").write_bytes(self.saved.SerializeToString())
        function, params = tfbridge.load(folder).signatures["serving_default"].as_jax()

        def forward(*point):
            named = function(params, **{f"x{n}": x for n, x in enumerate(point)})
            return [named[f"y{n}"] for n in range(len(self.wanted))]

        @partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
        def gradients(point, cotangents):
            """TensorFlow's complex gradients are the conjugates of JAX's."""
            pulled = jax.vjp(forward, *point)[1]([each.conj() for each in cotangents])
            return [each.conj() for each in pulled]

        return gradients


def cotangent_like(y, rng):
    """With some zeros, which must stay zeros at some poles."""
    real, imag = rng.normal(size=(2, *np.shape(y))) * (rng.random(np.shape(y)) < 0.8)
    return np.asarray(real + 1j * imag if np.iscomplexobj(y) else real, y.dtype)


def assert_same_gradient(ours, theirs):
    """At a pole of TensorFlow's, nothing is promised."""
    ours, finite = np.asarray(ours), np.abs(theirs) < POLE
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    allowed = 2e-3 if theirs.real.dtype == np.float32 else 1e-6
    scale = np.abs(theirs[finite]).mean() if finite.any() else 0
    np.testing.assert_allclose(ours[finite], theirs[finite], allowed, allowed * (scale + 0.1))


def with_floats(op_type, arguments):
    """The same case on finite floats, where it had integers or narrow floats by choice."""

    def converted(x):
        if isinstance(x, list) and op_type == "ApproxTopK":
            return np.float32(x)
        if isinstance(x, list):
            return list(map(converted, x))
        if not isinstance(x, (np.ndarray, np.generic)) or x.dtype == object:
            return x
        x = np.asarray(x, None if x.dtype.name in WIDE else np.float32)
        return np.where(np.abs(x) < 1e6, x, np.where(x.real < 0, -100, 100).astype(x.dtype))

    inputs = op_def(op_type).inputs
    chosen = {each.name for each in inputs if each.type_attr and may_be_float(op_type, each)}
    floats = {k: converted(v) if k in chosen else v for k, v in arguments.items()}
    return floats | {k: arguments[k].tolist() for k in CONSTANT_OPERANDS.get(op_type, ())}


def on_a_grid(op_type, arguments):
    """For an elementwise op: every combination of the values where a derivative may jump."""
    names = [each.name for each in op_def(op_type).inputs]
    if not all(getattr(arguments[name], "dtype", bool) in WIDE for name in names):
        return arguments
    grids = np.meshgrid(*[np.float32(SPECIAL_POINTS)] * len(names))
    return arguments | dict(zip(names, map(np.ravel, grids), strict=True))


def points_for(op_type, drawn, rng):
    if op_type in NEVER_SINGULAR:
        return [[x + rng.normal(0, 0.1, x.shape).astype(x.dtype) for x in drawn]]
    return [drawn, *([np.round(x / step) for x in drawn] for step in (1, 3))]


def usable_cases(op_type, rng):
    """Each with TensorFlow's answers."""
    drawn = [each for generator, *_ in GENERATORS[op_type] for each in generator(op_type, rng)]
    drawn = [with_floats(op_type, drawn[number]) for number in rng.permutation(len(drawn))]
    if f"tf.{op_type}" in traits.ELEMENTWISE:
        drawn.insert(0, on_a_grid(op_type, drawn[0]))
    for arguments in drawn:
        # Some cases are invalid on purpose, and TensorFlow has no gradient for some others.
        with contextlib.suppress(ValueError, TypeError, NotImplementedError):
            if (case := GradientCase(op_type, arguments)).is_usable():
                points = points_for(op_type, list(case.feeds.values()), rng)
                if answers := list(case.their_gradients(points, rng)):
                    yield case, answers


@pytest.mark.parametrize("op_type", OPS)
def test_gradient_matches_tensorflow(op_type, tmp_path):
    rng, compared = np.random.default_rng(zlib.crc32(op_type.encode())), 0
    for case, answers in usable_cases(op_type, rng):
        print(op_type, {k: getattr(v, "shape", v) for k, v in case.arguments.items()})
        with jax.enable_x64(True):
            gradients = case.our_gradient_function(tmp_path)
            for point, cotangents, theirs in answers:
                print([x.ravel()[:12] for x in point])  # Shown on a failure.
                for got, wanted in zip(gradients(point, cotangents), theirs, strict=True):
                    assert_same_gradient(got, np.asarray(wanted))
        if (compared := compared + 1) == CASES_FOR_EACH_OP:
            break
    assert compared, "no case has a gradient to compare"
