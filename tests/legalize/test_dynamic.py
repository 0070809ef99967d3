"""What `xla-legalize-tf` does with open sizes, feeds, collectives and stateful random ops."""

import jax
import numpy as np
import pytest
from support.flow import expand
from support.mlir import assert_rejected, op_names, opt, parse, transformed
from support.refining import run_refined

from tfbridge import ir
from tfbridge.dialects import func
from tfbridge.dialects.tf import traits
from tfbridge.formats.real_mlir import real_context, to_real
from tfbridge.legalize.dynamic import dynamic_lowerings
from tfbridge.legalize.services import can_lower
from tfbridge.passes.state.seed_random_ops import SEEDED

PLAIN, FALLBACK = "xla-legalize-tf", "xla-legalize-tf{use-tf2xla-fallback}"


def one_op(name, operands, results, attributes=""):
    """Types are written as `?x3xf32`. An operand that is a pair is a constant and its type."""
    lines, arguments, types = [], [], []
    for number, operand in enumerate(operands):
        value, type = operand if isinstance(operand, tuple) else (None, operand)
        types.append(type := f"tensor<{type}>")
        if value is None:
            arguments.append(f"%x{number}: {type}")
        else:
            lines.append(
                f'%x{number} = "tf.Const"() {{value = dense<{value}> : {type}}} : () -> {type}'
            )
    given = ", ".join(f"tensor<{each}>" for each in results)
    names = ", ".join(f"%y{number}" for number in range(len(results)))
    used = ", ".join(f"%x{number}" for number in range(len(operands)))
    lines.append(
        f'{names} = "tf.{name}"({used}) {{{attributes}}} : ({", ".join(types)}) -> ({given})'
    )
    body = "\n".join(lines)
    return f"func.func @main({', '.join(arguments)}) -> ({given}) {{\n{body}\nreturn {names} : {given}}}"


def lowered(text, pipeline=PLAIN):
    module = transformed(text, pipeline)
    with real_context():
        assert to_real(module).operation.verify()
    return module


def ones(*shape):
    return np.ones(shape, np.float32)


def test_every_op_on_the_list_has_a_lowering():
    others = {*dynamic_lowerings().names(), *SEEDED}
    assert [name for name in traits.LOWERS_WITHOUT_FALLBACK - others if not can_lower(name)] == []


@pytest.mark.parametrize("name", ["AddV2", "FloorMod"])
def test_open_sizes_broadcast_either_way_or_fail(name):
    module = lowered(one_op(name, ["?xf32", "?xf32"], ["?xf32"]))
    for left, right in [(1, 3), (3, 1), (3, 3), (0, 1)]:
        assert run_refined(module, ones(left), ones(right))[0].shape == (left and 3,)
    with pytest.raises(jax.errors.JaxRuntimeError):
        run_refined(module, ones(2), ones(3))


@pytest.mark.parametrize(
    ("text", "good", "bad", "words"),
    [
        (
            one_op("MatMul", ["?x?xf32", "?x?xf32"], ["?x?xf32"]),
            [(2, 3), (3, 4)],
            [(2, 3), (1, 4)],
            "needs size 0 of operand 1 to be {0}, but it is {1}",
        ),
        (
            one_op("ReluGrad", ["?xf32", "?xf32"], ["?xf32"]),
            [(2,)] * 2,
            [(2,), (1,)],
            "needs size 0",
        ),
        (one_op("ArgMax", ["?xf32", (0, "i32")], ["i64"]), [(1,)], [(0,)], "1 or more"),
        (one_op("Split", [(0, "i32"), "?xf32"], ["?xf32"] * 2), [(2,)], [(5,)], "multiple of 2"),
        (
            one_op(
                "MaxPoolGrad",
                ["1x?x1x1xf32"] * 3,
                ["1x?x1x1xf32"],
                'ksize = [1, 3, 1, 1], strides = [1, 2, 1, 1], padding = "VALID"',
            ),
            [(1, 6, 1, 1), (1, 2, 1, 1), (1, 2, 1, 1)],
            [(1, 7, 1, 1), (1, 2, 1, 1), (1, 2, 1, 1)],
            "needs size 1 of operand 1",
        ),
        (
            one_op(
                "AvgPoolGrad",
                [([1, 5, 1, 2], "4xi32"), "?x?x?x?xf32"],
                ["1x5x1x2xf32"],
                'ksize = [1, 2, 1, 1], strides = [1, 2, 1, 1], padding = "SAME"',
            ),
            [(1, 3, 1, 2)],
            [(1, 2, 1, 2)],
            "needs size 3 of operand 1",
        ),
        (
            one_op(
                "Conv2D",
                ["1x?x1x1xf32", "?x1x1x1xf32"],
                ["1x?x1x1xf32"],
                'strides = [1, 1, 1, 1], padding = "VALID"',
            ),
            [(1, 4, 1, 1), (3, 1, 1, 1)],
            [(1, 2, 1, 1), (4, 1, 1, 1)],
            "too large for a dimension",
        ),
        (
            one_op("RFFT", ["?xf32", ([4], "1xi32")], ["3xcomplex<f32>"]),
            [(4,)],
            [(3,)],
            "being 4 or more",
        ),
    ],
    ids=[
        "tied",
        "never broadcast",
        "not empty",
        "divisible",
        "a quotient",
        "of a constant",
        "open filter",
        "long enough",
    ],
)
def test_what_the_lowering_takes_for_granted_is_asserted(text, good, bad, words):
    module = lowered(text)
    assert words in opt(text, PLAIN)
    assert run_refined(module, *(ones(*each) for each in good))
    with pytest.raises(jax.errors.JaxRuntimeError):
        run_refined(module, *(ones(*each) for each in bad))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (one_op("Squeeze", ["?x1xf32"], ["*xf32"]), "with open sizes"),
        (one_op("Sum", ["2x3xf32", "i32"], ["?xf32"]), "value of operand 1"),
        (
            one_op("MatrixDiagPartV3", ["?x?xf32", (0, "i32"), "f32"], ["?xf32"]),
            "with open sizes",  # Its kernel could do a square matrix, but the op needs none.
        ),
        (one_op("Abs", ["*xf32"], ["*xf32"]), "known rank"),
        (one_op("BesselI0e", ["?xf32"], ["?xf32"]), "only with use-tf2xla-fallback"),
    ],
)
def test_what_cannot_be_known_is_refused(text, words):
    assert_rejected(text, words, PLAIN)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (one_op("Acos", ["*xf32"], ["*xf32"]), "chlo.acos"),
        (one_op("Shape", ["*xf32"], ["?xi32"]), "shape.shape_of"),
        (one_op("InfeedDequeueTuple", [], ["2xf32", "i32"]), "stablehlo.infeed"),
        (one_op("RandomUniform", ["2xi32"], ["?x?xf32"]), "stablehlo.rng"),
        (one_op("RandomShuffle", ["4xf32"], ["4xf32"]), "stablehlo.rng"),
        (one_op("Range", ["f32"] * 3, ["?xf32"]), "stablehlo.dynamic_iota"),
        (one_op("Softmax", ["?x3xf32"], ["?x3xf32"]), "stablehlo.dynamic_broadcast_in_dim"),
        (
            one_op(
                "CollectiveReduceV2",
                ["?xf32", (2, "i32"), (0, "i32"), (0, "i32")],
                ["?xf32"],
                'merge_op = "Add", final_op = "Div"',
            ),
            "stablehlo.all_reduce",
        ),
    ],
)
def test_static_only_leaves_what_is_dynamic(text, expected):
    assert expected in op_names(transformed(text, PLAIN))
    assert_rejected(text, "cannot lower", "xla-legalize-tf{use-tf2xla-fallback static-only}")


@pytest.mark.parametrize("length", [1, 2, 7, 64, 1009])
def test_a_fourier_transform_may_have_an_open_length(length):
    module = lowered(one_op("FFT", ["2x?xcomplex<f32>"], ["2x?xcomplex<f32>"]))
    x = (np.random.default_rng(0).normal(size=(2, length, 2)) @ [1, 1j]).astype(np.complex64)
    np.testing.assert_allclose(run_refined(module, x)[0], np.fft.fft(x), atol=2e-4)


@pytest.mark.parametrize("type", ["2x3xf32", "?x3xf32"])
def test_a_sharding_becomes_the_custom_call_that_xla_reads(type):
    text = one_op(
        "XlaSharding", [type], [type], '_XlaSharding = "{replicated}", unspecified_dims = [1]'
    )
    [call] = (module := lowered(text)).walk("stablehlo.custom_call")
    assert call.attributes["call_target_name"] == "Sharding"
    assert call.attributes["mhlo.sharding"] == "{replicated}"
    assert call.attributes["backend_config"] == "unspecified_dims=[1]"
    np.testing.assert_array_equal(run_refined(module, ones(2, 3))[0], ones(2, 3))


def test_a_product_of_sizes_can_be_refined():
    text = expand("""func.func @main(%x: <?x?xf32>) -> <?xf32> {
      %zero = "tf.Const"() {value = dense<0> : <i32>} : () -> <i32>
      %shape = "tf.Shape"(%x) : (<?x?xf32>) -> <2xi32>
      %sizes:2 = "tf.Split"(%zero, %shape) : (<i32>, <2xi32>) -> (<1xi32>, <1xi32>)
      %count = "tf.Mul"(%sizes#0, %sizes#1) : (<1xi32>, <1xi32>) -> <1xi32>
      %flat = "tf.Reshape"(%x, %count) : (<?x?xf32>, <1xi32>) -> <?xf32>
      return %flat : <?xf32>
    }""")
    assert run_refined(lowered(text, "tf-to-hlo-pipeline"), ones(2, 3))[0].shape == (6,)


def test_a_carried_module_keeps_its_open_sizes():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b,n"), np.float32)
    carried = jax.export.export(jax.jit(lambda x: x.cumsum(1) @ x.T))(spec).mlir_module_serialized
    module = parse(
        one_op(
            "XlaCallModule",
            ["?x?xf32"],
            ["?x?xf32"],
            'module = "", version = 9, Sout = [#tf_type.shape<?x?>]',
        )
    )
    next(module.walk("tf.XlaCallModule")).attributes["module"] = ir.from_bytes(carried)
    ir.run_pipeline(module, "tf-to-hlo-pipeline")
    assert run_refined(module, ones(2, 3))[0].tolist() == [[6, 6], [6, 6]]
    assert run_refined(module, ones(1, 4))[0].tolist() == [[10]]


def test_feeds_keep_their_order():
    module = lowered("""func.func @main() {
      %0 = "tf.InfeedDequeueTuple"() : () -> tensor<2xf32>
      "tf.OutfeedEnqueueTuple"(%0) : (tensor<2xf32>) -> ()
      "tf.OutfeedEnqueue"(%0) : (tensor<2xf32>) -> ()
      return
    }""")
    ops = list(func.main_of(module).body.without_terminator)
    assert [op.spec.mnemonic for op in ops] == ["create_token", "infeed", "outfeed", "outfeed"]
    assert [op.operands[-1] for op in ops[1:]] == [op.results[-1] for op in ops[:-1]]


def test_a_collective_takes_its_groups_from_their_assignment():
    text = """func.func @main(%x: tensor<f32>, %id: tensor<i32>) -> tensor<f32> {
      %groups = "tf.Const"() {value = dense<[[0, 2], [1, 3]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
      %size, %key = "tf.CollectiveAssignGroupV2"(%groups, %id, %id) : (tensor<2x2xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
      %0 = "tf.CollectiveReduceV2"(%x, %size, %key, %id) {merge_op = "Max", final_op = "Id"} : (tensor<f32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<f32>
      return %0 : tensor<f32>
    }"""
    assert "replica_groups = dense<[[0, 2], [1, 3]]>" in opt(text, PLAIN)


def test_random_ops_have_their_distributions():
    shape = ([4000], "1xi32")
    [normal] = run_refined(lowered(one_op("TruncatedNormal", [shape], ["4000xf32"]), FALLBACK))
    assert np.abs(normal).max() <= 2
    assert normal.std() == pytest.approx(0.88, abs=0.1)
    [shuffled] = run_refined(
        lowered(one_op("RandomShuffle", ["9xi32"], ["9xi32"])), np.int32(range(9))
    )
    assert sorted(shuffled) == list(range(9))


def test_a_range_of_floats_whose_length_is_declared():
    module = lowered(one_op("Range", ["f32"] * 3, ["3xf32"]))
    assert run_refined(module, *np.float32([1, 2.5, 0.5]))[0].tolist() == [1, 1.5, 2]


def test_a_short_signal_is_padded_with_zeros():
    module = lowered(one_op("RFFT", ["3xf32", ([4], "1xi32")], ["3xcomplex<f32>"]))
    np.testing.assert_allclose(run_refined(module, ones(3))[0], np.fft.rfft(ones(3), 4))


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        (
            one_op("UniqueWithCounts", ["6xi32"], ["?xi32", "6xi32", "?xi32"]),
            [[7, 2, 7, 1, 2, 7]],
            [[7, 2, 1], [0, 1, 0, 2, 1, 0], [3, 2, 1]],
        ),
        (one_op("Unique", ["2xi32"], ["?xi32", "2xi32"]), [[4, 4]], [[4], [0, 0]]),
        (one_op("Where", ["2x2xi32"], ["?x2xi64"]), [[[0, 3], [1, 0]]], [[[0, 1], [1, 0]]]),
        (one_op("ListDiff", ["3xi32", "1xi32"], ["?xi32"] * 2), [[5, 6, 7], [6]], [[5, 7], [0, 2]]),
        (
            one_op("DynamicPartition", ["3xi32"] * 2, ["?xi32"] * 2),
            [[5, 6, 7], [1, 0, 1]],
            [[6], [5, 7]],
        ),
    ],
)
def test_a_search_is_cut_to_what_it_found(text, given, expected):
    """XLA cannot make the cut, so the program gives what it would cut, and where."""
    module = lowered(text, FALLBACK)
    end = (main := func.main_of(module)).body.terminator
    cuts = {
        n: each.defined_by("stablehlo.real_dynamic_slice") for n, each in enumerate(end.operands)
    }
    cuts = {number: cut for number, cut in cuts.items() if cut}
    for number, cut in cuts.items():
        end.set_operand(number, cut.operands[0])
        func.add_result(main, cut.operands[2])
        cut.erase()
    func.refresh_type(main)
    results = run_refined(module, *map(np.int32, given))
    for number, limits in zip(cuts, results[len(expected) :], strict=True):
        results[number] = results[number][: limits[0]]
    assert [each.tolist() for each in results[: len(expected)]] == expected


def test_branches_and_loops_carry_open_sizes():
    module = lowered("""func.func @main(%x: tensor<?xf32>, %y: tensor<2xf32>, %c: tensor<i1>) -> tensor<?xf32> {
      %0 = "tf.IfRegion"(%c) ({
        "tf.Yield"(%x) : (tensor<?xf32>) -> ()
      }, {
        "tf.Yield"(%y) : (tensor<2xf32>) -> ()
      }) {is_stateless = true} : (tensor<i1>) -> tensor<?xf32>
      %1:2 = "tf.WhileRegion"(%y, %c) ({
      ^bb0(%v: tensor<?xf32>, %more: tensor<i1>):
        "tf.Yield"(%more) : (tensor<i1>) -> ()
      }, {
      ^bb0(%v: tensor<?xf32>, %more: tensor<i1>):
        %sum = "tf.AddV2"(%v, %0) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
        %no = "tf.LogicalNot"(%more) : (tensor<i1>) -> tensor<i1>
        "tf.Yield"(%sum, %no) : (tensor<?xf32>, tensor<i1>) -> ()
      }) {is_stateless = true} : (tensor<2xf32>, tensor<i1>) -> (tensor<?xf32>, tensor<i1>)
      return %1#0 : tensor<?xf32>
    }""")
    assert run_refined(module, 2 * ones(2), ones(2), np.True_)[0].tolist() == [3, 3]


def test_gathered_and_multiplied_sizes_can_be_refined():
    module = lowered("""func.func @main(%x: tensor<?x?x2xf32>) -> tensor<?x?xf32> {
      %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
      %axes = "tf.Const"() {value = dense<[0, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
      %rest = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
      %0 = "tf.Shape"(%x) : (tensor<?x?x2xf32>) -> tensor<3xi32>
      %1 = "tf.GatherV2"(%0, %axes, %zero) : (tensor<3xi32>, tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
      %2 = "tf.Prod"(%1, %zero) : (tensor<2xi32>, tensor<i32>) -> tensor<i32>
      %3 = "tf.Pack"(%2, %rest) : (tensor<i32>, tensor<i32>) -> tensor<2xi32>
      %4 = "tf.Reshape"(%x, %3) : (tensor<?x?x2xf32>, tensor<2xi32>) -> tensor<?x?xf32>
      return %4 : tensor<?x?xf32>
    }""")
    assert run_refined(module, ones(3, 5, 2))[0].shape == (6, 5)


def test_xla_slices_clamp_their_starts():
    x, start = np.float32([1, 2, 3, 4]), np.int32([3])
    module = lowered(one_op("XlaDynamicSlice", ["?xf32", "1xi32", "1xi32"], ["?xf32"]))
    assert run_refined(module, x, start, np.int32([2]), fixed=[0, 0, 1])[0].tolist() == [3, 4]
    module = lowered(one_op("XlaDynamicUpdateSlice", ["?xf32", "?xf32", "1xi32"], ["?xf32"]))
    assert run_refined(module, x, 0 * ones(2), start)[0].tolist() == [1, 2, 0, 0]


def test_a_special_function_expands_to_what_can_be_refined():
    [erfs] = run_refined(lowered(one_op("Erf", ["?xf32"], ["?xf32"])), ones(2))
    np.testing.assert_allclose(erfs, [0.8427008] * 2, rtol=1e-6)


def test_a_static_result_stands_in_for_an_axis():
    module = lowered(one_op("ExpandDims", ["2xf32", "i32"], ["2x1xf32"]))
    assert run_refined(module, ones(2), np.int32(1))[0].shape == (2, 1)
