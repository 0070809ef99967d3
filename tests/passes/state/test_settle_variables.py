import pytest
from support.mlir import transformed

from tfbridge.dialects.tf.names import ANONYMOUS

PIPELINE = "tfbridge-settle-variables,tf-promote-resources-to-args{strict}"


def write_both_and_read_first(first, second):
    return f"""!t = tensor<f32>
    !r = tensor<!tf_type.resource<!t>>
    func.func @main(%x: !t, %y: !t) -> !t {{
      %a = "tf.VarHandleOp"() {{{first}}} : () -> !r
      %b = "tf.VarHandleOp"() {{{second}}} : () -> !r
      "tf.AssignVariableOp"(%a, %x) : (!r, !t) -> ()
      "tf.AssignVariableOp"(%b, %y) : (!r, !t) -> ()
      %read = "tf.ReadVariableOp"(%a) : (!r) -> !t
      return %read : !t
    }}"""


@pytest.mark.parametrize(("name", "argument"), [("v", 1), (ANONYMOUS, 0)])
def test_handles_of_one_name_are_one_variable_unless_anonymous(name, argument):
    text = write_both_and_read_first(*[f'shared_name = "{name}"'] * 2)
    body = transformed(text, f"{PIPELINE},tfbridge-forward-identities").body.first.body
    assert body.terminator.operands[0] is body.arguments[argument]


@pytest.mark.parametrize(("containers", "argument"), [(("a", "b"), 0), (("", "localhost"), 1)])
def test_a_variable_is_known_by_container_and_name(containers, argument):
    text = write_both_and_read_first(*(f'shared_name = "v", container = "{c}"' for c in containers))
    body = transformed(text, f"{PIPELINE},tfbridge-forward-identities").body.first.body
    assert body.terminator.operands[0] is body.arguments[argument]
