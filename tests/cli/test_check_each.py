"""`opt -check-each` names the pass that changes a result."""

import numpy as np
import pytest
from support.flow import expand

import tfbridge
from tfbridge import cli, ir, mlir
from tfbridge.dialects import tf
from tfbridge.ir import passes
from tfbridge.reports.checking.comparison import differences
from tfbridge.reports.checking.stages import Outcome

PROGRAM = """func.func @main(%x: <?x3xf32>, %n: <i32>, %r: var<f32>) -> <?x3xf32> {
  %limit = "tf.Const"() {value = dense<3> : <i32>} : () -> <i32>
  %fine = "tf.Less"(%n, %limit) : (<i32>, <i32>) -> <i1>
  "tf.Assert"(%fine, %n) : (<i1>, <i32>) -> ()
  %v = "tf.VarHandleOp"() {container = "", shared_name = "total"} : () -> var<i32>
  "tf.AssignAddVariableOp"(%v, %limit) : (var<i32>, <i32>) -> ()
  %scale = "tf.ReadVariableOp"(%r) : (var<f32>) -> <f32>
  %shape = "tf.Const"() {value = dense<> : <0xi32>} : () -> <0xi32>
  %noise = "tf.RandomUniform"(%shape) : (<0xi32>) -> <f32>
  "tf.AssignVariableOp"(%r, %noise) : (var<f32>, <f32>) -> ()
  %y = "tf.Mul"(%x, %scale) : (<?x3xf32>, <f32>) -> <?x3xf32>
  %z = "tf.Neg"(%y) : (<?x3xf32>) -> <?x3xf32>
  return %z : <?x3xf32>
}"""
LOOP = """func.func @main(%n: <i32>) -> <i32> {
  %r = "tf.WhileRegion"(%n) ({
  ^bb0(%i: <i32>):
    %nine = "tf.Const"() {value = dense<9> : <i32>} : () -> <i32>
    %go = "tf.Less"(%i, %nine) : (<i32>, <i32>) -> <i1>
    "tf.Yield"(%go) : (<i1>) -> ()
  }, {
  ^bb0(%i: <i32>):
    %one = "tf.Const"() {value = dense<1> : <i32>} : () -> <i32>
    %next = "tf.AddV2"(%i, %one) : (<i32>, <i32>) -> <i32>
    "tf.Yield"(%next) : (<i32>) -> ()
  }) {is_stateless = true} : (<i32>) -> <i32>
  return %r : <i32>
}"""


@pytest.fixture(autouse=True)
def planted():
    """A user's passes, which the other tests never see."""
    registered = passes._passes

    @ir.function_pass("drop")
    def drop(function, *, op=""):
        for each in function.walk(f"tf.{op}"):
            each.replace(each.operands[: len(each.results)])

    @ir.function_pass("rename")
    def rename(function, *, op="", to=""):
        for each in function.walk(f"tf.{op}"):
            b = ir.Builder.before(each)
            each.replace(b.create(f"tf.{to}", each.operands, each.result_types).results)

    @ir.function_pass("nudge")
    def nudge(function):
        end = function.body.terminator
        b = ir.Builder.before(end)
        end.set_operand(0, tf.build(b, "Mul", end.operands[0], tf.constant(b, np.float32(1.001))))

    yield
    for flag in ("drop", "rename", "nudge"):
        del registered[flag]


@pytest.fixture
def check(tmp_path, capsys):
    def run(*flags, text=PROGRAM):
        (path := tmp_path / "in.mlir").write_text(expand(text))
        status = cli.main(["opt", "-check-each", *flags, str(path)])
        out, err = capsys.readouterr()
        assert bool(out) == (status == 0)
        return status, err

    return run


def test_right_passes_are_counted(check):
    promoting = "-tf-device-decompose-resource-ops", "-tf-promote-resources-to-args"
    assert check("-canonicalize", "-tfbridge-seed-random-ops", "-cse") == (
        0,
        "check-each: 3 checked, 0 not checked, no difference found\n",
    )
    assert check(*promoting) == (0, "check-each: 2 checked, 0 not checked, no difference found\n")


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("Neg", "output 'output0' was [["),
        ("AssignAddVariableOp", "variable 'total' was "),
        ("AssignVariableOp", "the variable in argument 2 was "),
        ("Assert", "now it ends well"),
    ],
)
def test_a_wrong_pass_is_named(check, op, words):
    status, err = check("-cse", f"-drop=op={op}", "-canonicalize")
    assert status == 1
    assert "error: the pass drop changes what 'main' computes" in err
    assert words in err
    assert "main(input0 = " in err


def test_a_new_error_is_shown(check):
    status, err = check("-pass-pipeline=builtin.module(func.func(rename{op=Less to=Greater}))")
    assert status == 1
    assert "before, the call ends well\n  note: now it ends with:" in err


def test_a_loop_that_no_longer_ends(check):
    status, err = check("-drop=op=AddV2", text=LOOP)
    assert status == 1
    assert "the pass drop" in err
    assert "it has not ended after" in err


def test_a_stage_that_cannot_run_is_reported_and_stays_a_suspect(check):
    hiding = "-rename=op=Neg to=Secret"
    status, err = check(hiding, "-rename=op=Secret to=Neg")
    assert status == 0
    assert "warning: cannot run 'main' in the output of rename" in err
    assert "1 checked, 1 not checked" in err
    assert "one of the passes rename and drop changes" in check(hiding, "-drop=op=Secret")[1]


def test_inputs_from_files(check, tmp_path):
    np.save(zeros := tmp_path / "x.npy", np.zeros((20, 3), np.float32))
    assert check("-drop=op=Neg", "--input", f"input0={zeros}")[0] == 0
    assert "output 'output0' at [" in check("-drop=op=Neg", "--shape", "input0=20,3")[1]


def test_the_tolerance(check):
    assert [check("-nudge", *more)[0] for more in ([], ["-tolerance=0.01"])] == [1, 0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--input", "input9=x.npy"], "there is no input 'input9'"),
        (["--input", "input0=missing.npy"], "missing.npy"),
        (["--shape", "input0=4,4"], "cannot have the shape 4,4"),
        (["-tolerance=some"], "takes a number"),
        (["-check-each=false", "-seed=1"], "-seed goes with -check-each"),
    ],
)
def test_bad_flags(check, flags, words):
    status, err = check("-cse", *flags)
    assert status == 1
    assert words in err
    assert "warning" not in err


def test_from_python():
    with pytest.raises(tfbridge.Error, match="the pass drop changes"):
        mlir.run_pipeline(mlir.parse(expand(PROGRAM)), "cse, drop{op=Neg}", check_each=True)


def test_errors_are_told_apart_by_their_place_and_not_by_their_words():
    def differ(*errors):
        return list(differences(*(Outcome(error=each) for each in errors), tolerance=0))

    here, there = ir.NameLoc("here"), ir.NameLoc("there")
    assert not differ(ir.error_at(here, "one"), ir.error_at(ir.fuse([there, here]), "another"))
    assert differ(ir.error_at(here, "one"), ir.error_at(there, "one"))
    assert differ(ir.error_at(here, "one"), tfbridge.InvalidInput("one"))
