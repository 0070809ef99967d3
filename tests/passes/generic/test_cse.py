import pytest
from support.mlir import assert_becomes, transformed

T, R = "tensor<f32>", "tensor<!tf_type.resource>"
REF = "tensor<!tf_type.f32ref>"
READ = f'"tf.ReadVariableOp"(%v) : ({R}) -> {T}'
WRITE = f'"tf.AssignVariableOp"(%v, %x) : ({R}, {T}) -> ()'
DRAW = f'"tf.RandomUniform"(%shape) : (tensor<0xi32>) -> {T}'


def binary(name, operands, attributes=""):
    return f'"tf.{name}"({operands}) {attributes} : ({T}, {T}) -> {T}'


def conditional(inner):
    branch = f'{{%i = {inner} "tf.Yield"(%i) : ({T}) -> ()}}'
    return f'"tf.IfRegion"(%p) ({branch}, {branch}) {{is_stateless = true}} : (tensor<i1>) -> {T}'


def is_shared(first, second, between=""):
    module = transformed(
        f"""func.func @f(%x: {T}, %y: {T}, %v: {R}, %ref: {REF}, %p: tensor<i1>,
                         %shape: tensor<0xi32>) -> ({T}, {T}) {{
          %a = {first}
          {between}
          %b = {second}
          return %a, %b : {T}, {T}
        }}""",
        "cse",
    )
    left, right = module.body.first.body.terminator.operands
    return left is right


@pytest.mark.parametrize(
    ("first", "second", "between", "expected"),
    [
        (binary("Sub", "%x, %y"), binary("Sub", "%x, %y"), WRITE, True),
        (binary("Sub", "%x, %y"), binary("Sub", "%y, %x"), "", False),
        (binary("Mul", "%x, %y"), binary("Mul", "%y, %x"), "", True),
        (binary("Mul", "%x, %y"), binary("Mul", "%x, %y", '{device = "d"}'), "", False),
        (binary("Mystery", "%x, %y"), binary("Mystery", "%x, %y"), "", False),
        (DRAW, DRAW, "", False),
        (READ, READ, "", True),
        (READ, READ, WRITE, False),
        (READ, READ, '"tf.Mystery"() : () -> ()', False),
        (*[conditional(binary("Sub", "%x, %y"))] * 2, "", True),
        (conditional(binary("Sub", "%x, %y")), conditional(binary("Sub", "%y, %x")), "", False),
        (*[conditional(DRAW)] * 2, "", False),
        (
            *[f'"tf.Identity"(%ref) : ({REF}) -> {T}'] * 2,
            f'"tf.Assign"(%ref, %x) : ({REF}, {T}) -> {REF}',
            False,
        ),
    ],
)
def test_what_is_shared(first, second, between, expected):
    assert is_shared(first, second, between) is expected


def test_only_a_dominating_op_stands_in():
    template = """func.func @f(%p: i1, %x: i32) -> i32 {{
          %sum = arith.addi %x, %x : i32
          cf.cond_br %p, ^left, ^right(%sum : i32)
        ^left:
          {again}
          %l = arith.muli {operand}, %sum : i32
          cf.br ^right(%l : i32)
        ^right(%y: i32):
          %r = arith.muli %sum, %sum : i32
          return %r : i32
        }}"""
    before = template.format(again="%again = arith.addi %x, %x : i32", operand="%again")
    assert_becomes(before, "cse", template.format(again="", operand="%sum"))
