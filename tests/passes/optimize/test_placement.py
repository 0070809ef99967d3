from support.flow import expand, only
from support.mlir import parse
from support.programs import count

from tfbridge import ir
from tfbridge.dialects import tf

FIRST, SECOND = "/device:CPU:0", "/device:CPU:1"


def devices(module, *names):
    return [op.attributes.get("device") for op in module.walk(*names)]


def test_ops_with_no_device_get_the_default(p):
    y = p.Neg(p.Neg(p.Neg(p.input(3)), device=""), device=SECOND)
    module = p.check(f"tf-simple-device-assignment{{default-device={FIRST}}}", y)
    assert devices(module, "tf.Neg", "func.return") == [FIRST, FIRST, SECOND, None]


def test_a_constant_is_copied_once_to_each_device(p):
    constant, x = tf.constant(p.b, p.array(3)), p.input(3)
    for device in (FIRST, SECOND, FIRST):
        x = p.Mul(x, constant, device=device)
    module = p.check("constant-op-device-assignment", p.Sub(x, constant))
    assert count(module, "Const") == 3
    for op in module.walk("tf.Mul", "tf.Sub"):
        assert op.operands[1].op.attributes.get("device") == op.attributes.get("device")


def test_only_copies_between_devices_stay(p):
    here, there = (p.Neg(p.input(3), device=device) for device in (FIRST, SECOND))
    module = p.check(
        "tf-tensor-device-copy",
        *[p.Identity(x, device=FIRST) for x in (here, there)],
        *p.IdentityN((here, p.input(2)), device=FIRST),
        *p.IdentityN((here, there), device=FIRST),
    )
    assert devices(module, "tf.Neg", "tf.Identity") == [FIRST, SECOND, FIRST]
    assert only(module, "tf.Identity").operands[0].op.attributes["device"] == SECOND
    assert only(module, "tf.IdentityN").operands[1].type.shape == (3,)


def test_a_case_takes_the_implementation_for_any_device(p):
    for name, op in [("on_cpu", '"tf.Mul"(%x, %two)'), ("anywhere", '"tf.AddV2"(%x, %x)')]:
        text = f"""
        func.func private @{name}(%x: <f32>) -> <f32> {{
          %two = "tf.Const"() {{value = dense<2.0> : <f32>}} : () -> <f32>
          %y = {op} : (<f32>, <f32>) -> <f32>
          return %y : <f32>
        }}"""
        p.module.body.append(parse(expand(text)).body.first)
    x, scalar = p.input(), ir.TensorType((), ir.i32)
    index, shown = (
        p.b.value("tf.DeviceIndex", [], scalar, device_names=("CPU",)) for _ in range(2)
    )
    branches = (ir.SymbolRef("on_cpu"), ir.SymbolRef("anywhere"))
    y = p.b.value("tf.Case", [index, x], x.type, branches=branches, is_stateless=True)
    module = p.check("tf-device-index-selector", y, shown)
    assert tf.constant_ints(only(module, "tf.Case").operands[0]) == [1]
    assert count(module, "DeviceIndex") == 1
