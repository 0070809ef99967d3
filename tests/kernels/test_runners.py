"""An op's NumPy kernel gives what its JAX kernel gives, or fails in the same words."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support.host import host_context
from support.ops import op_for
from support.processes import finish, start

from tfbridge.dialects.tf.calling import Invalid, NotSupported, as_results
from tfbridge.dialects.tf.slicing import MASKS
from tfbridge.kernels.interpreter import call_kernel
from tfbridge.kernels.jax_registry import collecting_checks, find_kernel
from tfbridge.kernels.numpy_registry import numpy_kernel, numpy_kernels
from tfbridge.kernels.runners import runner_for, runs_in_numpy
from tfbridge.kernels.tracing import kernel_settings

SMALL = st.integers(-3, 3)
X = arrays.arrays(np.int32, st.sampled_from([(), (0,), (2,), (1, 2), (2, 3)]), elements=SMALL)
SCALAR = SMALL.map(np.int32)
VECTOR, PAIR = (st.lists(SMALL, min_size=n, max_size=2).map(np.int32) for n in (0, 2))

CASES = {
    "StridedSlice": ([X, PAIR, PAIR, PAIR], dict.fromkeys(MASKS, st.integers(0, 2))),
    "Slice": ([X, VECTOR, VECTOR], {}),
    "Tile": ([X, VECTOR], {}),
    "Reshape": ([X, VECTOR], {}),
    "Transpose": ([X, VECTOR], {}),
    "ExpandDims": ([X, SCALAR], {}),
    "Squeeze": ([X], {"squeeze_dims": st.lists(SMALL, max_size=2)}),
    "GatherV2": ([X, X, SCALAR], {}),
    "Range": ([SCALAR] * 3, {}),
    "Max": ([X, VECTOR], {"keep_dims": st.booleans()}),
    "Prod": ([X, SCALAR], {}),
    "Cumsum": ([X, SCALAR], {}),
    "Pack": ([st.lists(X, min_size=1, max_size=2)], {"axis": SMALL}),
    "ConcatV2": ([st.lists(X, min_size=2, max_size=2), SCALAR], {}),
    "FloorDiv": ([X, X], {}),
}


def by_jax(op, values):
    """Eagerly, and with each operand that may be constant as one."""
    kernel = find_kernel(op.name)
    constant = range(1, len(values)) if "Slice" in op.name else kernel.constant_operands(op)
    with kernel_settings(), collecting_checks() as checks:
        staged = [each if n in constant else jnp.asarray(each) for n, each in enumerate(values)]
        results = call_kernel(op, kernel, staged)
    for check in checks:
        holds, detail = np.broadcast_arrays(check.holds, check.detail)
        if not holds.all():
            raise Invalid(check.message.format(detail[~holds].min()))
    return results


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=12, deadline=None)
@given(st.data())
def test_both_kernels_agree(name, data):
    operands, attributes = CASES[name]
    drawn = {key: data.draw(each) for key, each in attributes.items()}
    op, values = op_for(name, [data.draw(each) for each in operands], drawn)
    run = runner_for(op, host_context(), data.draw(st.sampled_from([values, [None] * len(values)])))
    try:
        expected = by_jax(op, values)
    except Invalid as fault:
        with pytest.raises(Invalid, match=re.escape(str(fault))), np.errstate(all="ignore"):
            run(*values)
        return
    for got, wanted in zip(as_results(run(*values)), expected, strict=True):
        assert type(got) is np.ndarray
        np.testing.assert_array_equal(got, np.asarray(wanted), strict=True)


def test_an_op_has_one_numpy_kernel():
    assert "tf.AddV2" in numpy_kernels()
    with pytest.raises(ValueError, match="AddV2 already has"):
        numpy_kernel("AddV2")(lambda x, y: x + y)


def test_types_that_numpy_lacks_go_to_the_jax_kernel():
    op, values = op_for("Cast", [np.float32([1.3])], {"DstT": "float8_e5m2"})
    assert not runs_in_numpy(op)
    assert runner_for(op, host_context(), [None])(*values).tolist() == [1.25]


def test_an_op_that_no_kernel_takes_fails_when_it_is_reached():
    op, values = op_for("CollectivePermute", [np.float32([1]), np.int32([[0, 0]])], {})
    run = runner_for(op, host_context(), [None, None])
    with pytest.raises(NotSupported, match="has no kernel"):
        run(*values)


def test_numpy_kernels_load_no_heavy_library():
    script = """if True:
        import sys
        from tfbridge.kernels.numpy_registry import numpy_kernel_named, numpy_kernels
        assert numpy_kernel_named("tf.Softmax")
        assert "tfbridge.kernels.numpy.text.strings" not in sys.modules
        assert "tfbridge.formats" not in sys.modules
        numpy_kernels()
        print(*{"jax", "scipy", "PIL", "re2", "farmhash"} & set(sys.modules))"""
    assert finish(start(script=script)) == (0, "\n", "")
