from support.dataflow import Dataflow, run
from support.mlir import op_names

from tfbridge import ir


def cleaned_up(g, *fetches):
    """The standard pipeline runs first, on the graph's own control flow."""
    module = g.module(*fetches)
    structuring = "tf-functionalize-control-flow,tf-executor-to-functional-conversion"
    ir.run_pipeline(module, f"tf-standard-pipeline,{structuring}")
    return module


def test_a_constant_stays_in_its_branch():
    g = Dataflow(2)
    (chosen,) = g.cond(
        g.less(*g.arguments),
        [],
        lambda pivot: [g.constant(1, pivot)],
        lambda pivot: [g.constant(2, pivot)],
    )
    module = cleaned_up(g, chosen)
    assert (run(module, 0, 1)[0], run(module, 1, 0)[0]) == ([1], [2])


def test_what_folds_to_a_constant_stays_in_its_loop():
    g = Dataflow(1)
    start = g.constant(-5)
    _, last = g.loop(
        [start, start],
        g.arguments,
        lambda _, i, x, n: g.less(i, n),
        lambda pivot, i, x, n: [g.op("AddV2", i, g.constant(1, pivot)), g.op("Rank", x)],
    )
    module = cleaned_up(g, last)
    assert "tf.Rank" not in op_names(module)
    assert (run(module, -5)[0], run(module, 3)[0]) == ([-5], [0])


def test_no_pin_is_left_where_no_input_was_lost():
    g = Dataflow(2)
    x, y = g.arguments
    module = g.module(*g.cond(g.less(x, y), [x], *[lambda pivot, x: [g.log(x)]] * 2))
    before = ir.to_text(module)
    ir.run_pipeline(module, "tfbridge-pin-islands")
    assert ir.to_text(module) != before
    ir.run_pipeline(module, "tfbridge-unpin-islands")
    assert ir.to_text(module) == before
