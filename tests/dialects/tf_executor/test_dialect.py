import pytest
from support.graphs import control_edges, in_graph, nodes
from support.mlir import assert_rejected, op_names, opt, parse, transformed

from tfbridge import ir

CONTROL = "%c = @ControlTrigger {}\n"


@pytest.mark.parametrize(
    ("node", "printed"),
    [
        ('%o:2 = @island(%c) wraps "tf.A"(%x) : (!t) -> !t', 'island(%0) wraps "tf.A"(%arg0)'),
        ("%o:3 = @island { @yield %x, %y : !t, !t } {a}", "%outputs:2, %control = "),
        ("%o:3 = @Switch %x, %p, %c : !t", "Switch %arg0, %arg4, %0 : tensor<f32>\n"),
        (
            "%o:3 = @Switch %x, %p : (!t, tensor<i1>) -> (tensor<*xf32>, !t, !c)",
            "-> (tensor<*xf32>, tensor<f32>, !tf_executor.control)",
        ),
        ("%o:3 = @Merge %x, %y, %c : !t", "%output, %value_index, %control = "),
        (
            "%m:3 = @Merge %x, %y : (!t, !t) -> (!t, tensor<*xi32>, !c)\n"
            "%o:4 = @_SwitchN %x, %m#1 of 3 (%c) : tensor<*xf32>",
            "%value_index of 3 (%0) : tensor<*xf32>\n",
        ),
        ('%o:2 = @Enter %x frame "a" parallel_iterations 10 : !t', 'frame "a" : tensor<f32>\n'),
        ('%o:2 = @Enter %x frame "a" parallel_iterations 2 constant : !t', "2 constant :"),
        ("%o:2 = @Exit %x, %c : tensor<*xf32>", "Exit %arg0, %0 : tensor<*xf32>\n"),
        ("%o:2 = @LoopCond %p : tensor<i1>", "LoopCond %arg4 : tensor<i1>\n"),
        (
            "%o:3 = @NextIteration.Source : !t\n@NextIteration.Sink[%o#1] %x, %c : !t",
            "Sink[%token] %arg0, %0 : tensor<f32>\n",
        ),
    ],
)
def test_nodes_survive_a_round_trip(node, printed):
    module = parse(in_graph(CONTROL + node))
    text = ir.to_text(module)
    assert printed in text
    assert ir.to_text(parse(text), generic=True) == ir.to_text(module, generic=True)


def test_an_island_keeps_a_location_of_its_own():
    text = in_graph('%c = @island { "tf.A"() : () -> () loc("a") } loc("b")')
    assert "wraps" not in opt(text)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ('"tf.A"() : () -> ()', "cannot stand directly"),
        ('%o = "@island"(%x) ({ @yield }) : (!t) -> !c', "takes 0 data operands"),
        ('"@island"() ({ @yield }) : () -> ()', "as its last result"),
        ('%o = "@island"() ({ @yield %x : !t }) : () -> !c', "1 value for 0 results"),
        ("%o:2 = @island { @yield %c : !c }", "gives a control"),
        ("@fetch %c, %x : !c, !t", "after a control operand"),
        ("%o:3 = @Switch %x, %y : (!t, !t) -> (!t, !t, !c)", "tensor of i1"),
        ("%o:3 = @Merge %x, %v : (!t, !r) -> (!t, tensor<i32>, !c)", "cannot forward"),
        (
            "%o:3 = @Merge %x : (!t) -> (tensor<!tf_type.f32ref>, tensor<i32>, !c)",
            "cannot make the reference",
        ),
        ("%o:1 = @_SwitchN %x, %y of 0 : !t", "outputs, not 0"),
        ('%o:2 = "@Enter"(%x) : (!t) -> (!t, !c)', "frame_name"),
        ("%o:3 = @NextIteration.Source : !t", "must give its token"),
        ("%o:3 = @NextIteration.Source : !r\n@NextIteration.Sink[%o#1] %x : !t", "to a source of"),
    ],
)
def test_faults_are_reported(node, words):
    assert_rejected(in_graph(CONTROL + node), words)


def test_a_graph_of_one_island_is_inlined():
    module = transformed(in_graph('%c = @island wraps "tf.A"() : () -> ()'), "canonicalize")
    assert op_names(module) == ["func.func", "tf.A", "func.return"]


def test_nodes_that_order_nothing_are_dropped():
    text = in_graph("""%t = @ControlTrigger {}
        %f:2 = @island { @yield %x : !t }
        %a = @island(%t) wraps "tf.A"(%f#0) : (!t) -> ()
        %e = @island(%a) {}
        %b = @island(%e) wraps "tf.B"() : () -> ()""")
    module = transformed(text, "canonicalize")
    assert (nodes(module), control_edges(module)) == (["A", "B"], ["A>B"])
