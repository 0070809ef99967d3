import pytest
from support.graphs import ALIASES, control_edges, in_graph, in_island, nodes
from support.mlir import assert_rejected, assert_unchanged, transformed

PRUNE, COARSEN = "tf-executor-graph-pruning", "tf-executor-island-coarsening"
BREAK_UP, LIFT = "tf-executor-break-up-islands", "tf-executor-to-functional-conversion"
SPLIT, UPDATE = "tf-executor-split-into-island-per-op", "tf-executor-update-control-dependencies"

WRITE_AND_READS = """"tf.AssignVariableOp"(%v, %x) : (!r, !t) -> ()
    %a = "tf.ReadVariableOp"(%v) : (!r) -> !t
    %b = "tf.Neg"(%a) : (!t) -> !t
    "tf.AssignAddVariableOp"(%w, %y) : (!r, !t) -> ()"""
PARTLY_FETCHED = """%a:2 = @island wraps "tf.A"() : () -> !t
    %b = @island wraps "tf.B"() : () -> ()
    %k:2 = @island wraps "tf.CheckNumerics"(%x) {message = ""} : (!t) -> !t
    %c = @island { "tf.C"() ({ "tf.Inner"(%a#0) : (!t) -> () }) : () -> () }
    @fetch %c : !c"""


def test_pruning_keeps_what_is_fetched_captured_or_must_execute():
    assert nodes(transformed(in_graph(PARTLY_FETCHED), PRUNE)) == ["A", "CheckNumerics", "C"]


def test_pruning_keeps_the_ops_that_it_is_told_to():
    assert_unchanged(in_graph(PARTLY_FETCHED), PRUNE + "{ops-to-preserve=tf.B}")


def test_main_is_pruned_only_if_it_has_fetches():
    assert_unchanged(in_graph(PARTLY_FETCHED, name="main"), PRUNE)
    text = in_graph(PARTLY_FETCHED, "attributes {tf.entry_function = {}}", "main")
    assert "B" not in nodes(transformed(text, PRUNE))


def test_a_function_goes_into_a_graph_and_back():
    text = f"{ALIASES}func.func @f(%x: !t, %y: !t, %v: !r, %w: !r) -> (!t, !t) {{ {WRITE_AND_READS} \n return %b, %x : !t, !t }}"
    wrap = "tf-functional-to-executor-conversion"
    assert len(nodes(transformed(text, f"{wrap},{wrap}"))) == 1
    assert_unchanged(text, f"{wrap},{SPLIT},{LIFT}")


def test_lifting_refuses_tf1_control_flow():
    assert_rejected(in_graph("%s:3 = @Switch %x, %p : !t"), "tf-functionalize-control-flow", LIFT)


def test_coarsening_stops_at_other_nodes():
    text = in_graph("""%a:2 = @island wraps "tf.A"() : () -> !t
        %b:2 = @island wraps "tf.B"(%a#0) : (!t) -> !t
        %s:3 = @Switch %b#0, %p : !t
        %c = @island wraps "tf.C"(%s#0, %a#0) : (!t, !t) -> ()
        %d = @island wraps "tf.D"() : () -> ()
        @fetch %c, %d : !c, !c""")
    assert nodes(transformed(text, COARSEN)) == ["A+B", "Switch", "C+D"]


def test_breaking_up_orders_only_what_conflicts():
    assert control_edges(transformed(in_island(WRITE_AND_READS), BREAK_UP)) == [
        "AssignVariableOp>ReadVariableOp",
        "Neg>NoOp",
        "AssignAddVariableOp>NoOp",
        "NoOp>fetch",
    ]


def test_the_user_of_a_broken_island_still_waits_for_all_of_it():
    text = in_graph("""%a:2 = @island { %n = "tf.Neg"(%x) : (!t) -> !t
          "tf.A"(%n) : (!t) -> ()
          @yield %n : !t }
        %s:3 = @Switch %a#0, %p : !t""")
    assert control_edges(transformed(text, BREAK_UP)) == ["A>Switch"]


@pytest.mark.parametrize("flag", [BREAK_UP, SPLIT])
def test_empty_islands_get_an_op(flag):
    text = in_graph("""%a = @island {}
        %b:2 = @island { @yield %x : !t }
        %c:3 = @island { @yield %x, %y : !t, !t }""")
    module = transformed(text, f"{flag},tf-verify-for-export")
    assert nodes(module) == ["NoOp", "Identity", "IdentityN"]


def test_control_edges_are_worked_out_afresh():
    assert control_edges(transformed(in_island(WRITE_AND_READS), f"{SPLIT},{UPDATE}")) == [
        "AssignVariableOp>ReadVariableOp",
        "ReadVariableOp>fetch",
        "AssignAddVariableOp>fetch",
    ]


@pytest.mark.parametrize(
    ("text", "flag", "words"),
    [
        ("func.func @f() { return }", BREAK_UP, "must hold one graph"),
        ("func.func @f() { return }", "tf-verify-for-export", "needs a graph"),
        ("func.func private @f()", "tf-verify-for-export", "not one block"),
        (in_island(WRITE_AND_READS), "tf-verify-for-export", "must hold one op"),
        (in_graph("%s:3 = @Switch %x, %p : !t"), UPDATE, "TF1 control flow"),
    ],
)
def test_the_wrong_form_is_refused(text, flag, words):
    assert_rejected(text, words, flag)
