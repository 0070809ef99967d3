import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.mlir import parse, transformed

from tfbridge import ir
from tfbridge.analysis.resource_aliases import UNKNOWN_RESOURCE
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.ir.diagnostics import DIAGNOSTIC_HANDLER

R, T = "tensor<!tf_type.resource>", "tensor<f32>"
UNKNOWN = '"tf.Mystery"() : () -> ()'
LOAD = f""""tf.LoadTPUEmbeddingMomentumParametersGradAccumDebug"(%x, %x, %x)
    {{num_shards = 1, shard_id = 0}} : ({T}, {T}, {T}) -> ()"""


def read(handle):
    return f'"tf.ReadVariableOp"(%{handle}) : ({R}) -> {T}'


def write(handle, ids=""):
    attributes = f'{{_parallel_execution_ids = "{ids}"}}'
    return f'"tf.AssignVariableOp"(%{handle}, %x) {attributes} : ({R}, {T}) -> ()'


def send(key):
    attributes = f'{{key = "{key}", device_ordinal = 0}}'
    return f'"tf._XlaSendFromHost"(%x, %s) {attributes} : ({T}, tensor<!tf_type.string>) -> ()'


def launch(*ops):
    return f'"tf_device.launch"() ({{{" ".join(ops)} tf_device.return}}) {{device = ""}} : () -> ()'


def call(name):
    return f"func.call @{name}(%a, %x) : ({R}, {T}) -> ()"


def program(ops, **callees):
    others = "".join(
        f"func.func private @{name}(%a: {R}, %x: {T}) {{ {body} return }}\n"
        for name, body in callees.items()
    )
    return f"""func.func @f(%a: {R}, %b: {R}, %x: {T}, %s: tensor<!tf_type.string>) {{
        %u = "tf.Pick"() {{is_stateless = true}} : () -> {R}
        {" ".join(ops)} return }} {others}"""


def edges(ops, parallel_branches=False, **callees):
    """Pairs of positions in `ops`."""
    function = parse(program(ops, **callees)).body.first
    analysis = SideEffectAnalysis(function, parallel_branches=parallel_branches)
    body = function.body.ops[1:]
    found = {(body.index(p), n) for n, op in enumerate(body) for p in analysis.predecessors(op)}
    assert found == {
        (n, body.index(s)) for n, op in enumerate(body) for s in analysis.successors(op)
    }
    return found


@pytest.mark.parametrize(
    ("ops", "expected"),
    [
        ([write("a"), read("a"), read("a"), write("a")], {(0, 1), (0, 2), (1, 3), (2, 3)}),
        ([write("a"), write("b"), read("u")], {(0, 2), (1, 2)}),
        ([UNKNOWN, write("a"), write("a")], {(0, 1), (1, 2)}),
        ([LOAD, write("a"), LOAD, UNKNOWN], {(0, 3), (1, 3), (2, 3)}),
        ([send("k"), UNKNOWN, send("other"), send("k")], {(0, 3)}),
        ([launch(UNKNOWN, send("k")), send("k")], {(0, 1)}),
        ([launch(read("u"), write("a")), read("b"), read("a")], {(0, 2)}),
    ],
)
def test_direct_edges(ops, expected):
    assert edges(ops) == expected


USES = st.lists(st.tuples(st.sampled_from([read, write]), st.sampled_from("abu")), min_size=1)


@given(st.lists(USES.map(lambda uses: uses[:2]), max_size=12))
def test_edges_imply_exactly_the_conflicts(groups):
    def conflict(first, second):
        pairs = [(x, y) for x in groups[first] for y in groups[second]]
        return any(write in (f, g) and (h == k or "u" in (h, k)) for (f, h), (g, k) in pairs)

    direct = edges([launch(*(use(handle) for use, handle in uses)) for uses in groups])
    assert all(conflict(*edge) for edge in direct)
    before = []
    for later in range(len(groups)):
        before.append({n for p, s in direct if s == later for n in (p, *before[p])})
        assert {n for n in range(later) if conflict(n, later)} <= before[later]


@pytest.mark.parametrize(
    ("callee", "expected"),
    [
        ("", set()),
        (call("g"), set()),
        (read("a"), {(0, 2)}),
        (f"{call('g')} {UNKNOWN}", {(0, 2), (1, 2)}),
        (
            f'%v = "tf.VarHandleOp"() {{shared_name = "v"}} : () -> '
            f"tensor<!tf_type.resource<{T}>> {read('a')}",
            {(0, 2), (1, 2)},
        ),
    ],
)
def test_a_call_stands_for_its_callee(callee, expected):
    assert edges([write("a"), write("b"), call("g")], g=callee) == expected


def test_a_loop_touches_the_handles_that_it_carries():
    loop = f""""tf.WhileRegion"(%a) ({{
          ^bb0(%h: {R}): %go = "tf.Const"() {{value = dense<true> : tensor<i1>}} : () -> tensor<i1>
          "tf.Yield"(%go) : (tensor<i1>) -> ()
        }}, {{
          ^bb0(%h: {R}): {write("h")} "tf.Yield"(%h) : ({R}) -> ()
        }}) {{is_stateless = false}} : ({R}) -> {R}"""
    assert edges([loop, read("b"), read("a")]) == {(0, 2)}


def test_parallel_branches_fork_and_join():
    ids = ["", "r:0", "r:0,p:0", "r:0,p:1", "r:1", "q:0", ""]
    found = edges([write("a", each) for each in ids], parallel_branches=True)
    assert found == {(0, 1), (1, 2), (1, 3), (0, 4), (2, 5), (3, 5), (4, 5), (5, 6)}


def test_filters_sinks_and_resources():
    function = parse(program([read("a"), write("b"), write("u"), read("a")])).body.first
    analysis = SideEffectAnalysis(function)
    first, second, barrier, last = function.body.ops[1:-1]
    assert analysis.predecessors(barrier, lambda op: not op.results) == [second]
    assert analysis.sinks(function) == [last]
    assert analysis.resources(barrier) == {UNKNOWN_RESOURCE: False}
    assert analysis.resources(first) == dict.fromkeys(analysis.aliases.ids(first.operands[0]), True)


def test_the_reporting_pass():
    remarks: list[ir.Diagnostic] = []
    with DIAGNOSTIC_HANDLER.provided(remarks.append):
        transformed(program([write("a"), read("a")]), "tf-test-side-effect-analysis")
    messages = [each.message for each in remarks if not each.message.startswith("ID")]
    assert messages == ["Successors: {2}", "Predecessors: {1}", "Sinks: {2}"]
