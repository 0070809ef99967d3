import pytest
from support.flow import const, expand, loop, only, run, signature
from support.mlir import op_names

from tfbridge import Error

PLAIN, STRICT = "tf-shape-inference", "tf-shape-inference{strict}"
both_modes = pytest.mark.parametrize("mode", [PLAIN, STRICT])


def main(arguments, body, result="<*xf32>", value="%r"):
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn {value} : {result}\n}}\n"


def returned(text, mode=PLAIN):
    return signature(run(text, mode)).partition(") -> ")[2]


def negation(result, operand, type="<*xf32>"):
    return f'{result} = "tf.Neg"({operand}) : ({type}) -> <*xf32>'


@both_modes
def test_partly_known_sizes_reach_a_reshape(mode):
    body = f"""
      {const("%zero", 0, "i32")} {const("%two", 2, "i32")} {const("%one", 1, "1xi32")}
      %s = "tf.Shape"(%x) : (<?x6xf32>) -> <2xi32>
      %u:2 = "tf.Unpack"(%s) {{axis = 0}} : (<2xi32>) -> (<i32>, <i32>)
      %half = "tf.FloorDiv"(%u#1, %two) : (<i32>, <i32>) -> <i32>
      %p = "tf.Pack"(%u#0, %half, %two) {{axis = 0}} : (<i32>, <i32>, <i32>) -> <3xi32>
      %c = "tf.ConcatV2"(%p, %one, %zero) : (<3xi32>, <1xi32>, <i32>) -> <4xi32>
      %wide = "tf.Cast"(%c) : (<4xi32>) -> <4xi64>
      %r = "tf.Reshape"(%x, %wide) : (<?x6xf32>, <4xi64>) -> <*xf32>
    """
    assert returned(main("%x: <?x6xf32>", body), mode) == "tensor<?x3x2x1xf32>"


def test_a_value_at_the_end_of_a_long_chain_is_found():
    steps = [f'%v{n + 1} = "tf.Neg"(%v{n}) : (<1xi32>) -> <1xi32>' for n in range(3000)]
    fill = '%r = "tf.Fill"(%v3000, %x) : (<1xi32>, <f32>) -> <*xf32>'
    body = "\n".join([const("%v0", 7, "1xi32"), *steps, fill])
    assert returned(main("%x: <f32>", body)) == "tensor<7xf32>"


def test_calls_may_nest_deeper_than_the_stack():
    def caller(name, type, target):
        call = f'%r = "tf.PartitionedCall"(%x) {{f = @f{target}}} : ({type}) -> <*xf32>'
        return main(f"%x: {type}", call).replace("main", name)

    inner = [caller(f"f{n}", "<*xf32>", n + 1) for n in range(1500)]
    last = main("%r: <*xf32>", "").replace("main", "f1500")
    assert returned("".join([caller("main", "<5xf32>", 0), *inner, last])) == "tensor<5xf32>"


def test_a_shared_callee_is_specialised_only_if_its_callers_agree():
    def program(second):
        body = f"""
          %a = "tf.PartitionedCall"(%x) {{f = @f}} : (<2xf32>) -> <*xf32>
          %r = "tf.PartitionedCall"(%y) {{f = @f}} : ({second}) -> <*xf32>
        """
        callee = main("%r: <*xf32>", "").replace("main", "f")
        return main(f"%x: <2xf32>, %y: {second}", body) + callee

    assert returned(program("<2xf32>")) == "tensor<2xf32>"
    assert returned(program("<3xf32>")) == "tensor<*xf32>"


def test_a_recursive_function_keeps_its_signature():
    body = negation("%n", "%x", "<2xf32>") + "\n%r = call @main(%x) : (<2xf32>) -> <*xf32>"
    assert returned(main("%x: <2xf32>", body, value="%n")) == "tensor<*xf32>"


def test_a_foreign_user_gets_the_type_that_it_had():
    body = negation("%r", "%x", "<2xf32>") + '\n"other.use"(%r) : (<*xf32>) -> ()'
    module = run(main("%x: <2xf32>", body), PLAIN)
    assert str(only(module, "other.use").operands[0].type) == "tensor<*xf32>"
    assert signature(module).endswith("tensor<2xf32>")


@both_modes
def test_a_constant_stays_known_through_a_loop(mode):
    body = """
      %same = "tf.Identity"(%a0) : (<*xi32>) -> <*xi32>
      %f = "tf.Fill"(%same, %x) : (<*xi32>, <f32>) -> <*xf32>
      "tf.Yield"(%same) : (<*xi32>) -> ()
    """
    text = const("%s", [2, 3], "2xi32") + loop("%s", ["<2xi32>"], body, ["<*xi32>"])
    text += '%r = "tf.Fill"(%w#0, %x) : (<*xi32>, <f32>) -> <*xf32>'
    fills = run(main("%x: <f32>", text), mode).walk("tf.Fill")
    assert [str(op.result.type) for op in fills] == ["tensor<2x3xf32>"] * 2


@both_modes
def test_a_counter_is_not_taken_for_its_first_value(mode):
    body = (
        '%n = "tf.AddV2"(%a0, %a0) : (<1xi32>, <1xi32>) -> <1xi32> "tf.Yield"(%n) : (<1xi32>) -> ()'
    )
    text = const("%s", 2, "1xi32") + loop("%s", ["<1xi32>"], body)
    text += '%r = "tf.Fill"(%w#0, %x) : (<1xi32>, <f32>) -> <*xf32>'
    assert returned(main("%x: <f32>", text), mode) == "tensor<?xf32>"


@both_modes
def test_a_loop_that_grows_keeps_only_the_sizes_that_hold(mode):
    body = f"""
      {const("%zero", 0, "i32")}
      %longer = "tf.ConcatV2"(%a0, %x, %zero) : (<*xf32>, <1x4xf32>, <i32>) -> <*xf32>
      "tf.Yield"(%longer, %a0, %a2) : (<*xf32>, <*xf32>, <*xf32>) -> ()
    """
    text = loop("%x, %x, %x", ["<1x4xf32>"] * 3, body, ["<*xf32>"] * 3)
    found = only(run(main("%x: <1x4xf32>", text, value="%w#0"), mode), "tf.WhileRegion")
    assert [type.shape for type in found.result_types] == [(None, 4), (None, 4), (1, 4)]
    assert "shape_invariant" in found.attributes


def test_only_strict_inference_doubts_a_loop_with_an_unknown_body():
    body = '%n = "tf.Opaque"(%a0) : (<*xf32>) -> <*xf32> "tf.Yield"(%n) : (<*xf32>) -> ()'
    text = main("%x: <2xf32>", loop("%x", ["<2xf32>"], body, ["<*xf32>"]), value="%w#0")
    assert (returned(text), returned(text, STRICT)) == ("tensor<2xf32>", "tensor<*xf32>")


def list_program(written_in_loop, resizes="false"):
    """Item 0 is `%x`; the loop reads an item as `%item` and writes another."""
    body = f"""
      %item = "tf.TensorListGetItem"(%a0, %i, %any) : (list<*xf32>, <i32>, <i32>) -> <*xf32>
      {written_in_loop}
      %l = "tf.TensorListSetItem"(%a0, %i, %new) {{resize_if_index_out_of_bounds = {resizes}}} : (list<*xf32>, <i32>, <*xf32>) -> list<*xf32>
      "tf.Yield"(%l) : (list<*xf32>) -> ()
    """
    text = f"""
      {const("%any", -1, "i32")} {const("%count", 5, "i32")}
      %empty = "tf.TensorListReserve"(%any, %count) : (<i32>, <i32>) -> list<*xf32>
      %first = "tf.TensorListSetItem"(%empty, %i, %x) : (list<*xf32>, <i32>, <2xf32>) -> list<*xf32>
      {loop("%first", ["list<*xf32>"], body)}
      %r = "tf.TensorListStack"(%w#0, %any) : (list<*xf32>, <i32>) -> <*xf32>
    """
    return main("%x: <2xf32>, %y: <3xf32>, %i: <i32>", text)


def test_a_list_that_feeds_itself_takes_the_shape_of_its_first_item():
    text = list_program(negation("%new", "%item"))
    assert (returned(text), returned(text, STRICT)) == ("tensor<?x2xf32>", "tensor<5x2xf32>")


def test_a_list_that_may_grow_has_no_known_length():
    assert returned(list_program(negation("%new", "%item"), "true"), STRICT) == "tensor<?x2xf32>"


@both_modes
def test_a_list_of_mixed_items_stays_unknown(mode):
    assert returned(list_program(negation("%new", "%y", "<3xf32>")), mode) == "tensor<*xf32>"


@pytest.mark.parametrize(("reads_first", "wanted"), [(False, "2"), (True, "*")])
def test_a_variable_has_the_assigned_shape_only_after_the_assignment(reads_first, wanted):
    ops = [
        '"tf.AssignVariableOp"(%v, %x) : (var<*xf32>, <2xf32>) -> ()',
        '%r = "tf.ReadVariableOp"(%v) : (var<*xf32>) -> <*xf32>',
    ]
    handle = '%v = "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> var<*xf32>'
    body = "\n".join([handle, *(reversed(ops) if reads_first else ops)])
    assert returned(main("%x: <2xf32>", body)) == f"tensor<{wanted}xf32>"


def branches(predicate, first, second):
    return f"""
      %r = "tf.IfRegion"({predicate}) ({{ {first} "tf.Yield"(%t) : (<*xf32>) -> () }},
        {{ {second} "tf.Yield"(%e) : (<*xf32>) -> () }}) {{is_stateless = true}} : (<i1>) -> <*xf32>
    """


def test_branches_give_what_they_agree_on_unless_one_is_sure_to_run():
    body = f"""
      {const("%two", 2, "i32")}
      %rank = "tf.Rank"(%x) : (<2x3xf32>) -> <i32>
      %p = "tf.GreaterEqual"(%rank, %two) : (<i32>, <i32>) -> <i1>
      {branches("%p", negation("%t", "%x", "<2x3xf32>"), negation("%e", "%y", "<4x3xf32>"))}
    """
    text = main("%x: <2x3xf32>, %y: <4x3xf32>", body)
    assert (returned(text), returned(text, STRICT)) == ("tensor<?x3xf32>", "tensor<2x3xf32>")
    assert "tf.IfRegion" not in op_names(run(text, STRICT))


MISFITS = negation("%a", "%x", "<2xf32>") + negation("%b", "%y", "<3xf32>")
MISFIT_ARGUMENTS = "%x: <2xf32>, %y: <3xf32>, %p: <i1>"


def misfit_sum(name):
    return f'{name} = "tf.AddV2"(%a, %b) : (<*xf32>, <*xf32>) -> <*xf32>'


def test_misfit_operands_are_an_error_only_when_strict():
    text = main(MISFIT_ARGUMENTS, MISFITS + misfit_sum("%r"))
    assert returned(text) == "tensor<*xf32>"
    with pytest.raises(Error, match=r"(?s)'tf\.AddV2'.*tensor<2xf32>, tensor<3xf32>"):
        run(text, STRICT)


def test_misfit_operands_in_a_branch_leave_a_valid_module():
    text = main(MISFIT_ARGUMENTS, MISFITS + branches("%p", misfit_sum("%t"), negation("%e", "%a")))
    assert returned(text, STRICT) == "tensor<*xf32>"


def test_a_contradicted_result_is_an_error_when_strict():
    body = negation("%a", "%x", "<2xf32>") + '%r = "tf.Neg"(%a) : (<*xf32>) -> <3xf32>'
    with pytest.raises(Error, match="has tensor<3xf32> where its operands call for tensor<2xf32>"):
        run(main("%x: <2xf32>", body, "<3xf32>"), STRICT)


def test_a_kernel_gives_the_shape_of_an_op_with_no_rule():
    product = '"tf.XlaEinsum"(%x, %x) {equation = "ab,cb->ac"} : (<2x3xf32>, <2x3xf32>) -> <*xf32>'
    text = main("%x: <2x3xf32>", f"%r = {product}")
    assert returned(text) == "tensor<2x2xf32>"
    assert returned(text, "tf-shape-inference{jax-kernels=false}") == "tensor<*xf32>"


def test_input_shapes_specialise_main():
    text = main("%x: <*xf32>, %y: <*xf32>", negation("%r", "%x"))
    module = run(text, "tf-shape-inference{input-arg-shapes=?,3:}")
    assert signature(module) == expand("(<?x3xf32>, <f32>) -> <?x3xf32>")


@pytest.mark.parametrize(
    ("shapes", "words"),
    [("*", "needs a rank"), ("1:2", "takes 1 argument"), ("1,2", "not tensor<1x2xf32>")],
)
def test_bad_input_shapes_are_refused(shapes, words):
    with pytest.raises(Error, match=words):
        run(main("%r: <?xf32>", "", "<?xf32>"), f"tf-shape-inference{{input-arg-shapes={shapes}}}")


@both_modes
def test_a_comparison_needs_no_attribute_to_be_inferred(mode):
    body = '%r = "tf.Equal"(%x, %x) : (<3xf32>, <3xf32>) -> <*xi1>'
    assert returned(main("%x: <3xf32>", body, "<*xi1>"), mode) == "tensor<3xi1>"
