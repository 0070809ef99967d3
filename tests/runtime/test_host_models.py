"""Whole models that need the host."""

import numpy as np
import pytest
from support.graph_defs import Graph
from support.host import strings

import tfbridge
from tfbridge.dialects import tf
from tfbridge.partition.padding import bucket

pytestmark = pytest.mark.usefixtures("each_tier")

W = np.float32([[1, 2], [3, 4]])


def read(g, handle, dtype=np.float32, **more):
    return g.op("ReadVariableOp", handle, dtype=dtype, **more)


def numbers_model(finish=lambda g, y: y):
    """Parses strings, and multiplies them by the variable w."""
    g = Graph()
    text = g.placeholder("text", object, (None, 2))
    y = g.op("MatMul", g.op("StringToNumber", text), read(g, g.variable("w", W)), name="y")
    g.signature({"text": text}, {"y": finish(g, y)})
    return g


def serve(model, *rows):
    return model.signatures["serving_default"](text=strings(rows))["y"].tolist()


def loop(g, start, condition, body, **dtypes):
    test, work = g.function("test", **dtypes), g.function("work", **dtypes)
    test.returns(condition(test, *test.arguments))
    work.returns(*body(work, *work.arguments))
    return g.op("While", start, cond=test, body=work)


def test_clusters_share_the_models_variables(load, compilations):
    model = load(numbers_model(), tier="compiled")
    assert serve(model, ["1", "1"]) == [[4, 6]]
    model.variables["w"] = 2 * W
    assert serve(model, ["1", "0"]) == [[2, 4]]
    assert len(compilations) == 1


def test_clusters_come_back_from_the_disk_cache(load, compilations):
    assert serve(load(numbers_model(), tier="compiled"), ["1", "1"]) == serve(
        load(numbers_model(), tier="compiled"), ["1", "1"]
    )
    assert len(compilations) == 1


def test_batch_sizes_share_padded_programs(load, compilations):
    model = load(numbers_model(), tier="compiled")
    for count in [1, 2, 3, 4, *range(33, 49)]:
        rows = [[str(number), "0"] for number in range(count)]
        assert serve(model, *rows) == [[number, 2 * number] for number in range(count)]
    assert len(compilations) == 5


@pytest.mark.parametrize(
    ("finish", "expected"),
    [
        (lambda g, y: g.op("Sum", y, g.constant(0)), [20, 30]),
        (lambda g, y: g.op("MatMul", y, y, transpose_a=True), [[80, 120], [120, 180]]),
        (lambda g, y: g.op("Softmax", g.op("Sum", y, g.constant(1))), [0.2] * 5),
    ],
)
def test_rows_that_mix_are_not_padded(load, monkeypatch, finish, expected):
    monkeypatch.setattr("tfbridge.runtime.partitioned._EXACT_SHAPES", 0)
    np.testing.assert_allclose(serve(load(numbers_model(finish)), *[["1", "1"]] * 5), expected)


def test_past_its_budget_a_cluster_runs_in_numpy(load, compilations, monkeypatch):
    monkeypatch.setattr("tfbridge.runtime.partitioned._MOST_SHAPES", 1)
    model = load(numbers_model(lambda g, y: g.op("Sum", y, g.constant(0))), tier="compiled")
    assert [serve(model, *[["1", "1"]] * n) for n in (1, 2, 3)] == [[4, 6], [8, 12], [12, 18]]
    assert len(compilations) == 1


def test_buckets_waste_less_than_half():
    assert all(rows <= bucket(rows) < 1.5 * rows for rows in range(1, 3000))
    assert len(set(map(bucket, range(1, 257)))) == 16


def test_data_dependent_shapes_compile_nothing(load, compilations):
    g = Graph()
    x = g.placeholder("x", np.float32, (None,))
    kept = g.op("GatherNd", x, g.op("Where", g.op("Greater", x, g.constant(0.0))))
    function = load(g).prune([x], [kept])
    for count in range(5):
        assert function(np.float32([-1] + [2] * count))[0].tolist() == [2] * count
    assert not compilations


def test_without_the_host_all_its_ops_are_named(load):
    model = load(numbers_model(lambda g, y: g.op("AsString", y)), host_fallback=False)
    with pytest.raises(tfbridge.Error, match=r"(?s)fallback is off.*StringToNumber.*AsString"):
        serve(model, ["1", "1"])


def test_a_loop_whose_shapes_vary(load):
    g = Graph()
    x = g.placeholder("x", np.int32, (None,))
    y = loop(
        g,
        [x],
        lambda f, v: f.op("Less", f.op("Size", v), f.constant(5)),
        lambda f, v: [f.op("ConcatV2", [v, v], f.constant(0))],
        v=np.int32,
    )
    assert load(g).prune([x], [y])([1, 2])[0].tolist() == [1, 2] * 4
    with pytest.raises(tfbridge.Error):
        load(g, host_fallback=False).prune([x], [y])([1, 2])


def test_a_list_that_grows_without_a_bound(load):
    g = Graph()
    n, scalar = g.placeholder("n", np.int32, ()), g.constant([], np.int32)
    empty = g.op("EmptyTensorList", scalar, g.constant(-1), element_dtype=np.int32)
    _, halves = loop(
        g,
        [n, empty],
        lambda f, i, _: f.op("Greater", i, f.constant(0)),
        lambda f, i, kept: [
            f.op("FloorDiv", i, f.constant(2)),
            f.op("TensorListPushBack", kept, i),
        ],
        i=np.int32,
        kept=tf.variant,
    )
    stacked = g.op("TensorListStack", halves, scalar, element_dtype=np.int32)
    assert load(g).prune([n], [stacked])(20)[0].tolist() == [20, 10, 5, 2, 1]


def test_a_slice_that_runs_off_the_end(load):
    def add_three(f, i, total, x):
        end = f.op("AddV2", i, f.constant(3))
        part = f.op("StridedSlice", x, f.op("Pack", [i]), f.op("Pack", [end]), f.constant([1]))
        return [end, f.op("AddV2", total, f.op("Sum", part, f.constant(0))), x]

    g = Graph()
    x, zero = g.placeholder("x", np.int32, (None,)), g.constant(0)
    _, total, _ = loop(
        g,
        [zero, zero, x],
        lambda f, i, _, x: f.op("Less", i, f.op("Size", x)),
        add_three,
        **dict.fromkeys(("i", "total", "x"), np.int32),
    )
    assert load(g).prune([x], [total])([1, 2, 3, 4, 5])[0] == 15


def test_recursion_and_branches_of_different_shapes(load):
    countdown = load("""
    !n = tensor<i32>
    !v = tensor<?xi32>
    func.func @main(%n: !n) -> !v {
      %more = "tf.ToBool"(%n) : (!n) -> tensor<i1>
      %r = "tf.IfRegion"(%more) ({
        %one = "tf.Const"() {value = dense<1> : !n} : () -> !n
        %less = "tf.Sub"(%n, %one) : (!n, !n) -> !n
        %rest = func.call @main(%less) : (!n) -> !v
        %head = "tf.Pack"(%n) : (!n) -> tensor<1xi32>
        %axis = "tf.Const"() {value = dense<0> : !n} : () -> !n
        %all = "tf.ConcatV2"(%head, %rest, %axis) : (tensor<1xi32>, !v, !n) -> !v
        "tf.Yield"(%all) : (!v) -> ()
      }, {
        %none = "tf.Const"() {value = dense<> : tensor<0xi32>} : () -> tensor<0xi32>
        "tf.Yield"(%none) : (tensor<0xi32>) -> ()
      }) {is_stateless = true} : (tensor<i1>) -> !v
      return %r : !v
    }""")
    assert countdown(3)["output0"].tolist() == [3, 2, 1]
    with pytest.raises(tfbridge.Error, match="too deeply"):
        countdown(-1)


@pytest.mark.parametrize("ref", [False, True])
def test_a_string_variable_lasts_from_call_to_call(load, ref):
    g = Graph()
    word, handle = g.placeholder("word", object, ()), g.variable("log", strings("a"), ref=ref)
    old = g.op("Identity", handle) if ref else read(g, handle, object)
    longer = g.op("AddV2", old, word)
    done = g.op("Assign" if ref else "AssignVariableOp", handle, longer)
    model = load(g)
    append = model.prune([word], [longer], [done.partition(":")[0]])
    assert [append(each)[0].item() for each in "bc"] == [b"ab", b"abc"]
    assert model.variables["log"] == b"abc"


def test_writes_keep_their_order_across_host_and_cluster(load):
    g = Graph()
    text, w = g.placeholder("text", object, (2, 2)), g.variable("w", W)
    first = g.op("AssignVariableOp", w, g.op("StringToNumber", text))
    value = read(g, w, after=[first])
    second = g.op("AssignVariableOp", w, g.op("MatMul", value, value))
    spelled = g.op("AsString", g.op("Cast", read(g, w, after=[second]), DstT=np.int32))
    (got,) = load(g).prune([text], [spelled])([["2", "0"], ["0", "3"]])
    assert got.tolist() == [[b"4", b"0"], [b"0", b"9"]]


def test_results_do_not_alias_constants(load):
    g = Graph()
    words = g.constant(["a", "b"])
    function = load(g).prune([], [words])
    function()[0][0] = b"changed"
    assert function()[0].tolist() == [b"a", b"b"]


def vocabulary_model(g, path):
    table = g.op("HashTableV2", key_dtype=object, value_dtype=np.int64, shared_name="words")
    g.initializer(g.op("InitializeTableFromTextFileV2", table, path, key_index=-2, value_index=-1))
    text = g.placeholder("text", object, (None,))
    ids = g.op("LookupTableFindV2", table, text, g.constant(-1, np.int64))
    g.signature({"text": text}, {"y": ids})
    return g


def test_tables_are_filled_from_assets_once(load, tmp_path):
    g = Graph()
    model = load(vocabulary_model(g, g.asset("words.txt", b"no\nyes\n")))
    assert serve(model, "yes", "maybe") == [1, -1]
    (tmp_path / "model/assets/words.txt").unlink()
    assert serve(model, "no") == [0]


def test_a_file_elsewhere_must_be_allowed(load, tmp_path):
    (words := tmp_path / "words.txt").write_text("no\nyes\n")
    g = Graph()
    model = load(vocabulary_model(g, g.constant(str(words))))
    for _ in range(2):
        with pytest.raises(tfbridge.Error, match="outside the model's folder"):
            serve(model, "yes")
    assert serve(load(g, allow_paths=words), "yes") == [1]


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_a_checkpoint_may_not_link_outside(tmp_path, name):
    folder = numbers_model().save(tmp_path / "model")
    (folder / "variables" / name).rename(tmp_path / name)
    (folder / "variables" / name).symlink_to(tmp_path / name)
    with pytest.raises(tfbridge.Error, match="outside the model's folder"):
        tfbridge.load(folder).variables["w"]
    assert (tfbridge.load(folder, allow_paths=[tmp_path]).variables["w"] == W).all()


@pytest.mark.parametrize("host_fallback", [False, True])
def test_ops_that_reach_outside_are_refused_together(load, tmp_path, host_fallback):
    g = Graph()
    name = g.constant(str(tmp_path / "written"))
    write = g.op("WriteFile", name, g.op("PyFunc", [name], token="f", Tout=[object]))
    with pytest.raises(tfbridge.Error, match=r"(?s)PyFunc.*runs Python.*WriteFile.*writes files"):
        load(g, host_fallback=host_fallback).prune(targets=[write])()
    assert not (tmp_path / "written").exists()


def test_the_host_does_not_mix_up_variables_of_two_containers(load):
    g = Graph()
    first, second = (
        g.op("VarHandleOp", dtype=np.int32, shape=(), shared_name="v", container=each)
        for each in "ab"
    )
    writes = [g.op("AssignVariableOp", v, g.constant(n)) for n, v in enumerate((first, second))]
    text = g.op("AsString", g.op("ReadVariableOp", first, dtype=np.int32, after=writes))
    model = load(g)
    assert model.prune(fetches=[text])() == [b"0"]
    assert dict(model.variables) == {"a::v": 0, "b::v": 1}
