import pytest
from support.flow import const, expand, loop, only, run, signature
from support.mlir import op_names, opt

from tfbridge import Error
from tfbridge.analysis.call_graph import CallGraph
from tfbridge.dialects.tf import calls

TO_REGIONS = "tf-functional-control-flow-to-regions"
TO_FUNCTIONS = "tf-region-control-flow-to-functional"

FUNCTIONS = """
func.func private @step(<*xf32>) -> <*xf32>
func.func private @other(<*xf32>) -> <*xf32>
func.func private @test(<*xf32>) -> <i32>
"""
IF = '"tf.If"(%p, %x) {then_branch = @step, else_branch = @other, is_stateless = false, _then_func_name = "step", _else_func_name = "other", _xla_propagate_compile_time_consts = true} : (<i32>, <2xf32>)'
WHILE = '"tf.While"(%x) {cond = @test, body = @step, is_stateless = true, parallel_iterations = 3, shape_invariant, device = "d", _xla_propagate_compile_time_consts = true} : (<2xf32>)'


def program(op):
    return f"{FUNCTIONS} func.func @main(%p: <i32>, %x: <2xf32>) -> <2xf32> {{ %r = {op} -> <2xf32> return %r : <2xf32> }}"


@pytest.mark.parametrize("op", [IF, WHILE])
@pytest.mark.parametrize("options", ["", "{allow-passthrough-args}"])
def test_regions_and_functions_make_a_round_trip(op, options):
    text = expand(program(op))
    assert "Region" in opt(text, TO_REGIONS + options)
    assert opt(text, f"{TO_REGIONS}{options},{TO_FUNCTIONS}") == opt(text)


def test_a_stateless_spelling_stays_stateless():
    op = '"tf.StatelessCase"(%p, %x) {branches = [@step, @other, @step]} : (<i32>, <2xf32>)'
    converted = only(run(program(op), TO_REGIONS), "tf.CaseRegion")
    assert converted.attributes["is_stateless"] is True
    assert [each.attributes["callee"].name for each in converted.walk("func.call")] == [
        "step",
        "other",
        "step",
    ]


CAPTURING_LOOP = f"""
func.func @main(%x: <*xf32>, %y: <f32>) -> <*xf32> {{
  {const("%c", 2.0, "f32")}
  {loop("%x", ["<*xf32>"], '%s = "tf.Pow"(%y, %c) : (<f32>, <f32>) -> <f32> "tf.Yield"(%s) : (<f32>) -> ()')}
  return %w#0 : <*xf32>
}}
"""


def test_an_outlined_loop_carries_what_it_captured_and_copies_constants():
    module = run(CAPTURING_LOOP, TO_FUNCTIONS)
    _, body = calls.loop_functions(only(module, "tf.While"))
    assert op_names(body) == ["tf.Const", "tf.Pow", "func.return"]
    assert body.body.terminator.operands[1] is body.body.arguments[1]
    assert signature(module, "tf.WhileRegion_cond") == expand("(<*xf32>, <f32>) -> <i1>")


def test_an_scf_loop_gets_casts_where_types_differ():
    converted = only(run(CAPTURING_LOOP, "convert-tf-control-flow-to-scf"), "scf.while")
    assert op_names(converted.regions[1]) == ["tf.Pow", "tf.Cast", "scf.yield"]


def test_a_loop_in_blocks_tests_first_and_branches_back():
    main = run(program(WHILE), "tf-functional-control-flow-to-cfg").body.symbol("main")
    entry, test, step, after = main.regions[0].blocks
    targets = [block.terminator.successors for block in (entry, test, step)]
    assert targets == [(test,), (step, after), (test,)]
    assert only(step, "func.call").attributes["callee"].name == "step"


def test_a_conditional_in_blocks_takes_the_first_branch_when_true():
    main = run(program(IF), "tf-functional-control-flow-to-cfg").body.symbol("main")
    taken = [only(block, "func.call") for block in main.body.terminator.successors]
    assert [each.attributes["callee"].name for each in taken] == ["step", "other"]


def caller(name, *targets):
    body = " ".join(f"call @{target}() : () -> ()" for target in targets)
    return f"func.func @{name}() attributes {{tf._noinline = true}} {{ {body} return }}\n"


def test_each_call_gets_a_function_of_its_own():
    text = caller("leaf") + caller("top", "middle", "middle") + caller("middle", *["leaf"] * 3)
    graph = CallGraph(run(text, "tf-guarantee-all-funcs-one-use"))
    assert sorted(map(len, graph.users.values())) == [0, *[1] * 8]


def test_recursion_cannot_be_copied_away():
    text = caller("a", "b") + caller("b", "c", "d") + caller("c", "a") + caller("d")
    with pytest.raises(Error, match="through @a, @b, @c\n"):
        run(text, "tf-guarantee-all-funcs-one-use")


def test_noinline_is_stripped():
    assert "noinline" not in opt(caller("f"), "tf-strip-noinline-attribute")


def passthrough(module):
    return program(f'"tf.MlirPassthroughOp"(%x) {{mlir_module = "{module}"}} : (<2xf32>)')


def test_a_passthrough_brings_the_functions_that_it_calls():
    inner = "func.func @step(%a: <*xf32>) -> <*xf32> { return %a : <*xf32> } func.func @main(%a: <*xf32>) -> <*xf32> { %r = call @step(%a) : (<*xf32>) -> <*xf32> return %r : <*xf32> }"
    main = run(passthrough(inner), "tf-materialize-passthrough-op").body.symbol("main")
    assert op_names(main) == ["tf.Cast", "func.call", "tf.Cast", "func.return"]
    assert op_names(calls.callee(only(main, "func.call"))) == ["func.return"]


@pytest.mark.parametrize(
    ("inner", "words"),
    [
        ("nonsense", "not valid"),
        ("func.func @f() { return }", "needs a function @main"),
        ("func.func @main() { return }", "has the operands"),
    ],
)
def test_a_bad_passthrough_is_refused(inner, words):
    with pytest.raises(Error, match=words):
        run(passthrough(inner), "tf-materialize-passthrough-op")
