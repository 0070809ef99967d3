import pytest
from support.mlir import assert_rejected, op_names, opt, parse, transformed
from support.tfg import VERSION, B, C, F, I, graph, ref, unary

from tfbridge import ir

IF = f"""%r, %c = StatelessIfRegion %p [%in] then {{ yield(%x) : {F} }}
    else {{ yield(%x) [%in] : {F} }} : ({B}) -> {F}"""
CASE = f"%r, %c = CaseRegion %n {{ yield(%x) : {F} }}, {{ yield(%x) : {F} }} : ({I}) -> {F}"
WHILE = f"""%r, %c = WhileRegion(%x) {{
    ^bb0(%a: {F}, %t: {C}): condition %p : {B} (%a) [%t] : {F}
    }} do {{
    ^bb0(%b: {F}, %t: {C}): yield(%b) : {F}
    }} {{parallel_iterations = 2}} : ({F}) -> {F}"""
FOR = f"""%r, %c = ForRegion(%x) from %n to %n by %n {{
    ^bb0(%i: tensor<*xi32>, %a: {F}, %s: {C}, %t: {C}): yield(%a) [%s] : {F}
    }} : ({I}, {I}, {I}, {F}) -> (tensor<?xf32>)"""
CALL = f"%r, %c = Case(%n, %x) {{branches = [{ref('f')}], Tin = [f32]}} : ({I}, {F}) -> ({F})"


@pytest.mark.parametrize(
    "text",
    [
        *map(graph, [IF, CASE, WHILE, FOR, CALL]),
        graph(f'%a, %c = Neg(%b) device("/cpu:0") : ({F}) -> {F}\n %b, %d = Late : () -> {F}'),
        graph(f'%c = "tfg.Addons>Op"(%x) : ({F}) -> {C}'),
        unary("f", attributes="is_stateful, tf._mark"),
        f'tfg.func private @f(%a: {F}, %b: {F}) {{ return [%b.ctl {{tfg.name = "k"}}] }}',
        """tfg.func generic @f(%a: !tf_type.tensor) -> (!tf_type.tensor) {
          %r = get_result(%a) "y" : 1
          return(%r) : !tf_type.tensor }""",
    ],
)
def test_both_forms_read_back(text):
    printed = opt(text)
    assert opt(printed) == printed
    assert opt(ir.to_text(parse(text), generic=True)) == printed


def test_results_are_named_after_their_nodes():
    printed = opt(graph(f'%a, %c = Neg(%x) [%in] name("m") {{T = f32}} : ({F}) -> {F}'))
    assert f'%Neg, %ctl_0 = Neg(%Input#1) [%ctl] name("m") {{T = f32}} : ({F}) -> ({F})' in printed


@pytest.mark.parametrize(
    "spelling",
    [
        "#tf_type.version<producer = 3, min_consumer = 1, bad_consumers = [2, 4]>",
        '#tf_type.full_type<product<dataset<tensor<var "T">>, literal 3 : i64>>',
        '#tfg.region_attrs<{sym_name = "f"} [{}, {tf._a}] []>',
    ],
)
def test_attributes_keep_their_spelling(spelling):
    assert spelling in opt(f"module attributes {{x.y = {spelling}}} {{}}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (graph(f'%c = "tfg.A"(%in, %x) : ({C}, {F}) -> {C}'), "controls come last"),
        (graph(IF.replace("%p", "%n").replace(B, I)), "needs a tensor of i1 as operand 0"),
        (graph(IF.replace(f"-> {F}", f"-> {I}")), "what comes from region 0"),
        (graph(CASE.replace("} : (", "} {branch_attrs = [{}]} : (")), "branch_attrs lists 1"),
        (graph(WHILE.replace(f"condition %p : {B} ", "yield")), "to end with 'tfg.condition'"),
        (graph(WHILE.replace("{parallel_iterations = 2}", "")), "parallel_iterations"),
        (graph(FOR.replace("*xi32", "i64")), "the first argument of its body"),
        (graph(FOR.replace(f", %t: {C}", "")), "a control for each"),
        (
            graph(FOR.replace("} : (", "} {region_attrs = #tfg.region_attrs<{} [{}] [{}]>} : (")),
            "has 2 arguments in region 0, but preserves the attributes of 1",
        ),
        (graph(CALL.replace("[f32]", "[i8]")), "its attribute Tin"),
        (graph(CALL) + unary("f").replace(F, I), "@f's arguments"),
        (graph(CALL.replace(ref("f"), "@f")), "needs a #tf_type.func"),
        (f"tfg.func @f(%a: {F}) -> ({I}) {{ return(%a) : {F} }}", "its signature"),
        ("tfg.func @f() { %c = NoOp }", "ends with 'tfg.return'"),
        ("tfg.func @f() {}", "needs a body"),
        ('tfg.func @f() { "tfg.return"() : () -> () }', "control_ret_attrs"),
        ("tfg.graph 3 {}", "#tf_type.version"),
        ("module attributes {x.y = #tf_type.full_type<list>} {}", "no full type 'list'"),
    ],
)
def test_faults_are_named(text, words):
    assert_rejected(text, words)


@pytest.mark.parametrize(
    ("text", "successors"),
    [
        (IF, [[0, 1], [None], [None]]),
        (CASE, [[0, 1], [None], [None]]),
        (WHILE, [[0], [1, None], [0]]),
        (FOR, [[0, None], [0, None]]),
    ],
)
def test_region_successors(text, successors):
    op = parse(graph(text)).body.first.body.last
    numbers = {None: None} | {region: number for number, region in enumerate(op.regions)}
    edges = [ir.region_successors(op, source) for source in numbers]
    assert [[numbers[edge.target] for edge in each] for each in edges] == successors
    assert all(len(edge.values) == len(edge.receivers) for each in edges for edge in each)


def test_a_known_index_selects_a_region():
    op = parse(graph(CASE)).body.first.body.last
    select = ir.region_selector.get(op.name)
    assert [op.regions.index(select(op, index)) for index in (0, 1, 5, -1)] == [0, 1, 1, 1]


def test_only_idle_nodes_of_functions_are_dropped():
    nodes = f"""%x, %0 = Const : () -> {F}
      %y, %1 = Neg(%x) : ({F}) -> {F}
      %z, %2 = RandomUniform : () -> {F}
      %3 = Mystery"""
    text = f"tfg.func @f() {{ {nodes}\n return }}\n tfg.graph {VERSION} {{ {nodes} }}"
    function, whole = transformed(text, "canonicalize").body
    assert op_names(function) == ["tfg.RandomUniform", "tfg.Mystery", "tfg.return"]
    assert len(op_names(whole)) == 4
