import numpy as np
import pytest
from support.programs import count

from tfbridge.dialects.tf.types import qint8, quint8
from tfbridge.ir import bf16, f32


def test_scales_and_reshapes_keep_their_results(p):
    window = {"padding": "SAME", "strides": (1, 2, 1, 1)}
    results = []
    for add, scale in [(p.BiasAdd, p.array(4)), (p.AddV2, p.array())]:
        y = p.Conv2D(p.input(2, 5, 6, 3), p.array(2, 2, 3, 4), **window)
        results.append(p.Mul(add(y, p.array(4)), scale))
    results.append(p.Reshape(p.BroadcastTo(p.input(3, 1, 1), [2, 1, 3, 1, 4]), [2, 3, 4, 1]))
    module = p.check("tf-optimize", *results)
    assert count(module, "Mul") == 0
    assert module.body.first.body.terminator.operands[-1].defined_by("tf.BroadcastTo")


def test_broadcasts_that_their_users_repeat_are_dropped(p):
    batch, rows, columns = shape = p.sizes(3)
    wide = p.BroadcastTo(p.input(rows, columns), shape)
    results = [
        p.Sub(wide, p.BroadcastTo(p.input(batch, 1, 1), shape)),
        p.NotEqual(p.input(batch, 1, columns), wide),
        p.BatchMatMulV2(wide, p.input(batch, rows, 2), adj_x=True),
    ]
    assert count(p.check("tf-broadcast-fold", *results), "BroadcastTo") == 0


def test_a_repeated_value_fills_its_broadcast(p):
    module = p.check("tf-broadcast-fold", p.BroadcastTo(np.full(3, p.array()), [2, 3]))
    assert count(module, "BroadcastTo") == 0


def test_broadcasts_that_matter_stay(p):
    wide = p.BroadcastTo(p.input(3), [2, 3, 3])
    p.check_unchanged(
        "tf-broadcast-fold",
        p.Mul(wide, p.input(3, 3)),
        p.BatchMatMulV2(wide, p.input(2, 3, 3)),
        p.Equal(wide, p.input(2, 3, 3), incompatible_shape_error=False),
    )


@pytest.mark.parametrize(("element", "dtype"), [(qint8, np.int8), (quint8, np.uint8)])
def test_every_level_dequantizes_alike(p, element, dtype):
    levels = p.feed(np.arange(256).astype(dtype), element)
    low, high = (p.feed(np.asarray(bound)) for bound in np.sort(p.array(2)))
    wide, narrow = (p.Dequantize(levels, low, high, dtype=each) for each in (f32, bf16))
    scaled = p.Dequantize(levels, low, high, mode="SCALED")
    module = p.check("tf-lower-quantized", wide, p.Cast(narrow, DstT=f32), scaled)
    assert count(module, "Dequantize") == 1
