"""Tuning a function for the general tier, and running it op by op beside the plain one."""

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
from tfbridge.microkernels.interface import TILES
from tfbridge.microkernels.runners import Machine, runner_for
from tfbridge.passes.cpu.form_layers import form_layers
from tfbridge.passes.cpu.fuse_elementwise import fuse_elementwise
from tfbridge.runtime import microkernels

WIDTHS = [bits for bits in TILES if bits <= microkernels.vector_bits()]
needs_microkernels = pytest.mark.skipif(not WIDTHS, reason="this processor has no microkernels")


def however_small(monkeypatch):
    for each in (form_layers, fuse_elementwise):
        monkeypatch.setitem(each.__kwdefaults__, "least_work", 0)


def machine(bits, threads=2):
    return Machine(bits, threads, lambda key, build: build())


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
            self._weights += self._run(prepare, self._weights)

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
        if (operand := _array(operand)).dtype != np.float32 or not operand.ndim:
            return tf.constant(self._builder, operand)
        self._weights.append(operand)
        return self._builder.block.add_argument(type_of(operand))

    def _run(self, function, arguments):
        values = dict(zip(function.body.arguments, arguments, strict=True))
        for op in function.body.without_terminator:
            operands = [values[each] for each in op.operands]
            if op.spec.constant:
                results = tf.constant_array(op.result)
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

    def check(self, *inputs, rtol=1e-5, atol=1e-4):
        """Against the plain kernel of each op."""
        expected = self.formula(_computed, *inputs)
        expected = expected if isinstance(expected, list) else [expected]
        for got, want in zip(self(*inputs), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol, atol, strict=True)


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
