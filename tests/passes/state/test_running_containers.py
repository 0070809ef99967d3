import numpy as np
import pytest
from support.stateful import Program

from tfbridge import Error, load, mlir
from tfbridge.dialects import tf

FLOATS = {"element_dtype": np.float32}


@pytest.fixture
def g(tmp_path):
    return Program(tmp_path)


def new_list(g, count=None, limit=-1, dtype=np.float32):
    op, size = ("EmptyTensorList", limit) if count is None else ("TensorListReserve", count)
    return g.op(op, g.constant(-1), g.constant(size), element_dtype=dtype)


def stack(g, items):
    return g.op("TensorListStack", items, g.constant(-1), **FLOATS)


def pop(g, items, dtype=np.float32):
    return g.op("TensorListPopBack", items, g.constant(-1), element_dtype=dtype)


def as_float(f, i):
    return f.op("Cast", i, DstT=np.float32)


def push_counter(f, i, items):
    return [f.op("TensorListPushBack", items, as_float(f, i))], ()


@pytest.mark.parametrize("bad", [-1, 2])
def test_write_outside_a_list_is_an_error(g, bad):
    index = g.placeholder("i", np.int32)
    whole = stack(g, g.op("TensorListSetItem", new_list(g, 2), index, g.constant([1.0, 2.0])))
    assert g.run(whole, i=np.int32(1)) == [[[0, 0], [1, 2]]]
    with pytest.raises(Error, match=f"TensorListSetItem.*writes element {bad}"):
        g.run(whole, i=np.int32(bad))


def test_list_grows_with_a_counted_loop(g):
    (items,) = g.loop(g.placeholder("n", np.int32), push_counter, new_list(g))
    whole = stack(g, items)
    assert [g.run(whole, n=np.int32(n)) for n in (3, 0)] == [[[0, 1, 2]], [[]]]


def test_list_grows_by_index(g):
    def write(f, i, items):
        index = f.op("Mul", i, f.constant(2))
        grows = {"resize_if_index_out_of_bounds": True}
        return [f.op("TensorListSetItem", items, index, f.constant(7.0), **grows)], ()

    assert g.run(stack(g, *g.loop(g.constant(3), write, new_list(g, 0)))) == [[7, 0, 7, 0, 7]]


def data_dependent_loop(g, items):
    """Pushes until x, halved each time, is below one."""
    inputs = [g.placeholder("x", np.float32), items]

    def turn(f, x, items):
        return [f.op("Mul", x, f.constant(0.5)), f.op("TensorListPushBack", items, x)], ()

    test = g.body(lambda f, x, _: ([f.op("GreaterEqual", x, f.constant(1.0))], ()), inputs)
    return g.op("While", inputs, cond=test, body=g.body(turn, inputs))[1]


def test_list_without_a_bound_is_refused(g):
    _, last = pop(g, data_dependent_loop(g, new_list(g)))
    with pytest.raises(Error, match="XLA cannot grow a list"):
        g.run(last, x=np.float32(5))


def test_bounded_list_checks_both_ends(g):
    items = data_dependent_loop(g, new_list(g, limit=3))
    last, length, whole = pop(g, items)[1], g.op("TensorListLength", items), stack(g, items)
    assert g.run(last, length, x=np.float32(5)) == [1.25, 3]
    with pytest.raises(Error, match="needs a length of 4"):
        g.run(last, x=np.float32(8))
    with pytest.raises(Error, match="pops from an empty"):
        g.run(last, x=np.float32(0))
    with pytest.raises(Error, match="depends on the data"):
        g.run(whole, x=np.float32(5))


def test_resizing_does_not_bring_old_items_back(g):
    items = g.op("TensorListFromTensor", g.constant([1.0, 2.0, 3.0]), g.constant(-1))
    for size in (1, 4):
        items = g.op("TensorListResize", items, g.constant(size))
    assert g.run(stack(g, items)) == [[1, 0, 0, 0]]


def test_scatter_split_join_and_add(g):
    unknown, rows = g.constant(-1), g.constant([[1.0], [2.0]])
    scattered = g.op("TensorListScatterV2", rows, g.constant([2, 0]), unknown, unknown)
    pieces = g.op("TensorListSplit", g.constant([5.0, 6.0]), unknown, g.constant([1, 1], np.int64))
    both = g.op("TensorListConcatLists", scattered, pieces, **FLOATS)
    total = g.op("AddN", [both, both, g.op("ZerosLike", both)])
    joined = g.op("TensorListConcatV2", total, unknown, g.constant([], np.int64), **FLOATS)
    assert g.run(*joined) == [[4, 0, 2, 10, 12], [1] * 5]


def test_list_of_lists(g):
    outer = new_list(g, dtype=tf.variant)
    for count in (3, 1):
        outer = g.op(
            "TensorListPushBack", outer, *g.loop(g.constant(count), push_counter, new_list(g))
        )
    rest, short = pop(g, outer, tf.variant)
    _, long = pop(g, rest, tf.variant)
    assert g.run(g.op("TensorListLength", short), pop(g, long)[1]) == [1, 2]


def test_elements_of_two_shapes_are_refused(g):
    items = new_list(g)
    for item in ([1.0], [1.0, 2.0]):
        items = g.op("TensorListPushBack", items, g.constant(item))
    with pytest.raises(Error, match="must have one shape"):
        g.run(pop(g, items)[1])


@pytest.mark.parametrize("grows", [False, True])
def test_tensor_array_written_past_its_end(g, grows):
    array, flow = g.op("TensorArrayV3", g.constant(2), dtype=np.float32, dynamic_size=grows)

    def write(f, i, array, flow):
        return [array, f.op("TensorArrayWriteV3", array, i, as_float(f, i), flow)], ()

    _, flow = g.loop(g.constant(4), write, array, flow)
    everything = g.op("Range", g.constant(0), g.op("TensorArraySizeV3", array, flow), g.constant(1))
    whole = g.op("TensorArrayGatherV3", array, everything, flow, dtype=np.float32)
    if grows:
        assert g.run(whole) == [[0, 1, 2, 3]]
    else:
        with pytest.raises(Error, match="writes element 2"):
            g.run(whole)


def test_gradient_of_a_tensor_array_adds_up(g):
    array, flow = g.op("TensorArrayV3", g.constant(2), dtype=np.float32)
    for _ in range(2):
        gradient, flow = g.op("TensorArrayGradV3", array, flow, source="s")
        flow = g.op("TensorArrayWriteV3", gradient, g.constant(1), g.constant([1.0, 2.0]), flow)
    item = g.op("TensorArrayReadV3", gradient, g.constant(1), flow, dtype=np.float32)
    assert g.run(item) == [[2, 4]]


def test_stack_without_a_stated_bound(g):
    handle = g.op("StackV2", g.constant(-1), elem_type=np.float32)
    (handle,) = g.loop(
        g.constant(2), lambda f, i, s: ([s], [f.op("StackPushV2", s, as_float(f, i))]), handle
    )
    pops = []
    for _ in range(3):
        pops.append(g.op("StackPopV2", handle, elem_type=np.float32, after=pops))
    assert g.run(*pops[:2]) == [1, 0]
    with pytest.raises(Error, match="pops from an empty"):
        g.run(pops[2])


def test_optional_from_one_branch(g):
    optional = g.choose(
        g.placeholder("p", bool),
        lambda f, x: ([f.op("OptionalFromValue", [x])], ()),
        lambda f, x: ([f.op("OptionalNone")], ()),
        g.constant([1.0, 2.0]),
        results=[tf.variant],
    )
    value = g.op("OptionalGetValue", optional, output_types=[np.float32], output_shapes=[None])
    has_value = g.op("OptionalHasValue", optional)
    assert g.run(has_value, value, p=np.True_) == [True, [1, 2]]
    assert g.run(has_value, p=np.False_) == [False]


def test_loop_whose_shapes_vary_is_unrolled(g):
    def double(f, i, x):
        return [f.op("ConcatV2", [x, f.op("Neg", x)], f.constant(0))], ()

    assert g.run(*g.loop(g.constant(2), double, g.constant([1.0]))) == [[1, -1, -1, 1]]


@pytest.mark.parametrize(("names", "index"), [(["GPU", "CPU"], 1), (["TPU", "GPU"], 2)])
def test_device_index_is_the_cpus(g, names, index):
    assert g.run(g.op("DeviceIndex", device_names=names)) == [index]


def test_shapes_kept_for_a_gradient_are_known_where_they_are_read(g):
    x = g.placeholder("x", np.float32)

    def keep(f, i, shapes, x):
        return [f.op("TensorListPushBack", shapes, f.op("Shape", x)), x], ()

    def use(f, i, shapes, total):
        shapes, shape = pop(f, shapes, np.int32)
        return [shapes, f.op("AddV2", total, f.op("Fill", shape, as_float(f, i)))], ()

    shapes, _ = g.loop(g.constant(3), keep, new_list(g, dtype=np.int32), x)
    _, total = g.loop(g.constant(3), use, shapes, x)
    assert g.run(total, x=np.float32([1, 2])) == [[4, 5]]


MIXED = """
!f = tensor<2xf32>
!i = tensor<i32>
!r = tensor<!tf_type.resource>
!l = tensor<!tf_type.variant<tensor<2xf32>>>
!flow = tensor<f32>
func.func @main(%x: !f, %y: !f) -> (!f, !f, tensor<2x2xf32>, tensor<4xf32>, !i) {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %one = "tf.Const"() {value = dense<1> : !i} : () -> !i
  %two = "tf.Const"() {value = dense<2> : !i} : () -> !i
  %order = "tf.Const"() {value = dense<[1, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %shape = "tf.Const"() {value = dense<2> : tensor<1xi32>} : () -> tensor<1xi32>

  %s = "tf.StackV2"(%two) {elem_type = f32} : (!i) -> !r
  %0 = "tf.StackPushV2"(%s, %x) : (!r, !f) -> !f
  %1 = "tf.StackPushV2"(%s, %y) : (!r, !f) -> !f
  %top = "tf.StackPopV2"(%s) : (!r) -> !f
  %bottom = "tf.StackPopV2"(%s) : (!r) -> !f

  %l0 = "tf.EmptyTensorList"(%shape, %two) : (tensor<1xi32>, !i) -> !l
  %l1 = "tf.TensorListPushBack"(%l0, %top) : (!l, !f) -> !l
  %l2 = "tf.TensorListPushBack"(%l1, %bottom) : (!l, !f) -> !l
  %rows = "tf.TensorListStack"(%l2, %shape) : (!l, tensor<1xi32>) -> tensor<2x2xf32>

  %a, %f0 = "tf.TensorArrayV3"(%two) {dtype = f32} : (!i) -> (!r, !flow)
  %f1 = "tf.TensorArrayScatterV3"(%a, %order, %rows, %f0)
    : (!r, tensor<2xi32>, tensor<2x2xf32>, !flow) -> !flow
  %first = "tf.TensorArrayReadV3"(%a, %zero, %f1) : (!r, !i, !flow) -> !f
  %joined:2 = "tf.TensorArrayConcatV3"(%a, %f1) : (!r, !flow) -> (tensor<4xf32>, tensor<2xi64>)
  %size = "tf.TensorArraySizeV3"(%a, %f1) : (!r, !flow) -> !i

  %g, %f2 = "tf.TensorArrayGradV3"(%a, %f1) {source = "s"} : (!r, !flow) -> (!r, !flow)
  %f3 = "tf.TensorArrayWriteV3"(%g, %one, %x, %f2) : (!r, !i, !f, !flow) -> !flow
  %f4 = "tf.TensorArrayWriteV3"(%g, %one, %y, %f3) : (!r, !i, !f, !flow) -> !flow
  %sums = "tf.TensorArrayGatherV3"(%g, %order, %f4) : (!r, tensor<2xi32>, !flow) -> tensor<2x2xf32>
  return %top, %first, %sums, %joined#0, %size : !f, !f, tensor<2x2xf32>, tensor<4xf32>, !i
}"""


@pytest.mark.parametrize("options", ["", "{strict}"])
def test_strict_changes_no_value(options, tmp_path):
    module = mlir.parse(MIXED)
    for kind in ("stack", "tensor-array", "tensor-list"):
        mlir.run_pipeline(module, f"tf-{kind}-ops-decomposition{options}")
    (path := tmp_path / "model.mlir").write_text(mlir.to_text(module))
    signature = load(path, host_fallback=False).signatures["serving_default"]
    x, y = signature.inputs
    results = [each.tolist() for each in signature(**{x: [1, 2], y: [10, 20]}).values()]
    assert results == [[10, 20], [1, 2], [[11, 22], [0, 0]], [1, 2, 10, 20], 2]


SPLIT_AND_SCATTER = """
!i = tensor<i32>
!r = tensor<!tf_type.resource>
!flow = tensor<f32>
!rows = tensor<2x1xf32>
func.func @main(%x: tensor<2xf32>) -> (!rows, !rows) {
  %two = "tf.Const"() {value = dense<2> : !i} : () -> !i
  %all = "tf.Const"() {value = dense<[0, 1]> : tensor<2xi32>} : () -> tensor<2xi32>
  %twice = "tf.Const"() {value = dense<1> : tensor<2xi32>} : () -> tensor<2xi32>
  %lengths = "tf.Const"() {value = dense<1> : tensor<2xi64>} : () -> tensor<2xi64>
  %a, %f0 = "tf.TensorArrayV3"(%two) {dtype = f32} : (!i) -> (!r, !flow)
  %f1 = "tf.TensorArraySplitV3"(%a, %x, %lengths, %f0)
    : (!r, tensor<2xf32>, tensor<2xi64>, !flow) -> !flow
  %rows = "tf.TensorArrayGatherV3"(%a, %all, %f1) : (!r, tensor<2xi32>, !flow) -> !rows
  %g, %f2 = "tf.TensorArrayGradV3"(%a, %f1) {source = "s"} : (!r, !flow) -> (!r, !flow)
  %f3 = "tf.TensorArrayScatterV3"(%g, %twice, %rows, %f2)
    : (!r, tensor<2xi32>, !rows, !flow) -> !flow
  %f4 = "tf.TensorArraySplitV3"(%g, %x, %lengths, %f3)
    : (!r, tensor<2xf32>, tensor<2xi64>, !flow) -> !flow
  %sums = "tf.TensorArrayGatherV3"(%g, %all, %f4) : (!r, tensor<2xi32>, !flow) -> !rows
  return %rows, %sums : !rows, !rows
}"""


@pytest.mark.parametrize("options", ["", "{strict}"])
def test_a_split_or_a_scatter_adds_only_to_a_gradient(options, tmp_path):
    module = mlir.parse(SPLIT_AND_SCATTER)
    mlir.run_pipeline(module, f"tf-tensor-array-ops-decomposition{options}")
    (path := tmp_path / "model.mlir").write_text(mlir.to_text(module))
    signature = load(path, host_fallback=False).signatures["serving_default"]
    assert np.signbit(next(iter(signature(np.float32([-0.0, 1])).values()))[0, 0])
    rows, sums = signature(np.float32([1, 10])).values()
    assert (rows.tolist(), sums.tolist()) == ([[1], [10]], [[1], [21]])
