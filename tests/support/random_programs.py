"""Seeded random modules with control flow, calls, variables, lists, checks and devices.

Their ops come in the shapes that passes look for, as a product with a bias and an activation.
"""

import numpy as np

from tfbridge import ir
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, variables
from tfbridge.dialects.tf.building import partitioned_call

SHAPE = (2, 3)
MATRIX, SCALAR = ir.TensorType(SHAPE, ir.f32), ir.TensorType((), ir.i32)
HANDLE = variables.handle_type(MATRIX)
_DEVICES = [f"/job:localhost/replica:0/task:0/device:CPU:{number}" for number in range(2)]
_DEEPEST = 2


def random_module(seed, size=10):
    """`@main` takes two matrices, an integer and a variable, and uses one more variable."""
    module = ir.parse_module("module attributes {tf.versions = {producer = 1000 : i32}} {}")
    main = func.new_function("main", [MATRIX, MATRIX, SCALAR, HANDLE])
    module.body.append(main)
    x, y, n, handle = main.body.arguments
    b = ir.Builder.at_end(main.body)
    own = variables.named_variable(b, "v", MATRIX)
    body = _Body(np.random.default_rng(seed), module, b, [x, y], n, [handle, own], 0)
    body.grow(size)
    b.create(func.RETURN, [body.values[-1], body.pick(), body.pick()])
    func.refresh_type(main)
    return ir.parse_module(ir.to_text(module), f"random{seed}.mlir")


class _Body:
    """Each method whose name starts with `make` adds some ops, and returns a matrix."""

    def __init__(self, random, module, b, values, n, handles, depth):
        self.random, self.module, self.b, self.depth = random, module, b, depth
        self.values, self.n, self.handles = list(values), n, handles

    def __getattr__(self, name):
        def build(*operands, **attributes):
            given = [v if isinstance(v, (ir.Value, tuple)) else self.constant(v) for v in operands]
            op = tf.build_op(self.b, name, *given, **attributes)
            if self.random.random() < 0.2:
                op.attributes["device"] = self.choice(_DEVICES)
            return op.result if len(op.results) == 1 else op.results

        return build

    def constant(self, value):
        return tf.constant(self.b, np.float32(value) if isinstance(value, float) else value)

    def weights(self, *shape):
        return self.constant(self.random.normal(size=shape).astype(np.float32))

    def choice(self, options):
        return options[self.random.integers(len(options))]

    def pick(self):
        return self.choice(self.values[-4:])

    def grow(self, size):
        makers = [name for name in dir(self) if name.startswith("make")]
        nesting = ["conditional", "case", "loop", "call"] * (self.depth < _DEEPEST)
        for _ in range(size):
            value = getattr(self, self.choice([*makers, *nesting, "make_state", "make_state"]))()
            self.values.append(calls.cast(self.b, value, MATRIX))

    def operand(self):
        """Often a constant that some rule has a special case for."""
        special = np.full(self.choice([(), (3,), SHAPE]), self.choice([0, 1, -1, 2]), np.float32)
        return self.choice([self.pick, self.pick, lambda: self.constant(special)])()

    def predicate(self):
        if self.random.random() < 0.2:
            return self.constant(np.bool_(self.random.integers(2)))
        test = self.choice([self.Less, self.Equal, self.GreaterEqual])(self.n, self.choice([1, 2]))
        return self.LogicalNot(test) if self.random.random() < 0.3 else test

    def make_unary(self):
        first = self.choice(
            ["Neg", "Abs", "Relu", "Relu6", "Tanh", "Identity", "Square", "ZerosLike", "Sigmoid"]
        )
        second = self.choice([first, "Neg", "Tanh"])
        return getattr(self, second)(getattr(self, first)(self.Tanh(self.pick())))

    def make_binary(self):
        operands = [self.pick(), self.operand()][:: self.choice([1, -1])]
        if self.random.random() < 0.3:
            operands[0] = self.Neg(operands[0])
        name = self.choice(
            ["AddV2", "Add", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference"]
        )
        return getattr(self, name)(*operands)

    def make_quotient(self):
        positive = self.AddV2(self.Square(self.pick()), 1.0)
        below = self.choice([self.Sqrt, self.Identity, self.Reciprocal])(positive)
        return self.RealDiv(self.Log(self.AddV2(self.Abs(self.pick()), 1.0)), below)

    def make_selection(self):
        test = self.choice([self.predicate, lambda: self.Less(self.weights(*SHAPE), 0.0)])()
        return self.SelectV2(test, self.pick(), self.operand())

    def make_rearrangement(self):
        x = self.pick()
        match self.random.integers(5):
            case 0:
                cube = self.Transpose(self.Reshape(x, [1, 2, 3]), self.random.permutation(3))
                return self.Reshape(self.Transpose(cube, self.random.permutation(3)), self.Shape(x))
            case 1:
                return self.Pack(tuple(self.Unpack(x, num=2)[:: self.choice([1, -1])]))
            case 2:
                parts = list(self.Split(1, x, num_split=3))
                self.random.shuffle(parts)
                return self.ConcatV2(tuple(parts), self.choice([1, -1]))
            case 3:
                return self.AddN((x, self.ZerosLike(x), self.pick()))
        reduce = self.choice([self.Sum, self.Mean, self.Max])
        row = reduce(x, [self.choice([0, 1])], keep_dims=True)
        return self.Mul(self.BroadcastTo(row, list(SHAPE)), self.pick())

    def make_product(self):
        x, flip = self.pick(), bool(self.random.integers(2))
        match self.random.integers(3):
            case 0:
                product = self.MatMul(x, self.weights(3, 3), transpose_b=flip)
                return self.Relu(self.BiasAdd(product, self.weights(3)))
            case 1:
                batch = self.Pack((x, self.pick()))
                return self.Sum(self.BatchMatMulV2(batch, self.weights(3, 3), adj_y=flip), [0])
        equation = "ij,jk->ik" if flip else "ij,kj->ik"
        return self.Einsum((x, self.weights(3, 3)), equation=equation)

    def make_layer(self):
        image = self.Reshape(self.pick(), [1, 2, 3, 1])
        image = self.Conv2D(image, self.weights(2, 2, 1, 2), strides=(1, 1, 1, 1), padding="SAME")
        match self.random.integers(3):
            case 0:
                image = self.Relu(self.BiasAdd(image, self.weights(2)))
            case 1:
                image = self.Mul(image, self.weights(2))
            case _:
                moments = *(self.weights(2) for _ in range(3)), self.Exp(self.weights(2))
                image = self.Relu(self.FusedBatchNormV3(image, *moments, is_training=False)[0])
        image = self.MaxPool(image, ksize=(1, 2, 1, 1), strides=(1, 1, 1, 1), padding="SAME")
        return self.Tanh(self.Mean(image, [0, 3]))

    def make_state(self):
        handle, x = self.choice(self.handles), self.Tanh(self.pick())
        before = variables.read(self.b, handle)
        match self.random.integers(5):
            case 0:
                self.AssignVariableOp(handle, x)
            case 1:
                self.choice([self.AssignAddVariableOp, self.AssignSubVariableOp])(handle, x)
            case 2:
                self.ResourceApplyGradientDescent(handle, 0.5, x)
            case 3:
                self.ResourceScatterUpdate(handle, [1, 0], x)
        return self.choice([lambda: before, lambda: variables.read(self.b, handle)])()

    def make_list(self):
        type = ir.TensorType((), tf.VariantType((ir.TensorType((3,), ir.f32),)))
        size, index = self.constant([3]), self.FloorMod(self.n, 2)
        items = self.b.value("tf.TensorListFromTensor", [self.pick(), size], type)
        row = self.Sum(self.pick(), [0])
        items = self.b.value("tf.TensorListSetItem", [items, index, row], type)
        return self.b.value("tf.TensorListStack", [items, size], MATRIX)

    def make_check(self):
        variables.require(self.b, self.Less(self.n, self.choice([3, 100, 100, 100])), "too large")
        return self.pick()

    def function(self, finish, size=3):
        """Of a matrix, an integer and the variables. Some say nothing of the matrix's shape."""
        taken = self.choice([MATRIX, MATRIX, MATRIX.with_shape(None)])
        function = func.new_function(
            f"f{len(self.module.body.ops)}", [taken, SCALAR, HANDLE, HANDLE]
        )
        function.attributes["sym_visibility"] = "private"
        self.module.body.append(function)
        x, n, *handles = function.body.arguments
        b = ir.Builder.at_end(function.body)
        x = calls.cast(b, x, MATRIX)
        body = _Body(self.random, self.module, b, [x], n, handles, self.depth + 1)
        body.grow(self.random.integers(size + 1))
        b.create(func.RETURN, finish(body))
        func.refresh_type(function)
        return ir.SymbolRef(ir.symbol_name(function))

    def passed(self):
        return [self.pick(), self.n, *self.handles[:: self.choice([1, -1])]]

    def branch(self):
        return self.function(lambda body: body.values[-1:])

    def conditional(self):
        branches = {"then_branch": self.branch(), "else_branch": self.branch()}
        operands = [self.predicate(), *self.passed()]
        return self.b.value("tf.If", operands, MATRIX, is_stateless=False, **branches)

    def case(self):
        branches = tuple(self.branch() for _ in range(3))
        operands = [self.choice([self.n, self.constant(1)]), *self.passed()]
        return self.b.value("tf.Case", operands, MATRIX, is_stateless=False, branches=branches)

    def call(self):
        callee = self.branch()
        for _ in range(self.choice([1, 2])):
            call = partitioned_call(self.b, callee, self.passed(), [MATRIX], stateful=True)
            self.values.append(call.result)
        return self.values.pop()

    def loop(self):
        limit = self.choice([2, 3])
        test = self.function(lambda body: [body.Less(body.n, limit)], size=self.choice([0, 0, 1]))
        turn = self.function(lambda f: [f.Tanh(f.values[-1]), f.AddV2(f.n, 1), *f.handles])
        operands = self.passed()
        attributes = {"cond": test, "body": turn, "is_stateless": False}
        types = [each.type for each in operands]
        return self.b.create("tf.While", operands, types, attributes).results[0]
