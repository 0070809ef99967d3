"""Ops that read or update variables."""

import numpy as np
from oracle.cases import Variable, cases
from oracle.cases.drawing import f32, i32, indices, normal, values

from tfbridge.dialects import tf
from tfbridge.passes.state.variables.optimizers import optimizer

SHAPE = (4, 3)
REPEATED = [2, 0, 2, 3]
APPLY_OPS = [
    op
    for name in optimizer.names()
    for op in (f"ResourceApply{name}", f"ResourceSparseApply{name}")
    if tf.op_def(op)
]
FLAGS = ("use_nesterov", "update_slots", "multiply_linear_by_lr")


def optimizer_operand(name, rng):
    if name in ("grad", "delta"):
        return normal(rng, SHAPE)
    if name in ("var", "linear", "m", "mom", "gradient_accumulator"):
        return Variable(normal(rng, SHAPE))
    special = {"indices": indices(rng, REPEATED), "global_step": np.int64(3), "lr_power": f32(-0.4)}
    return special.get(name, f32(rng.uniform(0.1, 0.9)))


@cases(*APPLY_OPS)
def optimizers(op, rng):
    definition = tf.op_def(op)
    flags = [name for name in FLAGS if name in definition.attrs]
    for flag in (False, True)[: 1 + len(flags)]:
        arguments = {each.name: optimizer_operand(each.name, rng) for each in definition.inputs}
        for each in definition.inputs:
            if each.element is tf.resource and not isinstance(arguments[each.name], Variable):
                low = 0 if each.name == "mg" else 1
                arguments[each.name] = Variable(f32(rng.uniform(low, low + 0.9, SHAPE)))
        yield arguments | dict.fromkeys(flags, flag)
    gradient = "grad" if "grad" in arguments else "delta"
    yield arguments | {gradient: normal(rng, (4, 1))}
    if "indices" in arguments:
        yield arguments | {"indices": i32([0, 1, 4, 2])}


@cases("AssignAddVariableOp", "AssignSubVariableOp")
def accumulating(op, rng):
    for dtype, shape in (("float32", SHAPE), ("int64", SHAPE), ("float32", (3,))):
        yield {"resource": Variable(values(rng, SHAPE, dtype)), "value": values(rng, shape, dtype)}


@cases(*(f"ResourceScatter{kind}" for kind in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")))
def scattering_rows(op, rng):
    for dtype, places, shape in (
        ("float32", REPEATED, SHAPE),
        ("int32", [[1, 1], [3, 0]], (2, 2, 3)),
        ("float32", REPEATED, ()),
        ("float32", [4], (1, 3)),
        ("float32", [0, 1], (3,)),
    ):
        yield {
            "resource": Variable(values(rng, SHAPE, dtype) * 20),
            "indices": indices(rng, places),
            "updates": np.asarray(rng.integers(1, 5, shape), dtype),
        }


@cases(*(f"ResourceScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")))
def scattering_elements(op, rng):
    for places in ([[0, 1], [3, 2], [0, 1]], [[0, 1], [3, 2], [0, 3]]):
        yield {
            "ref": Variable(normal(rng, SHAPE)),
            "indices": i32(places),
            "updates": normal(rng, 3),
        }


@cases("ResourceGather", "ResourceGatherNd")
def gathering(op, rng):
    for places in ([[1, 2], [3, 0]], [[7, 0]]):
        yield {"resource": Variable(normal(rng, SHAPE)), "indices": i32(places), "dtype": "float32"}


@cases("ResourceStridedSliceAssign")
def assigning_slices(op, rng):
    bounds = {"begin": i32([3, 1]), "end": i32([0, 2]), "strides": i32([-2, 1])}
    yield {
        "ref": Variable(normal(rng, SHAPE)),
        **bounds,
        "value": normal(rng, 2),
        "shrink_axis_mask": 2,
    }


@cases("VariableShape")
def measuring(op, rng):
    yield {"input": Variable(normal(rng, SHAPE)), "out_type": "int64"}


@cases("ResourceCountUpTo")
def counting(op, rng):
    for limit in (3, 2):
        yield {"resource": Variable(np.int32(2)), "limit": limit, "T": "int32"}
