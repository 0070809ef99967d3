"""Hooks and declarations refuse a second registration where only one can apply."""

import pytest

from tfbridge.dialects import func
from tfbridge.ir import Hook, MultiHook
from tfbridge.ir.registry import find_dialect
from tfbridge.legalize.native import lowering, native_lowerings


def test_a_hook_prefers_the_op_to_its_dialect_and_takes_each_name_once():
    hook = Hook()
    hook("a.*")(min)
    hook("a.b")(max)
    assert [hook.get(name) for name in ("a.b", "a.c", "z.b")] == [max, min, None]
    with pytest.raises(ValueError, match=r"a\.b is registered twice"):
        hook("a.b")(abs)


def test_a_multi_hook_keeps_every_function():
    hook = MultiHook()
    for name, function in (("a.b", max), ("a.*", min), ("a.b", abs)):
        hook(name)(function)
    assert hook.all("a.b") == (min, max, abs)


def test_an_op_is_declared_once():
    with pytest.raises(ValueError, match="declared twice"):
        find_dialect("func").declare(func.CALL.removeprefix("func."))


def test_an_op_has_one_native_lowering():
    assert "tf.AddV2" in native_lowerings()
    with pytest.raises(ValueError, match="two native lowerings"):
        lowering("AddV2")(max)
