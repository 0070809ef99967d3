"""arith, cf, scf, and tensor."""

import pytest
from support.mlir import assert_becomes, assert_rejected, assert_unchanged, opt, parse

from tfbridge import ir

PROGRAM = """\
module {
  func.func @f(%arg0: tensor<?xi32>, %arg1: tensor<2xf32>) -> i32 {
    %c0 = arith.constant 0 : index
    %c-3_i32 = arith.constant -3 : i32
    %true = arith.constant true
    %cst = arith.constant dense<1.000000e+00> : tensor<f32>
    %dim = tensor.dim %arg0, %c0 : tensor<?xi32>
    %0 = arith.index_cast %dim : index to i32
    %cast = tensor.cast %arg0 : tensor<?xi32> to tensor<4xi32>
    %extracted = tensor.extract %cast[%c0] : tensor<4xi32>
    %from_elements = tensor.from_elements %0, %extracted : tensor<2xi32>
    scf.if %true {
      %4 = arith.addf %cst, %cst : tensor<f32>
    }
    %1 = scf.while (%arg2 = %0) : (i32) -> i32 {
      %4 = arith.cmpi sgt, %arg2, %extracted : i32
      scf.condition(%4) %arg2 : i32
    } do {
    ^bb0(%arg2: i32):
      %4 = arith.addi %arg2, %c-3_i32 : i32
      scf.yield %4 : i32
    }
    %2 = scf.if %true -> (i32) {
      scf.yield %1 : i32
    } else {
      scf.yield %0 : i32
    }
    cf.cond_br %true, ^bb1, ^bb2(%1 : i32)
  ^bb1:  // pred: ^bb0
    cf.br ^bb2(%2 : i32)
  ^bb2(%3: i32):  // 2 preds: ^bb0, ^bb1
    return %3 : i32
  }
}
"""


def function(body, result="i32"):
    return f"func.func @f(%p: i1, %x: i32, %t: tensor<?x3xi32>) -> {result} {{\n{body}\n}}"


def returning(constant, type):
    return function(f"%r = arith.constant {constant}\nreturn %r : {type}", type)


def test_custom_and_generic_forms_round_trip():
    assert opt(PROGRAM) == PROGRAM
    assert opt(ir.to_text(parse(PROGRAM), generic=True)) == PROGRAM


@pytest.mark.parametrize(
    ("op", "left", "right", "type", "expected"),
    [
        ("addi", 100, 100, "i8", "-56 : i8"),
        ("muli", 5, 3, "i5", "15 : i5"),
        ("addi", 15, 1, "i5", "-16 : i5"),
        ("subf", 1.5, 4.0, "f64", "-2.5 : f64"),
        ("divf", 1.0, 0.0, "f32", "0x7F800000 : f32"),
        ("xori", "dense<[1, 2]>", "dense<3>", "tensor<2xi32>", "dense<[2, 1]> : tensor<2xi32>"),
        ("cmpi slt,", -1, 1, "i32", "true"),
        ("cmpi ult,", -1, 1, "i32", "false"),
    ],
)
def test_arithmetic_folds(op, left, right, type, expected):
    result = "i1" if "cmpi" in op else type
    body = f"""%a = arith.constant {left} : {type}
        %b = arith.constant {right} : {type}
        %r = arith.{op} %a, %b : {type}
        return %r : {result}"""
    assert_becomes(function(body, result), "canonicalize", returning(expected, result))


def test_scalars_fold_through_tensors():
    body = """%one = arith.constant 1 : index
        %any = tensor.cast %t : tensor<?x3xi32> to tensor<*xi32>
        %size = tensor.dim %any, %one : tensor<*xi32>
        %n = arith.index_cast %size : index to i32
        %pair = tensor.from_elements %x, %n : tensor<2xi32>
        %r = tensor.extract %pair[%one] : tensor<2xi32>
        return %r : i32"""
    assert_becomes(function(body), "canonicalize", returning("3 : i32", "i32"))


def test_casts_join_unless_the_first_checks_more():
    def casts(middle):
        body = f"""%a = tensor.cast %t : tensor<?x3xi32> to {middle}
            %b = tensor.cast %a : {middle} to tensor<?x3xi32>
            return %b : tensor<?x3xi32>"""
        return function(body, "tensor<?x3xi32>")

    plain = function("return %t : tensor<?x3xi32>", "tensor<?x3xi32>")
    assert_becomes(casts("tensor<*xi32>"), "canonicalize", plain)
    assert_unchanged(casts("tensor<2x3xi32>"), "canonicalize")


@pytest.mark.parametrize(
    "body",
    [
        "cf.br ^a(%x : i32)\n^a(%y: i32): return %y : i32",
        "cf.cond_br %p, ^a, ^b\n^a: cf.br ^c(%x : i32)\n^b: cf.br ^c(%x : i32)\n"
        "^c(%y: i32): return %y : i32",
        "%no = arith.constant false\ncf.cond_br %no, ^a, ^b\n"
        "^a: %y = arith.addi %x, %x : i32\nreturn %y : i32\n^b: return %x : i32",
        "%no = arith.constant false\n%r = scf.if %no -> (i32) {%y = arith.addi %x, %x : i32\n"
        "scf.yield %y : i32} else {scf.yield %x : i32}\nreturn %r : i32",
    ],
)
def test_decided_branches_vanish(body):
    assert_becomes(function(body), "canonicalize", function("return %x : i32"))


def test_a_cycle_of_empty_blocks_converges():
    text = function("cf.cond_br %p, ^a, ^b\n^a: cf.br ^b\n^b: cf.br ^a")
    assert_unchanged(text, "canonicalize{test-convergence=true}")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('%c = arith.constant "one"', "expected a number"),
        ('%c = "arith.constant"() {value = 1 : i8} : () -> i32', "value of its result's type"),
        ("%c = arith.addf %x, %x : i32", "does not compute with i32"),
        ("%c = arith.cmpi less, %x, %x : i32", "one of eq, ne"),
        ("%c = arith.index_cast %x : i32 to i64", "between index and an integer"),
        ("%c = tensor.cast %t : tensor<?x3xi32> to tensor<?x4xi32>", "no tensor has both"),
        ("%c = tensor.extract %t[] : tensor<?x3xi32>", "an index for each dimension"),
        ("%c = tensor.from_elements %x : tensor<2xi32>", "an operand for each element"),
        ("cf.br ^a(%p : i1)\n^a(%y: i32):", "passes (i1) to a block that takes (i32)"),
        ("%c = scf.if %p -> (i32) {scf.yield %x : i32}", "region 1 to end with 'scf.yield'"),
        (
            "scf.while (%a = %x) : (i32) -> () {scf.condition(%p)} do {scf.yield}",
            "as what the body yields",
        ),
    ],
)
def test_faults_are_reported(body, words):
    assert_rejected(function(body + "\nreturn %x : i32"), words)
