import pytest
from support.flow import const, only, run
from support.mlir import op_names, parse, transformed

from tfbridge import ir
from tfbridge.dialects import func
from tfbridge.ir import symbol_name

BARE = "inline{default-pipeline=}"


def function(name, body, attributes=""):
    return f"func.func {name}(%x: <f32>) -> <f32> {attributes} {{ {body} return %r : <f32> }}\n"


def call(target, result="%r", operand="%x"):
    return (
        f'{result} = "tf.StatefulPartitionedCall"({operand}) {{f = @{target}}} : (<f32>) -> <f32>'
    )


def unary(name):
    return f'%r = "tf.{name}"(%x) : (<f32>) -> <f32> loc("inner")'


def names(module):
    return [symbol_name(each) for each in func.functions(module)]


TWICE = function("@main", call("f", "%y") + call("f", operand="%y"))


def test_a_deep_chain_becomes_one_function():
    chain = [function(f"private @f{n}", call(f"f{n + 1}")) for n in range(1500)]
    text = "".join(
        [function("@main", call("f0")), *chain, function("private @f1500", unary("Sin"))]
    )
    module = run(text, BARE)
    assert op_names(module) == ["func.func", "tf.Sin", "func.return"]
    assert only(module, "tf.Sin").location.node_name == "inner"


def test_a_public_callee_is_copied_and_kept():
    module = run(TWICE + function("@f", unary("Sin")), BARE)
    assert names(module) == ["main", "f"]
    assert op_names(module).count("tf.Sin") == 3


@pytest.mark.parametrize(
    "callee",
    [
        function("private @f", unary("Opaque")),
        function("private @f", unary("Sin"), "attributes {tf._noinline = true}"),
        function("private @f", call("g")) + function("private @g", unary("Opaque")),
    ],
)
def test_only_force_copies_what_may_keep_state_or_asks_to_stay(callee):
    assert names(run(TWICE + callee, BARE)) == ["main", "f"]
    assert names(run(TWICE + callee, "inline{force}")) == ["main"]


def test_recursion_is_left_alone():
    text = TWICE + function("private @f", call("g")) + function("private @g", call("f"))
    assert names(run(text, "inline{force}")) == ["main", "f", "g"]


def test_a_callee_of_several_blocks_is_spliced_in():
    text = TWICE + function("private @f", f"cf.br ^next\n^next: {unary('Sin')}")
    module = run(text, BARE)
    assert names(module) == ["main"]
    first, second = module.walk("tf.Sin")
    assert first.block is not second.block


def test_a_call_that_simplifying_reveals_is_inlined_too():
    picked = '%r = "tf.If"(%p, %x) {then_branch = @f, else_branch = @g, is_stateless = true} : (<i1>, <f32>) -> <f32>'
    text = function("@main", const("%p", "false", "i1") + picked)
    text += function("private @f", unary("Sin")) + function("private @g", unary("Cos"))
    assert op_names(run(text, "inline")) == ["func.func", "tf.Cos", "func.return"]


def test_the_locations_of_a_deep_chain_can_be_printed_and_read():
    text = 'func.func private @f0() { "tf.Print_"() : () -> () loc("leaf")\n return }\n'
    for n in range(1200):
        text += f"func.func private @f{n + 1}() {{ call @f{n}() : () -> ()\n return }}\n"
    module = transformed(text + "func.func @main() { call @f1200() : () -> ()\n return }", "inline")
    for local_scope in (False, True):
        again = parse(ir.to_text(module, debug_info=True, local_scope=local_scope))
        assert {op.location.node_name for op in again.walk("tf.Print_")} == {"leaf"}


@pytest.mark.parametrize(
    ("call", "placed"),
    [
        ("PartitionedCall", ["/job:a/device:GPU:1", "/job:a/device:CPU:0", "ALIAS"]),
        ("LegacyCall", [None, "/cpu:0", "ALIAS"]),
    ],
)
def test_a_partitioned_call_places_the_ops_of_its_callee(call, placed):
    unary = "(tensor<f32>) -> tensor<f32>"
    text = f"""
    func.func @main(%x: tensor<f32>) -> tensor<f32> {{
      %y = "tf.{call}"(%x) {{f = @f, device = "/job:a/device:GPU:1"}} : {unary}
      return %y : tensor<f32>
    }}
    func.func private @f(%x: tensor<f32>) -> tensor<f32> {{
      %a = "tf.Sin"(%x) : {unary}
      %b = "tf.Cos"(%a) {{device = "/cpu:0"}} : {unary}
      %c = "tf.Tan"(%b) {{device = "ALIAS"}} : {unary}
      return %c : tensor<f32>
    }}"""
    ops = transformed(text, "inline{default-pipeline=''}").walk("tf.Sin", "tf.Cos", "tf.Tan")
    assert [op.attributes.get("device") for op in ops] == placed
