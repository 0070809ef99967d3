import pytest
from support.listings import listing
from support.mlir import assert_becomes, op_names, parse, transformed

FLIP = "p = [1, 0] : 2xi32; "
COLUMNS = "x:4x1xf32 y:4x1xf32 z:4x1xf32 a:f32 b:f32"
BATCH = (
    "s = Shape(x) -> 2xi32; o = 0 : 1xi32; l = 1 : 1xi32; "
    "n = StridedSlice(s, o, l, l) {shrink_axis_mask = 1} -> i32; "
)
ROWS = "l = TensorListFromTensor(x, s) -> variant; y = TensorListGetItem(l, k, s) -> 3xf32"
TABLE = "h = HashTable() {key_dtype = i64, value_dtype = f32} -> 2xstringref; n = LookupTableSize(h) -> i64"


# fmt: off
@pytest.mark.parametrize(
    ("arguments", "before", "after"),
    [
        ("x:2x5xf32", "y = Shape(x) -> 2xi64", "y = [2, 5] : 2xi64"),
        ("x:?x5xf32", "y = Rank(x) -> i32", "y = 2 : i32"),
        ("x:2xf32 y:?xf32", "a, b = ShapeN(x, y) -> 1xi32 1xi32", "a = 2 : 1xi32; b = Shape(y) -> 1xi32; return a, b"),
        ("x:5x?xf32", BATCH + "return n", "n = 5 : i32"),
        ("x:?x5xf32", BATCH + "k = 5 : i32; t = Pack(n, k) -> 2xi32; y = Reshape(x, t) -> ?x5xf32", "return x"),
        ("x:?xf32 s:2xi32 t:3xi32", "y = Reshape(x, s) -> *xf32; z = Reshape(y, t) -> *xf32", "z = Reshape(x, t) -> *xf32"),
        ("x:3xf32", 'y = Pack(x) {device = "d"} -> 1x3xf32', 's = [1, 3] : 2xi32; y = Reshape(x, s) {device = "d"} -> 1x3xf32'),
        ("x:2x5xf32", FLIP + "y = Transpose(x, p) -> 5x2xf32; z = Transpose(y, p) -> 2x5xf32", "return x"),
        ("x:1xf32 y:7xf32", "k = 7 : 1xi32; t = Tile(x, k) -> 7xf32; z = Sub(t, y) -> 7xf32", "z = Sub(x, y) -> 7xf32"),
        ("", "s = 90000 : 2xi32; v = 7 : i8; y = Fill(s, v) -> 90000x90000xi8", "y = 7 : 90000x90000xi8"),
        ("x:?x5xf32", "y = EnsureShape(x) {shape = #tf_type.shape<?x5>} -> ?x5xf32", "return x"),
        ("x:2xf32 k:i32", "y = Concat(k, x, x) -> 4xf32", "y = ConcatV2(x, x, k) -> 4xf32"),
        ("x:2xf32 y:3xf32 k:i32", "a = Neg(x) -> 2xf32; b = Neg(y) -> 3xf32; z = ConcatV2(a, b, k) -> 5xf32", "c = ConcatV2(x, y, k) -> 5xf32; z = Neg(c) -> 5xf32"),
        ("x:2xf32", "a, b = Unpack(x) -> f32 f32; c = Neg(a) -> f32; d = Neg(b) -> f32; return d, c", "n = Neg(x) -> 2xf32; a, b = Unpack(n) {axis = 0} -> f32 f32; return b, a"),
        (COLUMNS, "k = 1 : i32; p = Sub(x, a) -> 4x1xf32; q = Sub(y, b) -> 4x1xf32; r = ConcatV2(p, q, k) -> 4x2xf32", "k = 1 : i32; c = ConcatV2(x, y, k) -> 4x2xf32; s = Pack(a, b) {axis = 0} -> 2xf32; r = Sub(c, s) -> 4x2xf32"),
        ("x:5x3xf32 s:1xi32 k:i32", ROWS, "a = 0 : i32; y = GatherV2(x, k, a) {batch_dims = 0} -> 3xf32"),
        ("v:resource<tensor<4xf32>>", "y = VariableShape(v) -> 1xi32; u = VarIsInitializedOp(v) -> i1; return y", "y = 4 : 1xi32"),
        ("v:resource<tensor<f32>>", "c = Cast(v) -> resource; a = ReadVariableOp(c) -> f32; b = ReadVariableOp(c) -> f32; return a, b", "a = ReadVariableOp(v) -> f32; b = ReadVariableOp(v) -> f32; return a, b"),
        ("x:f32", "c = true : i1; = Assert(c, x) ->; return x", "return x"),
    ],
)
def test_rewrites(arguments, before, after):
    assert_becomes(listing(arguments, before), "canonicalize", listing(arguments, after))


@pytest.mark.parametrize(
    ("arguments", "body"),
    [
        ("x:70000x70000xi8", "y = Size(x) -> i32"),
        ("x:?x5xf32", BATCH + "k = 6 : i32; t = Pack(n, k) -> 2xi32"),
        ("x:?xf32", "y = EnsureShape(x) {shape = #tf_type.shape<5>} -> ?xf32"),
        ("x:2xf32", "k = 1 : 1xi32; y = Tile(x, k) -> ?xf32"),
        ("x:1xf32 y:?xf32", "k = 7 : 1xi32; t = Tile(x, k) -> 7xf32; z = Sub(t, y) -> 7xf32"),
        ("x:1xf32", "k = 7 : 1xi32; t = Tile(x, k) -> 7xf32; z = Mul(t, t) -> 7xf32"),
        ("", "s = -1 : 1xi32; v = 7 : i8; y = Fill(s, v) -> ?xi8"),
        (COLUMNS, "k = 1 : i32; p = Sub(a, x) -> 4x1xf32; q = Sub(b, y) -> 4x1xf32; r = ConcatV2(p, q, z, k) -> 4x3xf32"),
        ("x:5x3xf32 s:1xi32 k:i32", ROWS + "; return l, y"),
        ("x:f32", "c = false : i1; = Assert(c, x) ->"),
        ("", TABLE + "; return h, n"),
    ],
)
def test_rewrites_that_would_be_wrong(arguments, body):
    text = listing(arguments, body)
    assert sorted(op_names(transformed(text, "canonicalize"))) == sorted(op_names(parse(text)))
# fmt: on


def test_the_users_of_an_old_table_share_one_new_table():
    body = TABLE + "; v = LookupTableFind(h, k, d) -> f32; return n, v"
    names = op_names(transformed(listing("k:i64 d:f32", body), "canonicalize"))
    assert names[1:-1] == ["tf.HashTableV2", "tf.LookupTableSizeV2", "tf.LookupTableFindV2"]
