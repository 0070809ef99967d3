"""Building TF1 control flow on integers as TensorFlow does, and running what it becomes."""

import operator

from tfbridge import ir
from tfbridge.dialects import func, tf_executor

INT, BOOL = ir.TensorType((), ir.i32), ir.TensorType((), ir.i1)
CONTROL = tf_executor.control


class Dataflow:
    """`log(x)` is an op with an effect: it records `x`, and returns it."""

    def __init__(self, argument_count):
        self.function = func.new_function("f", [INT] * argument_count)
        self.arguments = self.function.body.arguments
        self._b = ir.Builder.at_end(ir.Block())
        self._loops = 0

    def node(self, name, operands, *types, **attributes):
        return self._b.create(
            f"tf_executor.{name}", operands, [*types, CONTROL], attributes
        ).results

    def op(self, name, *operands, type=INT, after=(), **attributes):
        op = self._b.create(f"tf.{name}", operands, [type], attributes)
        return tf_executor.wrap(self._b, op, [value.op.results[-1] for value in after]).results[0]

    def constant(self, number, pivot=None):
        value = ir.DenseElements(number, INT)
        return self.op("Const", value=value, after=[pivot] if pivot else [])

    def identity(self, value, after=()):
        return self.op("Identity", value, type=value.type, after=after)

    def less(self, x, y):
        return self.op("Less", x, y, type=BOOL)

    def log(self, value, after=()):
        return self.op("Log_", value, after=after)

    def switch(self, value, predicate):
        return self.node("Switch", [value, predicate], value.type, value.type)[:2]

    def merge(self, *values):
        return self.node("Merge", values, values[0].type, INT)[:2]

    def enter(self, value, frame, constant=False):
        return self.node("Enter", [value], value.type, frame_name=frame, is_constant=constant)[0]

    def cond(self, predicate, values, if_true, if_false):
        """A branch takes its pivot and the values, and returns a list."""
        pivots, copy = self.switch(predicate, predicate), self.identity(predicate)
        sides = [
            branch(self.identity(pivots[taken]), *(self.switch(v, copy)[taken] for v in values))
            for taken, branch in enumerate((if_false, if_true))
        ]
        return [self.merge(*pair)[0] for pair in zip(*sides, strict=True)]

    def loop(self, start, invariants, test, body):
        """`test` and `body` take a pivot, the variables and the invariants."""
        self._loops += 1
        frame = f"loop{self._loops}"
        invariants = [self.enter(value, frame, constant=True) for value in invariants]
        sources = [self.node("NextIteration.Source", [], INT, tf_executor.token) for _ in start]
        pairs = zip(start, sources, strict=True)
        merged = [self.merge(self.enter(value, frame), source[0])[0] for value, source in pairs]
        predicate = self.node("LoopCond", [test(merged[0], *merged, *invariants)], BOOL)[0]
        switches = [self.switch(value, predicate) for value in merged]
        inner = [self.identity(true) for _, true in switches]
        for source, value in zip(sources, body(inner[0], *inner, *invariants), strict=True):
            self._b.create(tf_executor.SINK, [source[1], value])
        return [self.node("Exit", [false], INT)[0] for false, _ in switches]

    def module(self, *fetches):
        b = ir.Builder.at_end(self.function.body)
        b.create(func.RETURN, tf_executor.build_graph(b, self._b.block, fetches).results)
        func.refresh_type(self.function)
        module = ir.parse_module("")
        module.body.append(self.function)
        ir.verify(module)
        return module


_OPERATORS = {
    "tf.AddV2": operator.add,
    "tf.Sub": operator.sub,
    "tf.Equal": operator.eq,
    "tf.Less": operator.lt,
    "tf.Identity": lambda x: x,
    "tf.FakeParam": lambda: None,
}


def run(module, *arguments):
    """The results of the module's structured function, and what it logged."""
    values, log = {}, []

    def run_block(block, inputs=()):
        values.update(zip(block.arguments, inputs, strict=True))
        for op in block.without_terminator:
            results = run_op(op, [values[value] for value in op.operands])
            values.update(zip(op.results, results, strict=True))
        return [values[value] for value in block.terminator.operands]

    def run_op(op, inputs):
        blocks = [region.entry for region in op.regions]
        match op.name:
            case "tf.Const":
                return [op.attributes["value"].array.item()]
            case "tf.Log_":
                log.extend(inputs)
                return inputs
            case "tf.IfRegion":
                return run_block(blocks[0 if inputs[0] else 1])
            case "tf.CaseRegion":
                return run_block(blocks[inputs[0] if 0 <= inputs[0] < len(blocks) else -1])
            case "tf.WhileRegion":
                while run_block(blocks[0], inputs)[0]:
                    inputs = run_block(blocks[1], inputs)
                return inputs
        return [_OPERATORS[op.name](*inputs)]

    return run_block(module.body.first.body, arguments), log
