from support.mlir import op_names, transformed

from tfbridge.dialects import tf


def exporting(producer, type):
    return f"""func.func @f(%p: tensor<i1>, %x: tensor<3xf32>, %n: tensor<i32>) -> {type} {{
      %r = "tf.IfRegion"(%p) ({{
        {producer} -> {type}
        "tf.Yield"(%a) : ({type}) -> ()
      }}, {{
        %b = "tf.FakeParam"() {{shape = #tf_type.shape<*>}} : () -> {type}
        "tf.Yield"(%b) : ({type}) -> ()
      }}) {{is_stateless = false}} : (tensor<i1>) -> {type}
      return %r : {type}
    }}"""


def test_a_stand_in_takes_the_shape_of_the_other_branch():
    text = exporting('%a = "tf.Exp"(%x) : (tensor<3xf32>)', "tensor<*xf32>")
    (stand_in,) = transformed(text, "tf-shape-inference,canonicalize").walk("tf.FakeParam")
    assert stand_in.attributes["shape"] == tf.ShapeAttr((3,))
    assert stand_in.parent_op.result.type.shape == (3,)


def test_constants_and_handles_bypass_the_conditional():
    for producer, type, name in [
        ('%a = "tf.Shape"(%x) : (tensor<3xf32>)', "tensor<1xi32>", "tf.Const"),
        (
            '%a = "tf.StackV2"(%n) {elem_type = f32} : (tensor<i32>)',
            "tensor<!tf_type.resource>",
            "tf.StackV2",
        ),
    ]:
        function = transformed(exporting(producer, type), "canonicalize").body.first
        assert function.body.terminator.operands[0].op.name == name
        assert "tf.FakeParam" not in op_names(function)
