import numpy as np
import pytest
from support.stateful import Program

from tfbridge import Error


@pytest.fixture
def g(tmp_path):
    return Program(tmp_path)


def variable(g, name, value=None):
    """The handle, and the op that gives it its first value."""
    handle = g.op("VarHandleOp", name=name, dtype=np.float32, shape=np.shape(value))
    return handle, g.op("AssignVariableOp", handle, g.constant(value or 0.0))


def read(g, handle, after=()):
    return g.op("ReadVariableOp", handle, dtype=np.float32, after=after)


def add(g, handle, amount):
    return g.op("AssignAddVariableOp", handle, g.constant(amount))


def test_writes_in_a_loop_persist(g):
    v, init = variable(g, "v", 1.0)
    (done,) = g.loop(g.placeholder("n", np.int32), lambda f, i, v: ([v], [add(f, v, 2.0)]), v)
    value = read(g, done)
    g.run(targets=[init])
    assert [g.run(value, n=np.int32(n)) for n in (3, 0, 1)] == [[7], [7], [9]]


def test_write_in_one_branch(g):
    v, init = variable(g, "v", 1.0)
    chosen = g.choose(
        g.placeholder("p", bool),
        lambda f, v: ([f.constant(0.0)], [add(f, v, 2.0)]),
        lambda f, v: ([read(f, v)], ()),
        v,
    )
    value = read(g, v, [chosen])
    g.run(targets=[init])
    assert [g.run(chosen, value, p=np.bool_(p)) for p in (False, True)] == [[1, 1], [0, 3]]


def test_write_in_the_condition_of_a_loop(g):
    v, init = variable(g, "v")

    def test(f, v):
        return [f.op("Less", read(f, v, [step := add(f, v, 1.0)]), f.constant(2.5))], [step]

    loop = g.op("While", [v], cond=g.body(test, [v]), body=g.body(lambda f, v: ([v], ()), [v]))
    value = read(g, loop)
    g.run(targets=[init])
    assert [g.run(value), g.run(value)] == [[3], [4]]


def test_assignment_may_change_the_shape(g):
    v, init = variable(g, "v", [1.0])
    grow = g.op("AssignVariableOp", v, g.op("Tile", read(g, v), g.constant([2])))
    value = read(g, v, [grow])
    g.run(targets=[init])
    assert [g.run(value), g.run(value)] == [[[1] * 2], [[1] * 4]]


def test_update_does_not_broadcast(g):
    v, init = variable(g, "v", [1.0, 2.0])
    step = add(g, v, [1.0])
    g.run(targets=[init])
    with pytest.raises(Error, match="AssignAddVariableOp"):
        g.run(targets=[step])


def test_initialization_is_told_truly(g):
    v, init = variable(g, "v", 5.0)
    before, after = g.op("VarIsInitializedOp", v), g.op("VarIsInitializedOp", v, after=[init])
    guarded = g.choose(
        before, lambda f, v: ([read(f, v)], ()), lambda f, v: ([f.constant(-1.0)], ()), v
    )
    plain = read(g, v)
    assert g.run(before, guarded) == [False, -1]
    with pytest.raises(Error, match="before it has a value"):
        g.run(plain)
    assert g.run(after) == [True]
    assert g.run(before, guarded) == [True, 5]


@pytest.mark.parametrize(
    ("op", "expected"),
    [("Add", [13, 10]), ("Mul", [20, 10]), ("Update", [2, 10]), ("Div", [5, 10])],
)
def test_scatter_with_a_repeated_index(g, op, expected):
    v, init = variable(g, "v", [10.0, 10.0])
    step = g.op(f"ResourceScatter{op}", v, g.placeholder("i", np.int32), g.constant([1.0, 2.0]))
    value, untouched = read(g, v, [step]), read(g, v)
    g.run(targets=[init])
    with pytest.raises(Error, match="ResourceScatter"):
        g.run(value, i=np.int32([0, 2]))
    assert g.run(untouched) == [[10, 10]]
    assert g.run(value, i=np.int32([0, 0])) == [expected]


def test_sparse_update_takes_repeated_rows_in_turn(g):
    (v, init), (accum, init_accum) = variable(g, "v", [0.0, 0.0]), variable(g, "a", [0.0, 0.0])
    operands = map(g.constant, (1.0, [1.0, 1.0], [1, 1], 0.5))
    value = read(g, v, [g.op("ResourceSparseApplyMomentum", v, accum, *operands)])
    g.run(targets=[init, init_accum])
    assert g.run(value) == [[0, -2.5]]


def test_a_negative_rate_is_refused_where_tensorflow_refuses_it(g):
    (v, init), (accum, init_accum) = variable(g, "v", [1.0]), variable(g, "a", [1.0])
    rest = map(g.constant, (0.0, 0.0, [1.0]))
    step = g.op("ResourceApplyProximalAdagrad", v, accum, g.placeholder("lr", np.float32), *rest)
    g.run(targets=[init, init_accum])
    with pytest.raises(Error, match="lr above 0"):
        g.run(targets=[step], lr=np.float32(-1))


def test_an_assignment_is_validated_though_it_is_the_first_access(g):
    v, init = variable(g, "v", [1.0, 2.0])
    write = g.op("AssignVariableOp", v, g.placeholder("x", np.float32), validate_shape=True)
    value = read(g, v)
    g.run(targets=[init])
    with pytest.raises(Error, match="shape"):
        g.run(targets=[write], x=np.float32([1, 2, 3]))
    assert g.run(value) == [[1, 2]]


def test_a_variable_with_no_value_takes_any_shape(g):
    v, _ = variable(g, "v", [1.0, 2.0])
    write = g.op("AssignVariableOp", v, g.placeholder("x", np.float32), validate_shape=True)
    value = read(g, v)
    g.run(targets=[write], x=np.float32([1, 2, 3]))
    assert g.run(value) == [[1, 2, 3]]


def test_reference_is_read_when_its_consumer_runs(g):
    v = g.op("VariableV2", name="v", dtype=np.float32, shape=(2,))
    is_set, init = g.op("IsVariableInitialized", v), g.op("Assign", v, g.constant([1.0, 2.0]))
    early = g.op("Neg", v)
    step = g.op("ApplyGradientDescent", v, g.constant(0.5), v, after=[early])
    late = g.op("Neg", g.op("RefIdentity", step))
    wrong = g.op("Assign", v, g.constant([1.0]))
    assert g.run(is_set) == [False]
    assert g.run(init) == [[1, 2]]
    assert g.run(early, late, v) == [[-1, -2], [-0.5, -1], [0.5, 1]]
    with pytest.raises(Error, match="shape"):
        g.run(wrong)


def test_a_copy_of_a_reference_sees_the_writes_that_its_consumer_waits_for(g):
    v = g.op("VariableV2", name="v", dtype=np.float32, shape=())
    init, copy = g.op("Assign", v, g.constant(3.0)), g.op("Identity", v)
    square = g.op("Assign", v, g.op("Mul", copy, copy))
    late = g.op("Neg", copy, after=[square])
    g.run(init)
    assert g.run(late, copy) == [-9, 9]


def test_a_copy_of_a_reference_outlives_a_change_of_size(g):
    v = g.op("VariableV2", name="v", dtype=np.float32, shape=None)
    init, copy = g.op("Assign", v, g.constant([3.0]), validate_shape=False), g.op("Identity", v)
    grow = g.op("Assign", v, g.op("Tile", copy, g.constant([2])), validate_shape=False)
    late = g.op("Neg", copy, after=[grow])
    g.run(init)
    assert g.run(late) == [[-3]]


def test_a_conditional_tests_a_reference_after_the_write_that_it_waits_for(g):
    v = g.op("VariableV2", name="v", dtype=bool, shape=())
    init, copy = g.op("Assign", v, g.constant(False)), g.op("Identity", v)
    write = g.op("Assign", v, g.placeholder("p", bool))
    pivots = g.op("Switch", copy, copy, after=[write])
    sides = g.op("Switch", g.constant(2.0), g.op("Identity", copy, after=[write]))
    ends = [
        g.op(name, side, after=[g.op("Identity", pivot)])
        for name, side, pivot in zip(("Neg", "Square"), sides, pivots, strict=True)
    ]
    chosen = g.op("Merge", ends)[0]
    g.run(init)
    assert [g.run(chosen, p=np.bool_(p)) for p in (True, False)] == [[4], [-2]]


def test_temporary_variable(g):
    v = g.op("TemporaryVariable", dtype=np.float32, shape=(2,), var_name="t")
    v = g.op(
        "ScatterAdd", g.op("Assign", v, g.constant([1.0, 2.0])), *map(g.constant, ([1], [5.0]))
    )
    assert g.run(g.op("DestroyTemporaryVariable", v, var_name="t")) == [[1, 7]]
