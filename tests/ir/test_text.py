"""The parser and printer, with jaxlib's MLIR as the judge of spelling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from jax.extend.mlir import ir as real
from support.mlir import assert_rejected, opt, parse

from tfbridge import Error, ir
from tfbridge.dialects import builtin, func, tf
from tfbridge.ir.types import FloatType

ELEMENTS = [ir.i1, ir.i8, ir.i32, ir.ui16, ir.i64, ir.f16, ir.f32, ir.f64, ir.complex64]


def as_real_mlir_prints(text, generic=True):
    with real.Context() as context:
        context.allow_unregistered_dialects = True
        return real.Module.parse(text).operation.get_asm(print_generic_op_form=generic)


shapes = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=6)
tensor_types = st.builds(
    ir.TensorType,
    st.none() | st.lists(st.none() | st.integers(0, 9), max_size=3).map(tuple),
    st.sampled_from(ELEMENTS),
)
dense = st.sampled_from(ELEMENTS).flatmap(lambda e: arrays.arrays(e.dtype, shapes))
scalars = st.one_of(
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 255).map(lambda n: ir.IntAttr(n, ir.ui8)),
    st.floats(width=32, allow_nan=False),
    st.floats(allow_nan=False).map(lambda x: ir.FloatAttr(x, ir.f64)),
    st.binary(max_size=6).map(ir.from_bytes),
    st.text(min_size=1, max_size=4).map(ir.SymbolRef),
    st.lists(st.integers(-9, 9), max_size=3).map(lambda ns: ir.DenseArray(ns, ir.i32)),
    st.just(ir.UNIT),
    tensor_types,
    dense.map(ir.DenseElements),
)
names = st.text("ab_. 1é", min_size=1, max_size=3)
attributes = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3).map(tuple) | st.dictionaries(names, inner, max_size=3)
    ),
    max_leaves=5,
)


@st.composite
def modules(draw):
    def fill(block, visible, depth):
        visible = [*visible, *block.arguments]
        for _ in range(draw(st.integers(1, 3))):
            operands = draw(st.lists(st.sampled_from(visible), max_size=2)) if visible else []
            regions = [
                ir.Region(
                    fill(ir.Block(draw(st.lists(tensor_types, max_size=2))), visible, depth + 1)
                )
                for _ in range(draw(st.integers(0, 2 - depth)))
            ]
            types = draw(st.lists(tensor_types, max_size=3))
            stored = draw(st.dictionaries(names, attributes, max_size=2))
            visible += block.append(
                ir.Operation("test.op", operands, types, stored, regions)
            ).results
        return block

    module = builtin.new_module()
    fill(module.body, [], 0)
    return module


@given(modules())
def test_print_parse_print_is_stable_and_is_what_mlir_prints(module):
    text = ir.to_text(module, generic=True)
    assert ir.to_text(parse(text), generic=True) == text
    assert opt(ir.to_text(module)) == ir.to_text(module)
    assert as_real_mlir_prints(text) == text


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64", "f8E5M2", "f8E4M3FN"])
def test_any_bits_are_spelled_as_mlir_spells_them(name):
    dtype = FloatType(name).dtype
    rng = np.random.default_rng(0)
    bits = np.frombuffer(rng.bytes(60 * dtype.itemsize), dtype)
    with np.errstate(over="ignore"):
        round_numbers = (rng.integers(1, 999, 40) * 10.0 ** rng.integers(-6, 9, 40)).astype(dtype)
    value = ir.DenseElements(np.concatenate([bits, round_numbers]))
    text = ir.to_text(builtin.new_module({"t.value": value}), generic=True)
    assert as_real_mlir_prints(text) == text
    assert parse(text).attributes["t.value"] == value


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("0.7 : f32", "0.699999988 : f32"),
        ("dense<0xFF800000> : tensor<f32>", "dense<0xFF800000> : tensor<f32>"),
        ("dense<[3, 3]> : tensor<2xi32>", "dense<3> : tensor<2xi32>"),
        ("dense<255> : tensor<i8>", "dense<-1> : tensor<i8>"),
        ("dense<[]> : tensor<0x4xf32>", "dense<> : tensor<0x4xf32>"),
        ('dense<"0x0100000002000000"> : tensor<2xi32>', "dense<[1, 2]> : tensor<2xi32>"),
        ('dense<"0x05"> : tensor<3xi1>', "dense<[true, false, true]> : tensor<3xi1>"),
        (
            r'dense<["a\n", "é"]> : tensor<2x!tf_type.string>',
            r'dense<["a\0A", "\C3\A9"]> : tensor<2x!tf_type.string>',
        ),
        ("{b = 1 : i64, a}", "{a, b = 1 : i64}"),
        ("#tf_type.shape<2 x ?>", "#tf_type.shape<2x?>"),
    ],
)
def test_attributes_take_their_canonical_form(written, printed):
    assert ir.spell_attribute(ir.Parser(written).attribute()) == printed


def test_a_huge_splat_is_never_expanded():
    value = ir.Parser("dense<1.0> : tensor<1000000x1000000xf32>").attribute()
    assert value.array.base.size == 1
    assert ir.spell_attribute(value) == "dense<1.000000e+00> : tensor<1000000x1000000xf32>"


def test_properties_print_apart_and_results_get_names():
    text = opt("""func @f() -> tensor<i32> {
      %zero = "tf.Const"() {value = dense<0> : tensor<i32>, device = "a"} : () -> tensor<i32>
      %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
      return %one : tensor<i32>
    }""")
    assert '%cst = "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = "a"} :' in text
    assert "return %cst_0 : tensor<i32>" in text


@pytest.mark.parametrize("local_scope", [False, True])
def test_locations_survive_printing(local_scope):
    where = ir.CallSiteLoc(
        ir.fuse([ir.NameLoc("Add:"), ir.NameLoc("dense/add@fn")]),
        ir.NameLoc("call", ir.FileLoc("a b.py", 3, 4)),
    )
    module = builtin.new_module()
    module.body.append(ir.Operation("test.op", location=where))
    again = parse(ir.to_text(module, debug_info=True, local_scope=local_scope)).body.first
    assert again.location == where
    assert again.location.node_name == "dense/add"


def test_large_tensors_can_be_left_out():
    module = builtin.new_module()
    function = module.body.append(func.new_function("f", []))
    tf.constant(ir.Builder.at_end(function.body), np.arange(5))
    assert "dense_resource<__elided__> : tensor<5xi64>" in ir.to_text(module, elide_above=4)
    assert "dense<[0, 1, 2, 3, 4]>" in ir.to_text(module, elide_above=5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"t.a"(%x) : (i32) -> ()', "1:7: error: %x is never defined"),
        ('%x = "t.a"() : () -> i32\n"t.b"(%x) : (f32) -> ()', "2:7: error: %x is used as f32"),
        ('%x = "t.a"() : () -> i32\n%x = "t.a"() : () -> i32', "%x is defined a second time"),
        ('%x:2 = "t.a"() : () -> i32', "has 1 result, not 2"),
        ("scf.while (%x = %x) : (i1) -> () { scf.condition(%x) } do { scf.yield }", "own region"),
        ('"t.a"() {a = 1, a = 2} : () -> ()', "'a' is given twice"),
        ('"t.a"() {a = 300 : i8} : () -> ()', "300 does not fit in i8"),
        ('"t.a"() {a = 1 : f32} : () -> ()', "write 1.0"),
        ('"t.a"() {a = dense<[1, 2]> : tensor<3xi32>} : () -> ()', "has the shape [2]"),
        ('"t.a"() {a = dense<[[1], [2, 3]]> : tensor<2x2xi32>} : () -> ()', "differ in shape"),
        ('"t.a"() {a = #nowhere} : () -> ()', "the alias #nowhere is not defined"),
        ('"t.a"() ({ "t.b"()[^x] : () -> () }) : () -> ()', "^x is never defined"),
        ('"t.a"() : () ->\n\n', "1:16: error: expected a type"),
        ('"t.a"() {a = ' + "[" * 500, "nesting goes deeper"),
        ('"func.nothing"() : () -> ()', "the func dialect has no op"),
    ],
)
def test_bad_text_is_refused_at_its_place(text, words):
    assert_rejected(text, words)


SAMPLE = opt("""func.func @f(%x: tensor<2xf32>, %p: i1) -> tensor<2xf32> {
  %c = "tf.Const"() {value = dense<[1.5, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %g = tf_executor.graph {
    %o, %ctl = tf_executor.island wraps "tf.AddV2"(%x, %c) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    tf_executor.fetch %o : tensor<2xf32>
  }
  cf.cond_br %p, ^a(%g : tensor<2xf32>), ^a(%x : tensor<2xf32>)
^a(%r: tensor<2xf32>):
  return %r : tensor<2xf32>
}""")


def test_damaged_text_only_ever_raises_our_error():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(600):
        at, length = rng.integers(len(SAMPLE)), rng.integers(1, 6)
        filler = rng.choice(["", "%", "<", ">", '"', "(", "}", "0x", ",", "-", "^a", "\n"])
        try:
            opt(SAMPLE[:at] + filler + SAMPLE[at + length :])
        except Error:
            refused += 1
    assert refused > 400
