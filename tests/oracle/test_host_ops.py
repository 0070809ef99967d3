"""Each host kernel against TensorFlow's CPU kernel, with inputs fed so that nothing folds."""

import zlib

import numpy as np
import pytest
import tensorflow as tf
from oracle.cases import GENERATORS as COMPILED
from oracle.host_cases import GENERATORS
from oracle.test_ops import Case, assert_close, plain
from support.host import host_context

from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid, as_results
from tfbridge.formats import protos
from tfbridge.formats.importing import Entry, Feed, import_graph_def
from tfbridge.ir.loading import import_submodules
from tfbridge.kernels.numpy_registry import numpy_kernels
from tfbridge.kernels.runners import runner_for

import_submodules("oracle.host_cases")


def on_host(case):
    """Left to itself, the partitioner would give XLA the ops that it can compile."""
    graph = protos.GraphDef.FromString(case.graph.as_graph_def().SerializeToString())
    entry = Entry([Feed(name.removesuffix(":0"), None) for name in case.feeds], case.fetches)
    op = next(iter(import_graph_def(graph, entry).walk(f"tf.{case.op.type}")))
    arrays = [
        plain(case.feeds[each.name] if each.name in case.feeds else tf.get_static_value(each))
        for each in case.op.inputs
    ]
    with np.errstate(all="ignore"):
        return as_results(runner_for(op, host_context(), [None] * len(arrays))(*arrays))


def compare(op_type, arguments, compare_results=None, tolerance=1):
    """Whether TensorFlow accepts the case."""
    print(op_type, arguments)  # Shown on a failure.
    case = Case(op_type, arguments)
    if (theirs := case.theirs()) is None:
        with pytest.raises((Invalid, *NUMPY_FAULTS)):
            on_host(case)
    elif compare_results:
        compare_results(on_host(case), theirs, arguments)
    else:
        for got, wanted in zip(on_host(case), theirs, strict=True):
            assert_close(got, wanted, tolerance)
    return theirs is not None


@pytest.mark.parametrize("op_type", sorted(GENERATORS))
def test_host_op_matches_tensorflow(op_type):
    rng = np.random.default_rng(zlib.crc32(op_type.encode()))
    drawn = [each for generator in GENERATORS[op_type] for each in generator(op_type, rng)]
    assert sum(compare(op_type, arguments) for arguments in drawn), "TensorFlow rejects every case"


def _also_compiled():
    """Ops on variables have their state in a whole model, so they are compared there."""
    stateless = (name for name in COMPILED if not name.startswith(("Resource", "Assign", "Var")))
    return sorted(name for name in stateless if f"tf.{name}" in numpy_kernels())


@pytest.mark.parametrize("op_type", _also_compiled())
def test_host_form_of_a_compiled_op_matches_tensorflow(op_type):
    rng = np.random.default_rng(zlib.crc32(op_type.encode()))
    for generator, *comparison in COMPILED[op_type]:
        for arguments in generator(op_type, rng):
            compare(op_type, arguments, *comparison)
