import random

import pytest
from support.dataflow import BOOL, INT, Dataflow, run
from support.mlir import assert_rejected, assert_unchanged, op_names, transformed

from tfbridge import Error, ir
from tfbridge.dialects import tf_executor

FLAG = "tf-functionalize-control-flow"


def structured(g, *fetches):
    module = g.module(*fetches)
    for flag in (FLAG, "tf-executor-to-functional-conversion"):
        ir.run_pipeline(module, flag)
        ir.verify(module)
    return module


def count_up(g, limit, body):
    """A loop over i from 0 that also carries one value, starting at 0."""
    zero = g.constant(0)
    return g.loop(
        [zero, zero],
        [limit],
        lambda _, i, x, n: g.less(i, n),
        lambda pivot, i, x, n: [g.op("AddV2", i, g.constant(1, pivot)), body(pivot, i, x)],
    )[1]


def test_a_graph_of_islands_is_left_alone():
    text = """func.func @f() {
      tf_executor.graph {
        %a = tf_executor.island wraps "tf.A"() : () -> ()
        tf_executor.fetch %a : !tf_executor.control
      }
      return
    }"""
    assert_unchanged(text, FLAG)


def test_all_outputs_of_a_conditional_share_one_op():
    g = Dataflow(2)
    x, y = g.arguments
    ordered = g.cond(g.less(x, y), [x, y], lambda _, a, b: [a, b], lambda _, a, b: [b, a])
    module = structured(g, *ordered)
    assert op_names(module).count("tf.IfRegion") == 1
    assert run(module, 5, 3)[0] == run(module, 3, 5)[0] == [3, 5]


def test_a_case_and_its_value_index():
    g = Dataflow(2)
    x, index = g.arguments
    a, b, c, _ = g.node("_SwitchN", [x, index], INT, INT, INT, num_outs=3)
    module = structured(g, *g.merge(g.op("AddV2", c, c), a, g.op("Sub", b, b)))
    assert [run(module, 4, n)[0] for n in (0, 1, 2, 9)] == [[4, 1], [0, 2], [8, 0], [8, 0]]


def test_a_branch_with_only_an_effect_runs_when_it_is_taken():
    g = Dataflow(2)
    x, y = g.arguments
    guarded = g.log(g.switch(x, g.less(x, y))[1])
    module = structured(g, guarded.op.results[-1])
    assert (run(module, 1, 2)[1], run(module, 2, 1)[1]) == ([1], [])


def test_a_later_conditional_uses_a_value_from_an_earlier_branch():
    g = Dataflow(2)
    x, y = g.arguments
    predicate = g.less(x, y)
    false, true = g.switch(x, predicate)
    kept = g.log(true)
    first = g.merge(false, kept)[0]
    false, true = g.switch(g.op("AddV2", first, y), g.identity(predicate))
    module = structured(g, g.merge(false, g.op("AddV2", true, kept))[0])
    assert (run(module, 1, 10), run(module, 10, 1)) == (([12], [1]), ([11], []))


def test_a_branch_that_contradicts_its_enclosing_one_is_dropped():
    g = Dataflow(2)
    x, y = g.arguments
    predicate = g.less(x, y)
    false, true = g.switch(x, predicate)
    never, always = g.switch(true, predicate)
    module = structured(g, g.merge(false, g.merge(g.log(never), always)[0])[0])
    assert "tf.Log_" not in op_names(module)


def test_a_loop_in_a_branch_tests_the_branchs_predicate_again():
    g = Dataflow(2)
    x, y = g.arguments
    predicate = g.less(x, y)
    false, true = g.switch(x, predicate)

    def body(_, i, n, step, again):
        return [g.op("AddV2", i, g.switch(step, again)[1])]

    (end,) = g.loop([true], [y, true, predicate], lambda _, i, n, *rest: g.less(i, n), body)
    module = structured(g, g.merge(false, end)[0])
    assert (run(module, 3, 10)[0], run(module, 7, 1)[0]) == ([12], [7])


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_test_of_a_value_index_is_the_predicate_of_its_merge(wanted):
    g = Dataflow(2)
    x, y = g.arguments
    sides = g.switch(x, g.less(x, y))
    chosen = g.op("Equal", g.merge(*sides)[1], g.constant(wanted), type=BOOL)
    module = structured(g, g.merge(g.switch(y, chosen)[1], sides[1 - wanted])[0])
    assert run(module, 1, 2)[0] == run(module, 2, 1)[0] == [1 + wanted]


def test_a_control_trigger_waits_for_a_branch_without_joining_it():
    g = Dataflow(1)

    def body(pivot, i, x):
        maybe = g.log(g.switch(i, g.less(i, g.constant(2, pivot)))[1])
        (trigger,) = g.node("ControlTrigger", [maybe.op.results[-1]])
        return g.log(g.constant(-1, pivot), after=[trigger])

    assert run(structured(g, count_up(g, g.arguments[0], body)), 3)[1] == [0, -1, 1, -1, -1]


@pytest.mark.parametrize("has_effect", [False, True])
def test_the_body_uses_a_value_of_the_condition(has_effect):
    g = Dataflow(1)
    doubled = []

    def test(_, i, n):
        doubled.append((g.log if has_effect else g.identity)(g.op("AddV2", i, i)))
        return g.less(i, n)

    def body(pivot, i, n):
        return [g.identity(doubled[0], after=[pivot])]

    module = structured(g, *g.loop([g.constant(1)], g.arguments, test, body))
    assert run(module, 5) == ([8], [2, 4, 8, 16] if has_effect else [])


def test_a_loop_merge_says_whether_it_is_the_first_iteration():
    g = Dataflow(1)

    def body(pivot, i, x):
        merge = i.op.body.first.operands[0].op.operands[0].op
        return g.log(merge.results[1], after=[pivot])

    assert run(structured(g, count_up(g, g.arguments[0], body)), 3)[1] == [0, 1, 1]


def test_a_pruned_loop_keeps_only_the_variables_that_matter():
    g = Dataflow(1)
    count = count_up(g, g.arguments[0], lambda _, i, x: g.log(x)).op.previous.results[0]
    module = g.module(count)
    ir.run_pipeline(
        module, f"tf-executor-graph-pruning,{FLAG},tf-executor-to-functional-conversion"
    )
    assert run(module, 4) == ([4], [])


def test_control_edges_survive_between_islands():
    g = Dataflow(2)
    x, y = g.arguments
    first = g.log(x)
    false, true = g.switch(y, g.less(x, y))
    module = g.module(g.merge(false, g.log(true, after=[first]))[0])
    ir.run_pipeline(module, FLAG)
    island = next(module.walk("tf.IfRegion")).parent_op
    assert [tf_executor.wrapped_op(value.op).name for value in island.operands] == ["tf.Log_"]


def test_a_reference_is_read_where_a_switch_drops_it():
    module = transformed(
        """func.func @f(%v: tensor<!tf_type.f32ref>, %p: tensor<*xi1>) -> tensor<*xf32> {
          %r = tf_executor.graph {
            %s:3 = tf_executor.Switch %v, %p : (tensor<!tf_type.f32ref>, tensor<*xi1>)
                -> (tensor<f32>, tensor<!tf_type.f32ref>, !tf_executor.control)
            %m:3 = tf_executor.Merge %s#0, %s#1 : (tensor<f32>, tensor<!tf_type.f32ref>)
                -> (tensor<*xf32>, tensor<i32>, !tf_executor.control)
            tf_executor.fetch %m#0 : tensor<*xf32>
          }
          return %r : tensor<*xf32>
        }""",
        FLAG,
    )
    conditional = next(module.walk("tf.IfRegion"))
    assert conditional.operand_types == [BOOL]
    true, false = (region.entry.first.operands[0].type for region in conditional.regions)
    assert (str(true), str(false)) == ("tensor<!tf_type.f32ref>", "tensor<f32>")


def random_program(rng, depth):
    """Statements over three variables: (kind, i, j, inner programs...)."""
    kinds = ["add", "sub", "log", *["if", "for"] * bool(depth)]
    program = [(rng.choice(kinds), rng.randrange(3), rng.randrange(3)) for _ in range(3)]
    inner = {"if": 2, "for": 1}
    return [
        (*s, *(random_program(rng, depth - 1) for _ in range(inner.get(s[0], 0)))) for s in program
    ]


def interpret(program, state, log):
    for kind, i, j, *inner in program:
        if kind == "log":
            log.append(state[i])
        elif kind == "if":
            interpret(inner[state[i] >= state[j]], state, log)
        elif kind == "for":
            for _ in range(j):
                interpret(inner[0], state, log)
        else:
            state[i] += state[j] if kind == "add" else -state[j]
    return state


def build(g, program, last, *state):
    """Returns the variables after a token that orders the effects."""
    state = list(state)
    for kind, i, j, *inner in program:
        parts = [lambda _, *values, part=part: build(g, part, *values) for part in inner]
        if kind == "log":
            last = g.constant(0, g.log(state[i], after=[last]))
        elif kind == "if":
            last, *state = g.cond(g.less(state[i], state[j]), [last, *state], *parts)
        elif kind == "for":
            _, last, *state = g.loop(
                [g.constant(0, last), last, *state],
                [g.constant(j, last)],
                lambda _, n, *rest: g.less(n, rest[-1]),
                lambda pivot, n, *rest, body=parts[0]: [
                    g.op("AddV2", n, g.constant(1, pivot)),
                    *body(pivot, *rest[:-1]),
                ],
            )
        else:
            state[i] = g.op("AddV2" if kind == "add" else "Sub", state[i], state[j])
    return [last, *state]


@pytest.mark.parametrize("seed", range(25))
def test_any_nesting_computes_what_the_program_says(seed):
    rng = random.Random(seed)
    program, g = random_program(rng, 3), Dataflow(3)
    module = structured(g, *build(g, program, g.constant(0), *g.arguments))
    for _ in range(4):
        state, log = [rng.randint(-5, 5) for _ in range(3)], []
        assert run(module, *state) == ([0, *interpret(program, list(state), log)], log)


def conditional_fetch(g, x):
    return g.switch(x, g.less(x, x))[1]


def partial_merge(g, x):
    return g.merge(*g.node("_SwitchN", [x, x], INT, INT, INT, num_outs=3)[:2])[0]


def no_loop_cond(g, x):
    return g.node("Exit", [g.enter(x, "a", constant=True)], INT)[0]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (conditional_fetch, "in one branch of a conditional only"),
        (partial_merge, "has no input for some branches"),
        (no_loop_cond, "needs one LoopCond"),
        (lambda g, x: g.enter(x, "a"), "from inside the loop 'a'"),
        (lambda g, x: g.op("AddV2", g.enter(x, "a"), g.constant(1)), "and the top level"),
        (lambda g, x: g.node("Exit", [x], INT)[0], "no Enter leads to it"),
    ],
)
def test_what_cannot_be_structured(make, words):
    g = Dataflow(1)
    with pytest.raises(Error, match=words):
        structured(g, make(g, g.arguments[0]))


def test_an_error_names_the_node():
    text = """func.func @f(%x: tensor<i32>) {
      tf_executor.graph { %e:2 = tf_executor.Exit %x : tensor<i32> loc("rnn/Exit_2") }
      return
    }"""
    assert_rejected(text, "rnn/Exit_2", FLAG)
