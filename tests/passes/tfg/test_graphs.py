import random

import pytest
from support.mlir import assert_rejected, assert_unchanged, op_names, opt, transformed
from support.tfg import VERSION, B, F, I, graph, ref, unary

from tfbridge.dialects import tf_executor
from tfbridge.ir.diagnostics import DIAGNOSTIC_HANDLER

LIFT, LOWER = "tfg-lift-graph-to-func", "tfg-lower-func-to-graph"
LEGALIZE = "tfe-legalize-tfg"
NEGATE = graph(f'%y, %c = Neg(%x) name("y") : ({F}) -> ({F})')
LOOP = graph(f"""
  %next, %0 = NextIteration(%s#1) : ({F}) -> ({F})
  %s:2, %1 = Switch(%m#0, %p) : ({F}, {B}) -> ({F}, {F})
  %m:2, %2 = Merge(%x, %next) : ({F}, {F}) -> ({F}, {I})""")
CYCLE = graph("%a = First [%b]\n %b = Second [%a]")


def test_sorting_puts_definitions_first():
    chance = random.Random(0)
    nodes = [f"%c{n} = NoOp [%c{chance.randrange(n)}, %c{n - 1}]" for n in range(1, 200)]
    chance.shuffle(nodes)
    module = transformed(graph("\n".join([*nodes, "%c0 = NoOp"])), "tfg-toposort")
    assert all(v.op.is_before(op) for op in module.walk("tfg.NoOp") for v in op.operands)


@pytest.mark.parametrize(
    ("text", "order"), [(LOOP, "Merge Switch NextIteration"), (CYCLE, "First Second")]
)
def test_sorting_cuts_cycles(text, order):
    assert op_names(transformed(text, "tfg-toposort"))[2:] == [f"tfg.{n}" for n in order.split()]


def test_feeds_become_arguments():
    body = transformed(NEGATE, LIFT + "{feeds=in:1 fetches=y,in control_rets=y}").body.first.body
    source, negation, end = body
    assert negation.operands == body.arguments[:1]
    assert end.operands == [negation.results[0], source.results[0], negation.results[1]]


def test_lowering_undoes_lifting():
    assert_unchanged(NEGATE, f"{LIFT}{{feeds=in:1,y fetches=y}},{LOWER}")


def test_an_unknown_fetch_is_reported():
    seen = []
    with DIAGNOSTIC_HANDLER.provided(seen.append):
        transformed(NEGATE, LIFT + "{fetches=y:1}")
    assert "has no output 'y:1'" in seen[0].message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('["in", 1', '["out", 1', "no such node"),
        ('["in", 1', '["in", 3', "no such output"),
        ("lifted_value_attr", "other", "does not say which node"),
        (VERSION, "1", "needs the version"),
    ],
)
def test_lowering_needs_what_lifting_recorded(old, new, words):
    assert_rejected(opt(NEGATE, LIFT + "{feeds=in:1}").replace(old, new), words, LOWER)


def test_legalizing_splits_next_iteration():
    module = transformed(LOOP, LEGALIZE)
    nodes = tf_executor.graph_of(module.body.symbol("main")).body.without_terminator
    assert [op.name for op in nodes[1:]] == [
        *(tf_executor.SOURCE, tf_executor.MERGE, tf_executor.SWITCH, tf_executor.SINK)
    ]
    assert module.attributes["tf.versions"]["producer"] == 7


def test_legalizing_calls_and_devices():
    nodes = f"""%y, %0 = f(%x) : ({F}) -> ({F})
      %z, %1 = If(%p, %y) device("/gpu:1") {{then_branch = {ref("f")}, else_branch = {ref("f")}}}
        : ({B}, {F}) -> ({F})"""
    module = transformed(graph(nodes) + unary("f"), LEGALIZE)
    call, branch = module.walk("tf.LegacyCall", "tf.If")
    assert call.attributes["f"] == branch.attributes["then_branch"]
    assert branch.attributes["device"] == "/device:GPU:1"
    assert str(module.body.symbol("f").attributes["function_type"]) == f"({F}) -> {F}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CYCLE, "cycle"),
        (graph('%c = NoOp device("nowhere")'), "cannot be placed"),
        (graph(f"%c = CaseRegion %n {{ yield }} : ({I}) -> ()"), "has regions"),
        ("tfg.func generic @f() { return }", "is generic"),
    ],
)
def test_what_cannot_be_legalized(text, words):
    assert_rejected(text, words, LEGALIZE)
