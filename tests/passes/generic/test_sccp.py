import pytest
from support.mlir import transformed

from tfbridge import ir
from tfbridge.dialects import arith

T = "tensor<i32>"


def returned(text, name="f"):
    """The constants that the function returns afterwards, with None for other values."""
    function = transformed(text, "sccp").body.symbol(name)
    arrays = map(arith.constant_array, next(function.walk("func.return")).operands)
    return [None if each is None else each.item() for each in arrays]


def constant(name, value, type=T):
    return f'%{name} = "tf.Const"() {{value = dense<{value}> : {type}}} : () -> {type}\n'


def test_a_branch_that_never_runs_adds_nothing():
    text = """func.func @f(%p: i1, %x: i32) -> (i32, i32) {
          %one = arith.constant 1 : i32
          cf.br ^loop(%one, %one : i32, i32)
        ^loop(%same: i32, %count: i32):
          %next = arith.addi %count, %same : i32
          %odd = arith.cmpi ne, %same, %one : i32
          cf.cond_br %odd, ^loop(%x, %x : i32, i32), ^latch
        ^latch:
          cf.cond_br %p, ^loop(%same, %next : i32, i32), ^done
        ^done:
          return %same, %count : i32, i32
        }"""
    assert returned(text) == [1, None]


def test_through_regions():
    text = f"""func.func @f(%x: {T}, %p: tensor<i1>) -> ({T}, {T}) {{
        {constant("two", 2)}
        %picked = "tf.CaseRegion"(%two) ({{"tf.Yield"(%x) : ({T}) -> ()}},
            {{"tf.Yield"(%two) : ({T}) -> ()}}) {{is_stateless = true}} : ({T}) -> {T}
        %r:2 = "tf.WhileRegion"(%picked, %two) ({{
          ^bb0(%a: {T}, %b: {T}): "tf.Yield"(%p) : (tensor<i1>) -> ()
        }}, {{
          ^bb0(%a: {T}, %b: {T}):
          %sum = "tf.AddV2"(%a, %b) : ({T}, {T}) -> {T}
          "tf.Yield"(%a, %sum) : ({T}, {T}) -> ()
        }}) {{is_stateless = true}} : ({T}, {T}) -> ({T}, {T})
        return %r#0, %r#1 : {T}, {T}
    }}"""
    assert returned(text) == [2, None]


@pytest.mark.parametrize(
    ("visibility", "other_use", "expected"),
    [
        ("private", "", 9),
        ("", "", None),
        ("private", f"call @square(%x) : ({T}) -> {T}", None),
        ("private", '"tf.Mystery"() {f = @square} : () -> ()', None),
    ],
)
def test_through_calls(visibility, other_use, expected):
    text = f"""func.func {visibility} @square(%n: {T}) -> {T} {{
          %r = "tf.Mul"(%n, %n) : ({T}, {T}) -> {T}
          return %r : {T}
        }}
        func.func @f(%x: {T}) -> {T} {{
          {constant("three", 3)} {other_use}
          %r = "tf.StatefulPartitionedCall"(%three)
            {{f = @square, config = "", config_proto = "", executor_type = ""}} : ({T}) -> {T}
          return %r : {T}
        }}"""
    assert returned(text) == returned(text, "square") == [expected]
    module = transformed(text, "sccp")
    assert not any(map(ir.is_dead, module.walk("tf.Mul")))
    assert any(module.walk("tf.StatefulPartitionedCall"))


def test_the_result_of_an_external_call_varies():
    text = """func.func private @outside(i32) -> i32
        func.func private @seven() -> i32 { %c = arith.constant 7 : i32 return %c : i32 }
        func.func @f(%p: i1) -> i32 {
          %a = call @seven() : () -> i32
          %b = call @outside(%a) : (i32) -> i32
          %r = scf.if %p -> (i32) {scf.yield %a : i32} else {scf.yield %b : i32}
          return %r : i32
        }"""
    assert returned(text) == [None]
