"""Every op against TensorFlow's CPU kernel, in each tier, with inputs fed so that nothing folds."""

import zlib

import numpy as np
import pytest
import tensorflow as tf
from oracle.cases import GENERATORS, Variable
from support.host import host_context
from tensorflow.python.framework import kernels as tf_kernels
from tensorflow.python.framework import op_def_registry, test_util

import tfbridge
from tfbridge.dialects.tf import Invalid, op_def
from tfbridge.formats import protos
from tfbridge.formats.importing import Entry, Feed, import_graph_def
from tfbridge.ir.loading import import_submodules
from tfbridge.kernels.jax_registry import built_in_kernels
from tfbridge.kernels.numpy_registry import numpy_kernels
from tfbridge.kernels.runners import runner_for
from tfbridge.legalize.native import native_lowerings

import_submodules("oracle.cases")

TOLERANCES = {
    "bfloat16": 3e-2,
    "float16": 5e-3,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float64": 1e-8,
    "complex128": 1e-8,
}
REJECTED = (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError)


def plain(value):
    """TensorFlow's quantized integers are records of one field, and its scalar strings bytes."""
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.view(array.dtype[0]) if array.dtype.names else array


class Case:
    """A graph of one op, and what TensorFlow makes of it."""

    def __init__(self, op_type, arguments):
        self.feeds, self.variables, self.setup = {}, [], []
        with tf.Graph().as_default() as graph:
            if removed_in := op_def_registry.get(op_type).deprecation.version:
                test_util.set_producer_version(
                    graph, min(removed_in - 1, tf.version.GRAPH_DEF_VERSION)
                )
            operands = {each.name for each in op_def(op_type).inputs}
            staged = {
                name: self.stage(value, is_operand=name in operands)
                for name, value in arguments.items()
            }
            before = len(graph.get_operations())
            getattr(tf.raw_ops, op_type)(**staged)
            op = next(each for each in graph.get_operations()[before:] if each.type == op_type)
            with tf.control_dependencies([op]):
                reads = [
                    tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
                    for handle, dtype in self.variables
                ]
        self.graph, self.op = graph, op
        self.fetches = [tensor.name for tensor in (*op.outputs, *reads)]

    def stage(self, value, is_operand):
        if isinstance(value, Variable):
            initial = np.asarray(value.value)
            name = f"v{len(self.variables)}"
            handle = tf.raw_ops.VarHandleOp(dtype=initial.dtype, shape=None, shared_name=name)
            self.variables.append((handle, initial.dtype))
            assign = tf.raw_ops.AssignVariableOp(resource=handle, value=self.stage(initial, True))
            self.setup.append(assign.name)
            return handle
        if isinstance(value, np.ndarray) or (is_operand and isinstance(value, np.generic)):
            placeholder = tf.raw_ops.Placeholder(dtype=tf.as_dtype(value.dtype), shape=None)
            self.feeds[placeholder.name] = np.asarray(value)
            return placeholder
        if isinstance(value, list) and value and isinstance(value[0], (np.ndarray, np.generic)):
            return [self.stage(item, True) for item in value] if is_operand else value
        return value

    def theirs(self):
        """None if TensorFlow rejects the values."""
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.compat.v1.Session(graph=self.graph, config=config) as session:
            session.run(self.setup, self.feeds)
            try:
                results, _ = session.run([self.fetches, self.op], self.feeds)
            except REJECTED:
                return None
        return list(map(plain, results))

    def ours(self, path, **options):
        path.write_bytes(self.graph.as_graph_def().SerializeToString())
        model, arrays = tfbridge.load(path, **options), list(map(plain, self.feeds.values()))
        if self.setup:
            model.prune(list(self.feeds), [], self.setup)(*arrays)
        return model.prune(list(self.feeds), self.fetches, [self.op.name])(*arrays)

    def in_numpy(self, as_constants):
        """By the op's runner alone, which is told the operands beforehand if `as_constants`."""
        graph = protos.GraphDef.FromString(self.graph.as_graph_def().SerializeToString())
        entry = Entry([Feed(name.removesuffix(":0"), None) for name in self.feeds], self.fetches)
        op = next(iter(import_graph_def(graph, entry).walk(f"tf.{self.op.type}")))
        arrays = [
            plain(
                self.feeds[each.name] if each.name in self.feeds else tf.get_static_value(each)
            ).view()
            for each in self.op.inputs
        ]
        for each in arrays:
            each.flags.writeable = False
        with np.errstate(all="ignore"):
            run = runner_for(op, host_context(), arrays if as_constants else [None] * len(arrays))
            results = [run(*arrays)] if len(op.results) == 1 else run(*arrays)
        assert all(type(each) is np.ndarray for each in results)
        return results


def assert_close(ours, theirs, tolerance):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if (allowed := TOLERANCES.get(theirs.dtype.name)) is None:
        np.testing.assert_array_equal(ours, theirs)
        return
    wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
    ours, theirs, allowed = ours.astype(wide), theirs.astype(wide), allowed * tolerance
    finite = np.abs(theirs[np.isfinite(theirs)])
    typical = np.median(finite) if finite.size else 0
    np.testing.assert_allclose(ours, theirs, rtol=allowed, atol=allowed * (typical + 0.01))


def tiers(op_type):
    name = f"tf.{op_type}"
    has_both = name in native_lowerings() and name in built_in_kernels()
    return [
        {"host_fallback": False, "prefer_tf2xla": each} for each in (False, True)[: 1 + has_both]
    ]


@pytest.mark.parametrize("op_type", sorted(GENERATORS))
def test_op_matches_tensorflow(op_type, tmp_path):
    rng, accepted = np.random.default_rng(zlib.crc32(op_type.encode())), 0
    for generator, compare, tolerance in GENERATORS[op_type]:
        for arguments in generator(op_type, rng):
            print(op_type, arguments)  # Shown on a failure.
            case = Case(op_type, arguments)
            theirs = case.theirs()
            accepted += theirs is not None
            for options in tiers(op_type):
                if theirs is None:
                    with pytest.raises(tfbridge.Error):
                        case.ours(tmp_path / "graph.pb", **options)
                    continue
                ours = case.ours(tmp_path / "graph.pb", **options)
                if compare:
                    compare(ours, theirs, arguments)
                else:
                    for got, wanted in zip(ours, theirs, strict=True):
                        assert_close(got, wanted, tolerance)
    assert accepted, "TensorFlow rejects every case"


def compare_in_numpy(op_type, arguments, compare=None, tolerance=1):
    """Whether TensorFlow accepts the case."""
    print(op_type, arguments)  # Shown on a failure.
    case = Case(op_type, arguments)
    theirs = case.theirs()
    for as_constants in (False, True):
        if theirs is None:
            with pytest.raises(Invalid):
                case.in_numpy(as_constants)
        elif compare:
            compare(case.in_numpy(as_constants), theirs, arguments)
        else:
            for got, wanted in zip(case.in_numpy(as_constants), theirs, strict=True):
                assert_close(got, wanted, tolerance)
    return theirs is not None


def _with_numpy_kernels():
    """Ops on variables have their state in a whole model, so they are compared there."""
    stateless = (name for name in GENERATORS if not name.startswith(("Resource", "Assign", "Var")))
    return sorted(name for name in stateless if f"tf.{name}" in numpy_kernels())


@pytest.mark.parametrize("op_type", _with_numpy_kernels())
def test_numpy_kernel_matches_tensorflow(op_type):
    rng = np.random.default_rng(zlib.crc32(op_type.encode()))
    for generator, *comparison in GENERATORS[op_type]:
        for arguments in generator(op_type, rng):
            compare_in_numpy(op_type, arguments, *comparison)


def test_every_lowering_with_a_cpu_kernel_has_cases():
    registered = tf_kernels.get_all_registered_kernels().kernel
    on_cpu = {each.op for each in registered if each.device_type in ("CPU", "DEFAULT")}
    lowered = {name.removeprefix("tf.") for name in (*built_in_kernels(), *native_lowerings())}
    callable_ops = {name for name in lowered & on_cpu if hasattr(tf.raw_ops, name)}
    callable_ops.discard("TopK")  # Its kernels ask for an attribute that only TopKV2 has.
    assert sorted(callable_ops - set(GENERATORS)) == []
