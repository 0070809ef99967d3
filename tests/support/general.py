"""Tuning a function for the general tier, and running it op by op beside the plain one."""

import ctypes
import mmap
from functools import partial

import numpy as np
import pytest

import tfbridge.compiler.pipelines.general_tuning  # noqa: F401
from support.ops import as_attribute, op_for, run_op
from tfbridge import ir
from tfbridge.analysis.weights import WEIGHT
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.dialects.tf.types import type_of
from tfbridge.dialects.tfbridge import MICROKERNEL_OPS
from tfbridge.executor import Executor
from tfbridge.files import Confinement
from tfbridge.kernels.context import HostContext
from tfbridge.microkernels import linking
from tfbridge.microkernels.calls import buffers
from tfbridge.microkernels.interface import INSTRUCTION_SETS
from tfbridge.microkernels.runners import Machine, runner_for
from tfbridge.passes.cpu.form_layers import form_layers
from tfbridge.passes.cpu.form_resamplings import form_resamplings
from tfbridge.passes.cpu.fuse_elementwise import fuse_elementwise
from tfbridge.passes.cpu.widen_halves import widen_halves
from tfbridge.runtime import microkernels

NATIVE = microkernels.vector_bits()
WIDTHS = [
    bits
    for bits, each in INSTRUCTION_SETS.items()
    if NATIVE and each.triple == INSTRUCTION_SETS[NATIVE].triple
]
needs_microkernels = pytest.mark.skipif(not WIDTHS, reason="this processor has no microkernels")


def however_small(monkeypatch):
    for each in (form_layers, form_resamplings, fuse_elementwise, widen_halves):
        monkeypatch.setitem(each.__kwdefaults__, "least_work", 0)


def machine(bits, threads=2):
    return Machine(bits, threads, lambda key, build: build())


def fenced(array, at_end):
    """A copy that touches a page which cannot be read, at its start or its end."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        fence = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(page), 0) == 0
    start = page + (size - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class Fences:
    """Gives the kernels memory that is full of NaN, and next to a guard page."""

    def __init__(self, at_end):
        self.at_end, self.launches = at_end, []

    def empty(self, shape):
        return fenced(np.full(shape, np.nan, np.float32), self.at_end)

    def status_words(self, count):
        return fenced(np.zeros(count, np.int64), self.at_end)

    def note_launch(self, launch, arrays):
        self.launches.append(int(launch.target[0]))


class Tuned:
    """`formula(op, *inputs)` builds a graph or computes, as `op` does.

    Its operands may be arrays, of which the float ones with some dimension are weights.
    """

    def __init__(self, formula, types, bits, threads=2):
        self.formula, self._weights, self._machine = formula, [], machine(bits, threads)
        types = [ir.TensorType(each, ir.f32) if isinstance(each, tuple) else each for each in types]
        main = func.new_function("main", types)
        module = ir.Operation("builtin.module", regions=[ir.Region(ir.Block())])
        module.body.append(main)
        self._builder = ir.Builder.at_end(main.body)
        results = formula(self._op, *main.body.arguments)
        self._builder.create(func.RETURN, results if isinstance(results, list) else [results])
        marks = [{WEIGHT: f"w{n}"} for n in range(len(self._weights))]
        func.set_argument_attributes(main, [{}] * len(types) + marks)
        func.refresh_type(main)
        run_passes(module, f"tf-shape-inference, tfbridge-tune-general{{vector-bits={bits}}}")
        self.module = ir.Parser(ir.to_text(module)).operation()
        ir.verify(self.module)
        self.main = func.main_of(self.module)
        if prepare := ir.lookup_symbol(self.module, "prepare"):
            self._weights += map(np.ascontiguousarray, self._run(prepare, self._weights))

        self._plain, self._replaying = (
            Executor(
                HostContext(Confinement(".")),
                microkernel=partial(runner_for, machine=self._machine),
                weights=weights,
            )
            for weights in (None, set(self.main.body.arguments[len(types) :]))
        )

    @property
    def ops(self):
        """Without constants and dialects."""
        ops = self.main.body.without_terminator
        return [op.name.partition(".")[2] for op in ops if not op.spec.constant]

    def _op(self, name, *operands, **attributes):
        self._builder.location = ir.NameLoc(f"a{name}")
        kinds = tf.op_def(name).attrs
        attributes = {k: as_attribute(kinds[k].kind, v) for k, v in attributes.items()}
        op = tf.build_op(self._builder, name, *map(self._value, operands), **attributes)
        return op.results if len(op.results) > 1 else op.result

    def _value(self, operand):
        if isinstance(operand, list):
            return list(map(self._value, operand))
        if isinstance(operand, ir.Value):
            return operand
        if (operand := _array(operand)).dtype.kind in "iub" or not operand.ndim:
            return tf.constant(self._builder, operand)
        self._weights.append(operand)
        return self._builder.block.add_argument(type_of(operand))

    def _run(self, function, arguments):
        values = dict(zip(function.body.arguments, arguments, strict=True))
        for op in function.body.without_terminator:
            operands = [values[each] for each in op.operands]
            if op.spec.constant:
                results = tf.constant_array(op.result).copy()
            elif op.name in MICROKERNEL_OPS:
                with np.errstate(all="ignore"):
                    results = runner_for(op, self._machine)(*operands)
            elif (results := evaluate_with_numpy(op, operands)) is None:
                results = run_op(op.name[3:], *operands, **op.attributes)
            results = results if isinstance(results, list) else [results]
            values.update(zip(op.results, results, strict=True))
        return [values[each] for each in function.body.terminator.operands]

    def __call__(self, *inputs):
        return self._run(self.main, [*inputs, *self._weights])

    def check_in_executor(self, *inputs):
        """One that records and replays must agree to the bit with one that does not."""
        results, plain = (
            x.run(self.main, inputs, self._weights) for x in (self._replaying, self._plain)
        )
        for got, want in zip(results, plain, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
        return results

    def check(self, *inputs, rtol=1e-5, atol=1e-4):
        """Against the plain kernel of each op, with a guard page at each end of every buffer."""
        expected = self.formula(_computed, *inputs)
        expected = expected if isinstance(expected, list) else [expected]
        for at_end in (False, True):
            given = [
                fenced(x, at_end) if x.flags.c_contiguous else x for x in (*inputs, *self._weights)
            ]
            buffers.local.recorder = fences = Fences(at_end)
            try:
                results = self._run(self.main, given)
            finally:
                buffers.local.recorder = None
            for got, want in zip(results, expected, strict=True):
                assert got.dtype == want.dtype
                np.testing.assert_allclose(
                    np.float64(got), np.float64(want), rtol, atol, strict=True
                )
        names = {address: name for (name, _), address in linking._addresses.items()}
        self.kernels = [names[each].removeprefix("narrow_") for each in fences.launches]


def _array(operand):
    if isinstance(operand, np.ndarray):
        return operand
    return np.asarray(operand, np.float32 if isinstance(operand, float) else np.int32)


def _computed(name, *operands, **attributes):
    arrays = [list(map(_array, x)) if isinstance(x, list) else _array(x) for x in operands]
    with np.errstate(all="ignore"):
        results = evaluate_with_numpy(*op_for(name, arrays, attributes))
    if results is None:
        return run_op(name, *arrays, **attributes)
    return results if len(results) > 1 else results[0]
