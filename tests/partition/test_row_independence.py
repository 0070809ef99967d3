"""Each verdict is checked by numbers too: a proved function gives the same in pieces as whole."""

import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge

F = np.float32
NORMAL = np.random.default_rng(0).standard_normal


class Ops:
    """`o.Sum(x, [1])`, where anything but a tensor or a list of them becomes a constant."""

    def __init__(self):
        self.graph = Graph()

    def __getattr__(self, name):
        def tensor(value):
            if isinstance(value, list) and any(isinstance(each, str) for each in value):
                return [tensor(each) for each in value]
            return value if isinstance(value, str) else self.graph.constant(value)

        return lambda *inputs, **attributes: self.graph.op(name, *map(tensor, inputs), **attributes)

    def rows(self, x):
        return self.StridedSlice(self.Shape(x), [0], [1], [1], shrink_axis_mask=1)

    def flat(self, x):
        return self.Reshape(x, [-1, 12])

    def checked(self, x, condition):
        return self.Identity(x, after=[self.Assert(condition, [x])])


def weights(*shape):
    return F(NORMAL(shape))


# x is [rows, 3, 4].
APART = {
    "broadcast": lambda o, x: o.Mul(o.Tanh(x), weights(1, 3, 1)),
    "norm": lambda o, x: o.Sub(x, o.Mean(x, [-1], keep_dims=True)),
    "dense on merged rows": lambda o, x: o.Reshape(
        o.MatMul(o.Reshape(x, [-1, 4]), weights(4, 2)), o.Pack([o.rows(x), 3, 2])
    ),
    "product of sizes": lambda o, x: o.Reshape(
        o.Reshape(x, o.Pack([o.Mul(o.rows(x), 3), -1])), o.Shape(x)
    ),
    "attention": lambda o, x: o.BatchMatMulV2(o.Softmax(o.BatchMatMulV2(x, x, adj_y=True)), x),
    "einsum": lambda o, x: o.Einsum([x, x], equation="...ij,...kj->...ik"),
    "time first": lambda o, x: o.Sum(o.Cumsum(o.Transpose(x, [1, 0, 2]), 0), [0]),
    "slice": lambda o, x: o.StridedSlice(x, [0, 1], [0, 2], [1, 1], ellipsis_mask=1),
    "fill": lambda o, x: o.ConcatV2([o.flat(x), o.Fill(o.Pack([o.rows(x), 2]), 1.0)], 1),
    "embedding": lambda o, x: o.GatherV2(weights(4, 2), o.ArgMax(x, 2), 0),
    "pad": lambda o, x: o.Pad(x, [[0, 0], [1, 1], [0, 2]]),
    "check": lambda o, x: o.checked(x, o.All(o.Less(x, 99.0), [0, 1, 2])),
}
MIXED = {
    "mean of the batch": lambda o, x: o.Sub(x, o.Mean(x, [0], keep_dims=True)),
    "softmax across rows": lambda o, x: o.Transpose(
        o.Softmax(o.Transpose(x, [1, 2, 0])), [2, 0, 1]
    ),
    "running sum": lambda o, x: o.Cumsum(x, -3),
    "reversed": lambda o, x: o.ReverseV2(x, [0]),
    "reversed by a slice": lambda o, x: o.StridedSlice(x, [0], [0], [-1], begin_mask=1, end_mask=1),
    "similarities": lambda o, x: o.Sum(o.MatMul(o.flat(x), o.flat(x), transpose_b=True), [1]),
    "einsum across rows": lambda o, x: o.Einsum([x, x], equation="aij,bij->a"),
    "outer sum": lambda o, x: o.Sum(
        o.AddV2(o.Sum(x, [1, 2]), o.Sum(o.flat(x), [1], keep_dims=True)), [1]
    ),
    "scaled by the count": lambda o, x: o.Mul(x, o.Cast(o.rows(x), DstT=F)),
    "numbered": lambda o, x: o.Range(0, o.rows(x), 1),
    "filled with the count": lambda o, x: o.Fill(o.Pack([o.rows(x)]), o.rows(x)),
    "shuffled by a reshape": lambda o, x: o.flat(o.Transpose(x, [1, 0, 2])),
    "rows moved by a reshape": lambda o, x: o.Transpose(o.Reshape(x, [12, -1]), [1, 0]),
    "shifted": lambda o, x: o.Slice(o.Pad(x, [[1, 0], [0, 0], [0, 0]]), [0, 0, 0], o.Shape(x)),
    "tiled": lambda o, x: o.Reshape(o.Tile(x, [2, 1, 1]), [-1, 24]),
    "rows as a table": lambda o, x: o.GatherV2(x, o.ZerosLike(o.ArgMax(o.flat(x), 1)), 0),
    "verdict as a value": lambda o, x: o.SelectV2(o.All(o.Less(x, 1.5), [0, 1, 2]), x, o.Neg(x)),
    "random": lambda o, x: o.RandomUniform(o.Shape(x), dtype=F, seed=1),
    "one draw a call": lambda o, x: o.Mul(x, o.RandomUniform([1], dtype=F, seed=1)),
    "training": lambda o, x: o.FusedBatchNormV3(
        o.ExpandDims(x, 1), weights(4), weights(4), F([]), F([]), is_training=True
    )[0],
}


def signature_of(build, folder):
    o = Ops()
    x = o.graph.placeholder("x", F, (None, 3, 4))
    o.graph.signature({"x": x}, {"y": build(o, x)})
    return tfbridge.load(o.graph.save(folder)).signatures["serving_default"]


def obstacle(signature):
    return signature.function.independence([(None, 3, 4)]).obstacle


@pytest.mark.parametrize("name", [*APART, *MIXED])
def test_the_proof_agrees_with_the_numbers(name, tmp_path):
    signature = signature_of((APART | MIXED)[name], tmp_path)
    x = F(np.random.default_rng(1).standard_normal((5, 3, 4)))
    x[0] = -abs(x[0])
    pieces = np.concatenate([signature(piece)["y"] for piece in (x[:1], x[1:3], x[3:])])
    is_same = np.allclose(pieces, signature(x)["y"], atol=1e-5)
    assert is_same == (not obstacle(signature)) == (name in APART)


def counts(o, x):
    handle = o.graph.variable("n", F(0))
    return o.Identity(x, after=[o.AssignAddVariableOp(handle, 1.0)])


@pytest.mark.parametrize(
    "build",
    [
        counts,
        lambda o, x: o.Squeeze(x),
        lambda o, x: o.EnsureShape(x, shape=(7, 3, 4)),
        lambda o, x: o.AddV2(x, weights(7, 3, 4)),
        lambda o, x: o.checked(x, o.Any(o.Less(x, 0.0), [0, 1, 2])),
        lambda o, x: o.checked(x, o.Greater(o.rows(x), 2)),
        lambda o, x: o.Reshape(x, [-1, 4]),
        lambda o, x: o.flat(o.Softmax(o.Reshape(x, [-1, 7]))),
    ],
)
def test_what_holds_only_for_some_batches_is_not_proved(build, tmp_path):
    assert obstacle(signature_of(build, tmp_path))
