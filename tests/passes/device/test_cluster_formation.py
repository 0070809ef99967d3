import pytest
from support.flow import run
from support.mlir import assert_unchanged, op_names


def layout(*ops):
    """Each op is (name, operand, device), and its result is called after it."""
    body = "\n".join(
        f'%{name} = "tf.{name}"(%{operand}) {{device = "{device}"}} : (<f32>) -> <f32>'
        for name, operand, device in ops
    )
    module = run(f"func.func @main(%x: <f32>) {{ {body} return }}", "tf-device-cluster-formation")
    block = module.body.symbol("main").body
    return [" ".join(op_names(op)[:-1]) or op.name for op in block.without_terminator]


@pytest.mark.parametrize(
    ("ops", "wanted"),
    [
        ([("Sin", "x", "a"), ("Cos", "x", "b"), ("Exp", "Sin", "a")], ["tf.Cos", "tf.Sin tf.Exp"]),
        ([("Sin", "x", "a"), ("Cos", "Sin", "b"), ("Exp", "x", "a")], ["tf.Sin tf.Exp", "tf.Cos"]),
        ([("Sin", "x", "a"), ("Cos", "Sin", "b"), ("Exp", "Cos", "a")], ["tf.Sin", "tf.Cos", "tf.Exp"]),
        ([("One", "x", "a"), ("Two", "x", ""), ("Three", "x", "a")], ["tf.One", "tf.Two", "tf.Three"]),
    ],
)  # fmt: skip
def test_ops_of_one_device_gather_unless_data_or_effects_lie_between(ops, wanted):
    assert layout(*ops) == wanted


def test_a_launched_function_keeps_its_device():
    text = """func.func private @g()
    func.func @f() {
      "tf_device.launch_func"() {func = @g, device = "a"} : () -> ()
      return
    }"""
    assert_unchanged(text, "tf-device-cluster-formation")
