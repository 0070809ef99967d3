"""Building a function op by op, and checking that a pass changes it but not its results."""

import numpy as np

import tfbridge
from support.mlir import opt, parse, transformed
from tfbridge import ir
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf.types import element_of


class Program:
    """`@main`, with seeded random inputs. `p.Relu(x)` adds an op; lists of numbers are constants."""

    def __init__(self, folder, seed=0):
        self.folder, self.random, self.inputs = folder, np.random.default_rng(seed), {}
        self.module = parse("func.func @main() { return }")
        self.function = self.module.body.first
        self.b = ir.Builder.before(self.function.body.terminator)

    def sizes(self, count):
        """All different, so that no mistake about axes goes unseen."""
        return (self.random.permutation(count) + 2).tolist()

    def array(self, *shape, dtype=np.float32):
        real, imaginary = self.random.normal(size=(2, *shape))
        return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)

    def input(self, *shape, dtype=np.float32, unknown=()):
        """The sizes of the axes in `unknown` are left out of its type."""
        return self.feed(self.array(*shape, dtype=dtype), unknown=unknown)

    def feed(self, array, element=None, unknown=()):
        shape = tuple(None if axis in unknown else size for axis, size in enumerate(array.shape))
        self.inputs[f"input{len(self.inputs)}"] = array
        type = ir.TensorType(shape, element or element_of(array.dtype))
        return self.function.body.add_argument(type)

    def __getattr__(self, name):
        def build(*operands, **attributes):
            op = tf.build_op(self.b, name, *map(self._operand, operands), **attributes)
            return op.result if len(op.results) == 1 else op.results

        return build

    def _operand(self, given):
        is_values = isinstance(given, (tuple, ir.Value))
        return given if is_values else tf.constant(self.b, given)

    def text(self, *results):
        self.function.body.terminator.set_operands(results)
        func.refresh_type(self.function)
        return ir.to_text(self.module)

    def run(self, text, name):
        path = self.folder / f"{name}.mlir"
        path.write_text(text)
        return tfbridge.load(path, host_fallback=False).signatures["main"](**self.inputs)

    def check(self, pipeline, *results):
        """Returns the module after the pipeline, which must differ and compute the same."""
        before = self.text(*results)
        module = transformed(before, pipeline)
        after = ir.to_text(module)
        assert after != opt(before)
        expected, actual = self.run(before, "before"), self.run(after, "after")
        assert actual.keys() == expected.keys()
        for name, wanted in expected.items():
            np.testing.assert_allclose(actual[name], wanted, rtol=1e-4, atol=1e-4, strict=True)
        return module

    def check_unchanged(self, pipeline, *results):
        before = self.text(*results)
        assert opt(before, pipeline) == opt(before)


def count(module, name):
    return len(list(module.walk(f"tf.{name}")))
