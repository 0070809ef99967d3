from support.mlir import transformed

from tfbridge.partition.host_ops import HOST_REASON

TYPES = """!t = tensor<2x2xf32>
!s = tensor<2x2x!tf_type.string>
!r = tensor<!tf_type.resource<!t>>
"""
HANDLE = '%v = "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> !r'


def layout(body, options=""):
    """The ops of the function, with the contents of regions in brackets."""

    def spelled(block):
        return " ".join(
            op.name.partition(".")[2] + "".join(f"[{spelled(r.entry)}]" for r in op.regions)
            for op in block.without_terminator
        )

    text = f"{TYPES}func.func @main(%x: !t, %s: !s, %p: tensor<i1>) -> !t {{ {body} }}"
    module = transformed(text, f"tfbridge-partition{options}")
    assert all(HOST_REASON in op.attributes for op in module.walk("tf.StringToNumber"))
    return spelled(module.body.first.body)


def test_independent_work_shares_a_cluster():
    assert (
        layout("""
      %a = "tf.MatMul"(%x, %x) : (!t, !t) -> !t
      %n = "tf.StringToNumber"(%s) : (!s) -> !t
      %b = "tf.MatMul"(%a, %n) : (!t, !t) -> !t
      return %b : !t""")
        == "StringToNumber cluster[MatMul MatMul]"
    )


def test_cheap_ops_between_host_ops_stay_there():
    assert (
        layout("""
      %a = "tf.MatMul"(%x, %x) : (!t, !t) -> !t
      %b = "tf.Neg"(%a) : (!t) -> !t
      %t = "tf.AsString"(%b) : (!t) -> !s
      %n = "tf.StringToNumber"(%t) : (!s) -> !t
      %c = "tf.Abs"(%n) : (!t) -> !t
      return %c : !t""")
        == "cluster[MatMul Neg] AsString StringToNumber Abs"
    )


def test_weights_are_copied_into_each_cluster():
    weighted = "cluster[VarHandleOp ReadVariableOp Neg MatMul]"
    assert (
        layout(f"""{HANDLE}
      %r = "tf.ReadVariableOp"(%v) : (!r) -> !t
      %w = "tf.Neg"(%r) : (!t) -> !t
      %a = "tf.MatMul"(%x, %w) : (!t, !t) -> !t
      %t = "tf.AsString"(%a) : (!t) -> !s
      %n = "tf.StringToNumber"(%t) : (!s) -> !t
      %b = "tf.MatMul"(%n, %w) : (!t, !t) -> !t
      return %b : !t""")
        == f"{weighted} AsString StringToNumber {weighted}"
    )


def test_a_read_stays_behind_the_write_before_it():
    assert layout(f"""{HANDLE}
      %a = "tf.MatMul"(%x, %x) : (!t, !t) -> !t
      %t = "tf.AsString"(%a) : (!t) -> !s
      %n = "tf.StringToNumber"(%t) : (!s) -> !t
      "tf.AssignVariableOp"(%v, %n) : (!r, !t) -> ()
      %r = "tf.ReadVariableOp"(%v) : (!r) -> !t
      %b = "tf.MatMul"(%r, %r) : (!t, !t) -> !t
      return %b : !t""") == (
        "VarHandleOp cluster[MatMul] AsString StringToNumber AssignVariableOp "
        "cluster[VarHandleOp ReadVariableOp MatMul]"
    )


def branches(otherwise):
    return f"""%r = "tf.IfRegion"(%p) ({{
        %a = "tf.MatMul"(%x, %x) : (!t, !t) -> !t
        "tf.Yield"(%a) : (!t) -> ()
      }}, {{
        %b = {otherwise} -> !t
        "tf.Yield"(%b) : (!t) -> ()
      }}) {{is_stateless = true}} : (tensor<i1>) -> !t
      return %r : !t"""


def test_control_flow_is_opened_by_a_host_op_or_on_request():
    plain, parsing = branches('"tf.Neg"(%x) : (!t)'), branches('"tf.StringToNumber"(%s) : (!s)')
    assert layout(plain) == "cluster[IfRegion[MatMul][Neg]]"
    assert layout(plain, "{open-control-flow}") == "IfRegion[cluster[MatMul]][Neg]"
    assert layout(parsing) == "IfRegion[cluster[MatMul]][StringToNumber]"
