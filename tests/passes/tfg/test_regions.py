import pytest
from support.mlir import assert_unchanged, op_names, opt, transformed
from support.tfg import B, C, F, I, graph, ref, unary

from tfbridge.dialects import tfg

TO_REGIONS, TO_FUNCTIONS = "tfg-functional-to-region", "tfg-region-to-functional"

LIBRARY = f"""{unary("f")} {unary("g", "Abs")}
tfg.func @test(%a: {F}) -> ({B}) {{
  %r, %c = IsNan(%a) : ({F}) -> ({B})
  return(%r) [%a.ctl] : {B}
}}
tfg.func @step(%i: {I}, %a: {F}) -> ({F}) {{ return(%a) [%i.ctl] : {F} }}
"""
IF = f"""%r, %c = StatefulIf(%p, %x) [%in] name("my/if")
  {{then_branch = {ref("f")}, else_branch = #tf_type.func<@g, {{k = 1}}>}} : ({B}, {F}) -> ({F})"""
CASE = f"%r, %c = Case(%n, %x) {{branches = [{ref('f')}], _mark}} : ({I}, {F}) -> ({F})"
WHILE = f"""%r, %c = StatelessWhile(%x)
  {{cond = {ref("test")}, body = {ref("f")}, parallel_iterations = 3}} : ({F}) -> ({F})"""
FOR = f"%r, %c = For(%n, %n, %n, %x) {{body = {ref('step')}}} : ({I}, {I}, {I}, {F}) -> ({F})"


def last_node(module):
    return next(module.walk(tfg.GRAPH)).body.last


@pytest.mark.parametrize("node", [IF, CASE, WHILE, FOR])
def test_a_round_trip_reuses_the_functions(node):
    text = LIBRARY + graph(f"%v, %ready = Value : () -> {F}\n" + node.replace("%x", "%v"))
    assert last_node(transformed(text, TO_REGIONS)).name in tfg.REGION_OPS
    assert_unchanged(text, f"{TO_REGIONS},{TO_FUNCTIONS}")


def test_a_branch_uses_outer_values_under_new_names():
    op = last_node(transformed(LIBRARY + graph(IF), TO_REGIONS))
    node = op.regions[1].entry.first
    assert (node.name, node.attributes[tfg.NAME]) == ("tfg.Abs", "inner_tfg_inlined_my/if_1")
    assert [(v.op.name, v.index) for v in node.operands] == [("tfg.Input", 1), ("tfg.Input", 3)]


@pytest.mark.parametrize("mark", ["gradient = @g", '_tpu_replicate = "c"', '_xla_compile_id = "c"'])
def test_some_functions_must_stay_functions(mark):
    assert_unchanged(unary("f", attributes=mark) + graph(CASE), TO_REGIONS)


def test_recursion_is_not_unrolled():
    function = f"""tfg.func @f(%x: {F}) -> ({F}) {{
      %n, %0 = Index : () -> {I}
      {CASE}
      return(%r) : {F} }}"""
    module = transformed(function + graph(CASE), TO_REGIONS)
    assert [name for name in op_names(module) if "Case" in name] == [
        "tfg.Case",
        "tfg.CaseRegion",
        "tfg.Case",
    ]


def test_a_changed_region_gets_a_function_of_its_own():
    changed = opt(LIBRARY + graph(IF), TO_REGIONS).replace("Abs(%Input", "Exp(%Input")
    module = transformed(changed, TO_FUNCTIONS)
    callee = last_node(module).attributes["else_branch"]
    assert (callee.name, callee.attributes) == ("g_tfg_region_specialized_my_if_1", {"k": 1})
    assert op_names(module.body.symbol(callee.name)) == ["tfg.Exp", "tfg.return"]


def loop(forwarded):
    return graph(f"""%r, %c = WhileRegion(%n) {{
      ^bb0(%a: {I}, %t: {C}): condition %p : {B} ({forwarded}) : {I}
      }} do {{
      ^bb0(%a: {I}, %t: {C}): yield(%a) : {I}
      }} {{parallel_iterations = 1}} : ({I}) -> {I}""")


def test_a_loop_carries_what_it_captures():
    module = transformed(loop("%a"), TO_FUNCTIONS)
    assert list(map(str, last_node(module).result_types)) == [I, B, C]
    body = module.body.symbol("while_body_function")
    assert list(body.body.terminator.operands) == body.body.arguments[::2]
    described = (*body.attributes["arg_attrs"][::2], *body.attributes["res_attrs"])
    assert [each["tfg.name"].removeprefix("in_tfg_result_") for each in described] == [
        *("0", "2", "0_0", "2_0")
    ]


def test_a_condition_that_forwards_other_values_stays():
    assert_unchanged(loop("%n"), TO_FUNCTIONS)


def test_a_bare_control_is_captured_only_on_request():
    text = graph(f"%t = NoOp\n %c = CaseRegion %n {{ yield [%t] }} : ({I}) -> ()")
    assert_unchanged(text, TO_FUNCTIONS)
    carrier = last_node(transformed(text, TO_FUNCTIONS + "{force-control-capture}")).operands[1].op
    assert (carrier.name, carrier.operands[0].op.name) == ("tfg.Const", "tfg.NoOp")


def test_regions_nest_well_within_the_limit_of_the_parser():
    def link(number):
        call = f"%c = Case(%n, %n) {{branches = [{ref(f'f{number - 1}')}]}} : {I}, {I}"
        return f"tfg.func @f{number}(%n: {I}) {{ {call}\n return }}"

    module = transformed("\n".join(map(link, range(55))), TO_REGIONS)
    assert max(len(list(op.ancestors())) for op in module.walk(tfg.YIELD)) == 50
