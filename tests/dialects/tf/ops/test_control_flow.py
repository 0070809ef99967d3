import numpy as np
import pytest
from support.flow import const, expand, loop, only, run
from support.mlir import assert_rejected, op_names

from tfbridge.dialects.tf import calls


def main(body, end="return"):
    return f"""
      func.func private @f(<2xf32>) -> <2xf32>
      func.func private @g(<3xf32>) -> <2xf32>
      func.func @main(%p: <i1>, %i: <i32>, %x: <2xf32>, %u: <*xf32>) {{ {body} {end} }}
    """


def branch(value, type="<2xf32>", before=""):
    return f'{{ {before} "tf.Yield"({value}) : ({type}) -> () }}'


KEEP = '"tf.Keep"({}) : (<2xf32>) -> ()'.format
FLAG = "is_stateless = false"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f'"tf.If"(%p) {{then_branch = @f, else_branch = @no, {FLAG}}} : (<i1>) -> ()', "@no"),
        (f'"tf.If"(%p) {{then_branch = @f, else_branch = @f, {FLAG}}} : (<i1>) -> ()', "0 values in its inputs"),
        (f'"tf.Case"(%i, %u) {{branches = [@f, @g], {FLAG}}} : (<i32>, <*xf32>) -> <2xf32>', "arguments of branch 1"),
        (f'"tf.CaseRegion"(%i) {{{FLAG}}} : (<i32>) -> ()', "one branch or more"),
        (f'"tf.IfRegion"(%i) ({branch("%x")}, {branch("%x")}) {{{FLAG}}} : (<i32>) -> <2xf32>', "as its condition"),
        (f'"tf.IfRegion"(%p) ({branch("%x")}, {branch("%i", "<i32>")}) {{{FLAG}}} : (<i1>) -> <2xf32>', "branch 1 yields"),
        (f'"tf.While"(%x) {{cond = @f, body = @g, {FLAG}}} : (<2xf32>) -> <2xf32>', "the body's arguments"),
        (loop("%x", ["<2xf32>"], '"tf.Yield"() : () -> ()'), "in the body's results"),
        ('"tf.PartitionedCall"() {f = @f} : () -> <2xf32>', "passes 0 arguments"),
    ],
)  # fmt: skip
def test_malformed_ops_are_rejected(body, words):
    assert_rejected(expand(main(body)), words)


def test_a_yield_needs_its_parent():
    assert_rejected(expand(main('"tf.Yield"() : () -> ()', "")), "belongs directly inside")


@pytest.mark.parametrize(
    ("value", "truth"),
    [(0.0, False), (np.nan, True), (b"", False), (b"0", True), ([0], True), ([], False)],
)
def test_truth_is_that_of_tensorflow(value, truth):
    assert calls.is_true(np.array(value, object if isinstance(value, bytes) else None)) is truth


@pytest.mark.parametrize(("index", "taken"), [(0, "tf.A"), (1, "tf.B"), (7, "tf.C"), (-1, "tf.C")])
def test_a_constant_index_picks_a_branch_or_else_the_last(index, taken):
    regions = ", ".join(branch("", "", f'"tf.{name}"() : () -> ()') for name in "ABC")
    body = const("%k", index, "i32") + f'"tf.CaseRegion"(%k) ({regions}) {{{FLAG}}} : (<i32>) -> ()'
    assert op_names(run(main(body), "canonicalize").body.symbol("main")) == [taken, "func.return"]


def test_what_both_branches_yield_bypasses_them():
    body = f'%r = "tf.IfRegion"(%p) ({branch("%x")}, {branch("%x")}) {{{FLAG}}} : (<i1>) -> <2xf32>'
    module = run(main(body + KEEP("%r")), "canonicalize")
    assert only(module, "tf.Keep").operands[0] is module.body.symbol("main").body.arguments[2]


def test_a_loop_carries_only_what_changes_and_is_read():
    body = """
      %same = "tf.Identity"(%a0) : (<2xf32>) -> <2xf32>
      %sum = "tf.AddV2"(%a1, %a0) : (<2xf32>, <2xf32>) -> <2xf32>
      "tf.Yield"(%same, %sum, %sum) : (<2xf32>, <2xf32>, <2xf32>) -> ()
    """
    module = run(main(loop("%x, %x, %x", ["<2xf32>"] * 3, body) + KEEP("%w#1")), "canonicalize")
    assert only(module, "tf.Keep").operands[0] is only(module, "tf.WhileRegion").result


def test_values_that_swap_places_are_still_carried():
    body = '"tf.Yield"(%a1, %a0) : (<2xf32>, <2xf32>) -> ()'
    text = '%y = "tf.Opaque"() : () -> <2xf32>' + loop("%x, %y", ["<2xf32>"] * 2, body)
    assert len(only(run(main(text + KEEP("%w#0")), "canonicalize"), "tf.WhileRegion").results) == 2
