import pytest
from support.listings import listing
from support.mlir import assert_rejected, parse

from tfbridge import ir
from tfbridge.dialects.tf.ops.xla.host_compute import host_function

FUNCTIONS = """
func.func private @declared(tensor<f32>, tensor<f32>) -> tensor<f32>
func.func private @unary(tensor<f32>) -> tensor<f32>
"""
WINDOW = "w = 1 : 1xi32; p = 0 : 1x2xi32; "
REDUCE = "{reducer = @declared, dimensions_to_reduce = [0], operandSegmentSizes = array<i32: 1, 1>}"


# fmt: off
@pytest.mark.parametrize(
    ("arguments", "body", "words"),
    [
        ("x:6xf32", "s = [4, -1] : 2xi32; y = Reshape(x, s) -> *xf32", "cannot arrange the elements of [6] as [4, ?]"),
        ("x:6xf32 s:2xi32", "y = Reshape(x, s) -> 6xf32", "needs a result of shape [?, ?]"),
        ("x:6xf32", "y = Size(x) -> 1xi32", "needs a result of rank 0"),
        ("x:?x6xf32", "y = Shape(x) -> 3xi32", "needs a result of shape [2]"),
        ("x:1x2xf32 y:3x4xf32 k:i32", "z = ConcatV2(x, y, k) -> *xf32", "more than one dimension"),
        ("x:1xf32 y:3xf32", "z = Pack(x, y) -> *xf32", "each operand of shape [1]"),
        ("x:5xf32", "k = 0 : i32; a, b = Split(k, x) -> *xf32 *xf32", "cannot divide dimension 0"),
        ("x:5xf32", "a, b = Unpack(x) -> f32 f32", "has 2 results, but dimension 0"),
        ("x:5xf32", "k = 3 : 1xi32; y = Slice(x, k, k) -> *xf32", "3 elements from index 3"),
        ("x:5xf32", "k = 2 : 1xi32; y = Slice(x, k, k) -> 3xf32", "needs a result of shape [2]"),
        ("x:5xf32", "k = 0 : 1xi32; y = StridedSlice(x, k, k, k) -> *xf32", "stride of 0"),
        ("x:5x6xf32 p:3xi32", "y = Transpose(x, p) -> *xf32", "permutation of shape [2]"),
        ("x:5xf32", "k = -2 : 1xi32; y = Tile(x, k) -> *xf32", "negative value -2"),
        ("x:5xf32 s:1xi32", "y = Fill(s, x) -> *xf32", "'value' of rank 0"),
        ("x:5xf32 k:i32", "a = 1 : i32; y = GatherV2(x, k, a) -> *xf32", "axis 1, which is outside"),
        ("x:f32", "k = 2 : i32; y = DynamicStitch(k, x) -> *xf32", "no data for row 0"),
        ("x:*xf32 b:2xi32 c:3x2xi32", "y = BatchToSpaceND(x, b, c) -> *xf32", "crops of shape [2, 2]"),
        ("x:5xf32 k:i32", "y = MatrixBandPart(x, k, k) -> 5xf32", "rank 2 or more"),
        ("s:1xi32 n:i32", "l = TensorListReserve(s, n) -> variant", "names the one tensor it holds"),
        ("s:1xi32", "l = EmptyTensorList(s, s) -> variant<tensor<*xf32>>", "number of elements of rank 0"),
        ("v:3xresource", "y = VariableShape(v) -> ?xi32", "holds 3 handles"),
        ("x:5xf32 z:f32", WINDOW + "y = XlaReduceWindow(x, z, w, w, w, w, p) {computation = @unary} -> *xf32", "take 2 arguments"),
        ("x:5xf32 z:f32", WINDOW + "y = XlaSelectAndScatter(x, w, w, p, x, z) {select = @declared, scatter = @declared} -> *xf32", "one boolean"),
        ("x:5xf32", f"y = XlaVariadicReduceV2(x, x) {REDUCE} -> f32", "initial values of rank 0"),
        ("x:5xf32 z:f32", f"y = XlaVariadicReduceV2(x, z) {REDUCE} -> f32", "body of one block"),
        ("x:5xf32 y:4xf32 k:i32", "a, b = XlaVariadicSort(x, y, k) {comparator = @unary, is_stable = true} -> *xf32 *xf32", "each input of shape [5]"),
        ("", '= XlaCallModule() {Sout = [], module = "", version = 9, function_list = [@lost]} ->', "lists @lost"),
        ("x:5xf32", "y = TPUPartitionedInputV2(x) {partition_dims = [3]} -> *xf32", "needs 3 operands"),
    ],
)
def test_faults(arguments, body, words):
    assert_rejected(listing(arguments, body) + FUNCTIONS, words)
# fmt: on


def host_compute(module):
    attributes = f'{{send_key = "s", recv_key = "r", host_mlir_module = "{module}"}}'
    return listing("x:f32", f"y = _XlaHostComputeMlir(x) {attributes} -> f32")


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("func.func @", "cannot be read"),
        ("func.func private @other(f32) -> f32", "no function @host_func"),
        ("func.func private @host_func(f32, f32) -> f32", "1 operand, but its @host_func takes 2"),
        ("func.func private @host_func(f32)", "1 result, but its @host_func returns 0"),
    ],
)
def test_host_module_faults(module, words):
    assert_rejected(host_compute(module), words)


def test_each_caller_gets_a_host_function_of_its_own():
    (op,) = parse(host_compute("func.func private @host_func(f32) -> f32")).walk(
        "tf._XlaHostComputeMlir"
    )
    assert ir.symbol_name(host_function(op)) == "host_func"
    assert host_function(op) is not host_function(op)


def test_the_host_module_may_be_empty():
    (op,) = parse(host_compute("")).walk("tf._XlaHostComputeMlir")
    assert host_function(op) is None
