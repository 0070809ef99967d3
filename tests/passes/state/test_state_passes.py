import pytest
from support.mlir import assert_becomes, assert_rejected, op_names, opt, transformed

TYPES = """
!f = tensor<f32>
!i = tensor<i32>
!v = tensor<!tf_type.resource<tensor<f32>>>
!r = tensor<!tf_type.resource>
!s = tensor<!tf_type.string>
!l = tensor<!tf_type.variant<tensor<f32>>>
"""
BUMP = """
func.func private @bump(%v: !v) -> !v {
  %x = "tf.ReadVariableOp"(%v) : (!v) -> !f
  %y = "tf.Neg"(%x) : (!f) -> !f
  "tf.AssignVariableOp"(%v, %y) : (!v, !f) -> ()
  return %v : !v
}
func.func private @keep(%v: !v) -> !v { return %v : !v }
"""
CHOICE = """"tf.If"(%p, %v) {then_branch = @bump, else_branch = @keep, is_stateless = false}
  : (tensor<i1>, !v) -> !v"""


def test_promotion_lifts_out_of_shared_functions():
    text = f"""{TYPES} func.func @main(%p: tensor<i1>) {{
      %v = "tf.VarHandleOp"() {{shared_name = "w"}} : () -> !v
      %a = {CHOICE}
      %b = {CHOICE}
      return }} {BUMP}"""
    printed = opt(text, "tf-promote-resources-to-args")
    assert "resource<" not in printed
    assert '{tf.aliasing_output = 0 : i64, tf.resource_name = "w"}' in printed


def test_lifting_for_main_leaves_a_read_and_a_write():
    text = f"{TYPES} func.func @main(%p: tensor<i1>, %v: !v) {{ %a = {CHOICE} \n return }} {BUMP}"
    main = transformed(text, "tf-resource-op-lifting-for-main-function").body.first
    assert op_names(main) == ["tf.ReadVariableOp", "tf.If", "tf.AssignVariableOp", "func.return"]


def test_decomposing_and_lifting_a_cluster():
    text = f"""{TYPES} func.func @f(%v: !v, %x: !f) {{
      "tf.AssignSubVariableOp"(%v, %x) : (!v, !f) -> ()
      "tf_device.cluster"() ({{
        "tf.AssignAddVariableOp"(%v, %x) : (!v, !f) -> ()
        tf_device.return }}) : () -> ()
      return }}"""
    expected = f"""{TYPES} func.func @f(%v: !v, %x: !f) {{
      "tf.AssignSubVariableOp"(%v, %x) : (!v, !f) -> ()
      %old = "tf.ReadVariableOp"(%v) : (!v) -> !f
      %new = "tf_device.cluster"() ({{
        %sum = "tf.AddV2"(%old, %x) : (!f, !f) -> !f
        tf_device.return %sum : !f }}) : () -> !f
      "tf.AssignVariableOp"(%v, %new) : (!v, !f) -> ()
      return }}"""
    assert_becomes(
        text, "tf-device-decompose-resource-ops-in-cluster,tf-resource-op-lifting", expected
    )


def test_variable_that_a_loop_only_reads_is_captured():
    text = f"""{TYPES} func.func @main(%v: !v, %x: !f) -> !f {{
      %out:2 = "tf.WhileRegion"(%x, %v) ({{ ^bb0(%a: !f, %h: !v):
        %go = "tf.More"(%a) : (!f) -> tensor<i1>
        "tf.Yield"(%go) : (tensor<i1>) -> ()
      }}, {{ ^bb0(%a: !f, %h: !v):
        %w = "tf.ReadVariableOp"(%h) : (!v) -> !f
        "tf.Yield"(%w, %h) : (!f, !v) -> ()
      }}) {{is_stateless = false}} : (!f, !v) -> (!f, !v)
      return %out#0 : !f }}"""
    (loop,) = transformed(text, "tf-promote-resources-to-args").walk("tf.WhileRegion")
    assert len(loop.operands) == 1


@pytest.mark.parametrize(
    ("flag", "handle", "make", "use", "extra"),
    [
        (
            "tf-stack-ops-decomposition",
            "!r",
            '%h = "tf.StackV2"(%n) {elem_type = f32} : (!i) -> !r',
            '%y = "tf.StackPushV2"(%h, %x) : (!r, !f) -> !f',
            "tensor<!tf_type.resource<tensor<1xi32>>>",
        ),
        (
            "tf-tensor-array-ops-decomposition",
            "!r",
            '%h, %flow = "tf.TensorArrayV3"(%n) {dtype = f32, element_shape = #tf_type.shape<>}'
            " : (!i) -> (!r, !f)",
            '%g:2 = "tf.TensorArrayGradV3"(%h, %x) {source = "s"} : (!r, !f) -> (!r, !f)',
            "tensor<!tf_type.resource<tensor<4xf32>>>",
        ),
        (
            "tf-tensor-list-ops-decomposition",
            "!l",
            '%h = "tf.EmptyTensorList"(%n, %n) : (!i, !i) -> !l',
            '%y = "tf.TensorListPushBack"(%h, %x) : (!l, !f) -> !l',
            "tensor<1xi32>",
        ),
    ],
)
def test_container_goes_into_a_copy_of_a_public_callee(flag, handle, make, use, extra):
    text = f"""{TYPES} func.func @main(%x: !f) {{
      %n = "tf.Const"() {{value = dense<4> : !i}} : () -> !i
      {make}
      call @use(%h, %x) : ({handle}, !f) -> ()
      call @use(%h, %x) : ({handle}, !f) -> ()
      return }}
    func.func @use(%h: {handle}, %x: !f) {{ {use} \n return }}"""
    _, original, copy = transformed(text, flag).body.ops
    assert len(original.body.arguments) == 2
    assert [str(type) for type in copy.body.argument_types[2:]] == [extra]
    assert_rejected(text.replace("dense<4>", "dense<-1>"), "has no constant size", flag)


def test_readonly_reference():
    text = f"""{TYPES} func.func @f() -> !f {{
      %v = "tf.VariableV2"() {{shared_name = "w", shape = #tf_type.shape<>}}
        : () -> tensor<!tf_type.f32ref>
      %x = "tf.Identity"(%v) : (tensor<!tf_type.f32ref>) -> !f
      return %x : !f }}"""
    flag = "tf-readonly-references-to-resources"
    assert op_names(transformed(text, flag))[1:3] == ["tf.VarHandleOp", "tf.ReadVariableOp"]
    assert_rejected(text.replace("tf.Identity", "tf.Other"), "not only read", flag)


def test_device_reaches_a_callee_and_may_not_conflict():
    text = f"""{TYPES} func.func @f(%a: !v {{tf.device = "/A"}}, %b: !v {{tf.device = "/B"}}) {{
      %x = call @keep(%a) : (!v) -> !v
      %y = call @keep(%x) : (!v) -> !v
      return }} {BUMP}"""
    flag = "tf-resource-device-inference"
    assert opt(text, flag).count('tf.device = "/A"') == 2
    assert_rejected(text.replace("@keep(%x)", "@keep(%b)"), "is also on /A", flag)


def saved_model(body, arguments="%v: !v {tf_saved_model.bound_input = @w}"):
    return f"""{TYPES} module attributes {{tf_saved_model.semantics, tf_saved_model.under_construction}} {{
      "tf_saved_model.global_tensor"()
        {{is_mutable, sym_name = "w", type = !f, value = dense<2.0> : !f}} : () -> ()
      "tf_saved_model.asset"() {{sym_name = "words", filename = "assets/words.txt"}} : () -> ()
      "tf_saved_model.session_initializer"() {{initializers = [@f]}} : () -> ()
      func.func @f({arguments}) attributes {{tf_saved_model.exported_names = ["f"]}} {{
        {body}
        return }}
      {BUMP} }}"""


def test_only_an_unwritten_global_tensor_is_frozen():
    flags = "tf-saved-model-optimize-global-tensors,tf-saved-model-freeze-global-tensors"
    printed = opt(saved_model('%x = "tf.ReadVariableOp"(%v) : (!v) -> !f'), flags)
    assert "global_tensor" not in printed
    assert "dense<2.000000e+00>" in printed
    assert_rejected(saved_model("%x = call @bump(%v) : (!v) -> !v"), "is mutable", flags)


def test_repeated_bindings_are_merged():
    arguments = ", ".join(f"%{name}: !v {{tf_saved_model.bound_input = @w}}" for name in "ab")
    text = saved_model("%x = call @bump(%b) : (!v) -> !v", arguments)
    assert opt(text, "tf-saved-model-dedup-bound-input-binding-pass").count("bound_input") == 1


def test_initializer_loses_only_its_variables():
    body = """%h = "tf.VarHandleOp"() {shared_name = "h"} : () -> !v
      %x = "tf.Make"() : () -> !f
      "tf.AssignVariableOp"(%h, %x) : (!v, !f) -> ()
      "tf.Other"() : () -> ()"""
    module = transformed(saved_model(body), "tf-saved-model-remove-vars-in-session-initializer")
    assert op_names(module.body.symbol("f")) == ["tf.Other", "func.return"]


def test_vocabulary_asset_becomes_constants(tmp_path):
    body = """%t = "tf.Table"() : () -> !r
      "tf.InitializeTableFromTextFileV2"(%t, %file) {key_index = -2, value_index = -1, offset = 5}
        : (!r, !s) -> ()"""
    text = saved_model(body, "%file: !s {tf_saved_model.bound_input = @words}")
    flags = (
        f"tf-saved-model-freeze-assets,tf-init-text-file-to-import{{tf-saved-model-dir={tmp_path}}}"
    )
    assert_rejected(text, "cannot get its vocabulary", flags)
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / "words.txt").write_bytes(b"red\r\nblue\n")
    printed = opt(text, flags)
    assert 'dense<["red", "blue"]>' in printed
    assert "dense<[5, 6]>" in printed
