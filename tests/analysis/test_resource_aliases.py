from support.mlir import parse, transformed

from tfbridge.analysis.resource_aliases import ResourceAliasAnalysis
from tfbridge.ir.diagnostics import DIAGNOSTIC_HANDLER

R = "tensor<!tf_type.resource<tensor<f32>>>"
PAIR = f"({R}, {R})"
CALLEES = f"""
    func.func private @swap(%a: {R}, %b: {R}) -> {PAIR} {{
      %c = "tf.Identity"(%a) : ({R}) -> {R}
      return %b, %c : {R}, {R}
    }}
    func.func private @lose(%a: {R}, %b: {R}) -> {PAIR} {{
      %c = "tf.Mystery"() : () -> {R}
      return %a, %c : {R}, {R}
    }}
    func.func private @again(%a: {R}, %b: {R}) -> {PAIR} {{
      %c:2 = call @again(%a, %b) : {PAIR} -> {PAIR}
      return %a, %c#1 : {R}, {R}
    }}
    func.func private @more(%a: {R}, %b: {R}) -> tensor<i1>"""


def origins(op):
    """For each result of `op`, the names of the arguments that it may be; None if unknown."""
    text = f"func.func @f(%a: {R}, %b: {R}, %p: tensor<i1>) {{ {op} return }} {CALLEES}"
    function = parse(text).body.first
    analysis = ResourceAliasAnalysis(function)
    named = list(zip("ab", function.body.arguments, strict=False))
    return [
        None
        if analysis.is_unknown(result)
        else "".join(name for name, value in named if value in analysis.aliases(result))
        for result in function.body.first.results
    ]


def test_calls_hand_arguments_back():
    assert origins(f"call @swap(%a, %b) : {PAIR} -> {PAIR}") == ["b", "a"]
    assert origins(f"call @again(%a, %b) : {PAIR} -> {PAIR}") == ["a", None]


def test_a_conditional_may_give_what_any_branch_does():
    attributes = "{then_branch = @swap, else_branch = @lose, is_stateless = false}"
    op = f'"tf.If"(%p, %a, %b) {attributes} : (tensor<i1>, {R}, {R}) -> {PAIR}'
    assert origins(op) == ["ab", None]


def test_a_loop_may_run_any_number_of_times():
    op = '"tf.While"(%a, %b) {cond = @more, body = @BODY, is_stateless = false}'
    op += f" : {PAIR} -> {PAIR}"
    assert origins(op.replace("BODY", "swap")) == ["ab", "ab"]
    assert origins(op.replace("BODY", "lose")) == ["a", None]


def test_names_ids_and_allocations():
    handle = f'"tf.VarHandleOp"() {{shared_name = "NAME"}} : () -> {R}'
    names = ["v", "w", "v", *["cd2c89b7-88b7-44c8-ad83-06c2a9158347"] * 2]
    text = f"""func.func @f(%a: {R} {{tf._resource_arg_unique_id = 4}},
                            %b: {R} {{tf._resource_arg_unique_id = 4}}, %n: tensor<i32>) {{
        {" ".join(handle.replace("NAME", name) for name in names)}
        "tf.StackV2"(%n) {{elem_type = f32}} : (tensor<i32>) -> {R}
        return }}"""
    remarks = []
    with DIAGNOSTIC_HANDLER.provided(remarks.append):
        module = transformed(text, "tf-test-resource-alias-analysis")
    aliases = [each.message.partition(" : ")[2] for each in remarks]
    assert aliases == ["0, 2", "1", "0, 2", "3", "4", "5", "6, 7", "6, 7"]

    analysis = ResourceAliasAnalysis(module)
    ids = [min(analysis.ids(op.result)) for op in module.walk("tf.VarHandleOp", "tf.StackV2")]
    assert list(map(analysis.is_unique_allocation, ids)) == [False] * 5 + [True]
