"""For the ops that lower without the fallback, and a few more, their arguments with open sizes.

A fed operand is written as its sizes and a dtype, as in `"a,3:i"`. A letter is an open size, which
each entry of `SIZES` settles; `x` is 1 in the first, so that it broadcasts there and only there.
A `Fed` holds sizes that the program gets as an operand. All else is constant.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compiler.xla import xla_data_pb2 as xla

SIZES = (
    {"a": 2, "b": 3, "c": 4, "h": 6, "w": 4, "x": 1, "r": 2, "s": 3, "u": 5, "v": 2},
    {"a": 5, "b": 2, "c": 3, "h": 10, "w": 8, "x": 5, "r": 4, "s": 5, "u": 9, "v": 4},
)
EMPTY = {"a": 0, "b": 3, "c": 2, "h": 6, "w": 4, "x": 1}
"""For the ops that are lowered with no assertion that their sizes are above 0."""


class Fed(NamedTuple):
    """An operand of static shape whose value is a function of the sizes."""

    value: Callable[..., object]
    dtype: type = np.int32


CASES = []


def case(op_types, *operands, **attributes):
    CASES.extend((op_type, operands, attributes) for op_type in op_types.split())


# The dtypes: f, c and b as in NumPy; p for floats in (0, 1); i for integers of either sign but
# never 0; n for the integers 0 and 1; u for unsigned ones.

case("Acos Asin Asinh Atan Atanh Cosh Digamma Elu Inv IsFinite IsInf IsNan Lgamma", "a,b:p")
case("L2Loss LeakyRelu OnesLike Rint Selu Sign Sinh Size Softplus Softsign Tan ZerosLike", "a,b:f")
case("Acosh LogSoftmax Shape Softmax", "a,b:f")
case("Angle ComplexAbs Conj Exp Imag Real Sigmoid", "a,b:c")
case("Invert Round", "a,b:i")
case("CheckNumerics", "a:f", message="m")
case("Cast", "a,b:f", DstT=np.int32)
case("Bitcast", "a,b:f", type=np.int32)
case("AddV2 Atan2 Complex DivNoNan FloorDiv FloorMod Less Mod MulNoNan", "a,b:f", "x,1:f")
case("NextAfter Xdivy Xlog1py Xlogy", "x:p", "b,a:p")
case("BitwiseAnd BitwiseOr BitwiseXor Div FloorDiv FloorMod TruncateDiv", "x,b:i", "a,b:i")
case("LeftShift RightShift", "a:u", "x:u")
case("Pow", "a:i", "x:n")
case("Polygamma", np.float32(1), "a:p")
case("Zeta", np.float32(2), "a:p")
case("Mul", "x,2:c", "a,1:c")
case("ApproximateEqual EluGrad LeakyReluGrad ReluGrad RsqrtGrad SeluGrad", "a,b:f", "a,b:f")
case("SigmoidGrad SoftsignGrad SqrtGrad TanhGrad", "a,b:f", "a,b:f")
case("AddN Pack", ["a,b:f", "a,b:f"])
case("ClipByValue", "a:f", "a:f", np.float32(2))
case("Select", "a:b", "a,b,2:f", "a,b,2:f")
case("SelectV2", "x:b", "b,a:f", "b,x:f")

case("All Any", "a,b:b", [1])
case("Max Mean Min Prod Sum", "a,b,c:f", [0, 2])
case("ArgMax ArgMin Cumprod Cumsum", "a,b:f", 1)
case("TopKV2", "a,h:f", 3)
case("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd", "a,b:f", "a:n", 3)
case("UnsortedSegmentSum", "a,b:f", "a:n", Fed(lambda c, **_: c))

case("MatMul SparseMatMul", "a,b:f", "c,b:f", transpose_b=True)
case("MatMul", "a,b:f", "b,3:f")
case("BatchMatMulV2", "x,b,c:f", "a,c,h:f")
case("Einsum", ["x,b,c:f", "a,c,h:f"], equation="...ij,...jk->...ki")
case("DiagPart", "a,a:f")
case("MatrixBandPart", "a,b,c:f", 1, 0)
case("MatrixDiagPartV3", "a,4,3:f", [-1, 1], np.float32(0))
case("FFT IFFT", "a,4:c")
case("RFFT", "a,h:f", [4])
case("IRFFT", "a,5:c", [8])
case("FFT IFFT", "a,x:c")
case("FFT2D IFFT2D", "a,b,h:c")
case("FFT3D", "b,3,h:c")
case("RFFT", "a,h:f", Fed(lambda h, b, **_: [h - b]))
case("IRFFT", "a,h:c", Fed(lambda h, b, **_: [h + b]))
case("RFFT2D", "a,h,w:f", Fed(lambda b, w, **_: [b, w]))
case("IRFFT2D", "a,h,w:c", Fed(lambda h, b, **_: [h, b + 2]))

case("BroadcastTo", "x,b:f", Fed(lambda a, b, **_: [2, a, b]))
case("Reshape", "a,b,c:f", Fed(lambda b, **_: [b, -1]))
case("Reshape", "a,h:f", [-1, 2])
case("ExpandDims", "a,b:f", 1)
case("Squeeze", "a,1,b:f", axis=[1])
case("Transpose", "a,b,c:f", [2, 0, 1])
case("ReverseV2", "a,b:f", [1])
case("Roll", "a,b:f", [1], [1])
case("Fill", Fed(lambda a, b, **_: [a, b]), ":f")
case("Empty", Fed(lambda a, b, **_: [a, b]), dtype=np.float32, init=True)
case("Range", *map(Fed, (lambda a, **_: -a, lambda h, **_: h, lambda b, **_: b)))
case("LinSpace", ":f", ":f", 4)
case("OneHot", "a,b:n", 3, np.float32(2), np.float32(-1))
case("Tile", "a,b:f", [2, 3])
case("Tile", "a,b:f", Fed(lambda c, x, **_: [c, x]))
case("ConcatV2", ["a,b:f", "a,c:f"], 1)
case("Pad", "a,b:f", [[1, 0], [2, 3]])
case("PadV2", "a,b:f", Fed(lambda c, x, **_: [[x - 1, c], [0, 1]]), ":f")
case("Split", 1, "a,h:f", num_split=2)
case("SplitV", "a,h:f", [2, -1], 1, num_split=2)
case("Unpack", "a,2,b:f", num=2, axis=1)
case("Slice", "a,h:f", [1, 2], [-1, 3])
case("Slice", "a,h:f", Fed(lambda b, **_: [0, b]), Fed(lambda c, **_: [-1, c - 1]))
case("StridedSlice", "a,h:f", [1, -4], [0, -1], [1, 2], end_mask=1)
case("StridedSlice", "a,h:f", [0, -1], [0, 0], [1, 1], end_mask=1, shrink_axis_mask=2)
case("StridedSlice", "8,a:f", [0], Fed(lambda c, **_: [c]), [1])
case("StridedSliceGrad", [4, 3], [1], [3], [1], "2,3:f")
case("GatherV2", "a,b:f", "c,h:n", 1)
case("GatherV2", "a,b:f", "a,c:n", 1, batch_dims=1)
case("GatherNd", "a,b,c:f", "h,2:n")
case("ScatterNd", "h,1:n", "h,b:f", Fed(lambda a, b, **_: [a, b]))
case("TensorScatterAdd TensorScatterMax TensorScatterMin", "a,b:f", "h,1:n", "h,b:f")
case("TensorScatterSub", "a,b:f", "h,1:n", "h,b:f")
case("TensorScatterUpdate", "a,b:f", [[1], [0]], "2,b:f")
case("InplaceUpdate", "a,b:f", [1], "1,b:f")
case("DynamicStitch ParallelDynamicStitch", [[2, 0], [1]], ["2,a:f", "1,a:f"])
case("InvertPermutation", Fed(lambda a, **_: np.roll([0, 1, 2], a)))
case("SpaceToBatchND", "a,h,b:f", [2], [[1, 1]])
case("SpaceToBatchND", "a,u,b:f", [2], [[0, 1]])
case("BatchToSpaceND", "w,h,b:f", [2], [[1, 0]])
case("SpaceToBatchND", "a,b,3,c:f", [2, 3], Fed(lambda b, **_: [[2, b % 2], [1, 2]]))
case("BatchToSpaceND", "w,h,b:f", [2], Fed(lambda c, x, **_: [[c, x - 1]]))

case("BiasAdd", "a,b,c:f", "c:f")
case("BiasAddGrad", "a,b,c:f")
case("SoftmaxCrossEntropyWithLogits", "a,b:f", "a,b:p")
case("SparseSoftmaxCrossEntropyWithLogits", "a,b:f", "a:n")
case("FakeQuantWithMinMaxArgs", "a,b:f")
case("FakeQuantWithMinMaxVars", "a,b:f", np.float32(-1), np.float32(2))
for centres in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
    new_size = Fed(lambda h, c, **_: [h + 1, 3 * c])
    case("ResizeBicubic ResizeBilinear ResizeNearestNeighbor", "a,b,w,2:f", new_size, **centres)
for training in (False, True):
    case("FusedBatchNormV2 FusedBatchNormV3", "a,b,h,c:f", *["c:p"] * 4, is_training=training)
case("FusedBatchNormGrad FusedBatchNormGradV2", *["a,b,h,c:f"] * 2, *["c:p"] * 3, is_training=False)
case("FusedBatchNormGradV3", *["a,b,h,c:f"] * 2, *["c:p"] * 4, is_training=False)

ROWS = {"VALID": lambda x, **_: 2 * x + 2, "SAME": lambda b, **_: 2 * b - 1}
for padding in ROWS:
    plane = {"strides": [1, 2, 2, 1], "padding": padding}
    case("Conv2D DepthwiseConv2dNative", "a,h,w,2:f", "3,2,2,3:f", **plane)
    halved = "a,b,c,3:f" if padding == "SAME" else "a,x,c,3:f"
    sized = [Fed(lambda a, **_: a), Fed(ROWS[padding]), Fed(lambda c, **_: 2 * c), 2]
    case("Conv2DBackpropInput", sized, "3,2,2,3:f", halved, **plane)
    case("Conv2D", "a,b,w,2:f", "1,1,2,3:f", **plane)
    case("AvgPool MaxPool", "a,h,w,c:f", ksize=[1, 3, 2, 1], **plane)
    case("Conv2D DepthwiseConv2dNative", "a,h,w,2:f", "b,c,2,3:f", **plane)
    case(
        "Conv2D", "a,h,w,c:f", "b,2,c,x:f", dilations=[1, 2, 1, 1], strides=[1] * 4, padding=padding
    )
    # A window of 3 by 2 takes s or r by v places in an image of h or u by w.
    for image in ("a,h,w,2", "a,u,w,2"):
        pooled = "a,s,v," if padding == "SAME" else "a,r,v,"
        whole = [Fed(lambda word=word, **sizes: sizes[word]) for word in image.split(",")[:3]]
        image += ":f"
        case("Conv2DBackpropFilter", image, [3, 2, 2, 3], pooled + "3:f", **plane)
        case("DepthwiseConv2dNativeBackpropFilter", image, [3, 2, 2, 2], pooled + "4:f", **plane)
        case(
            "DepthwiseConv2dNativeBackpropInput", [*whole, 2], "3,2,2,2:f", pooled + "4:f", **plane
        )
        case("AvgPoolGrad", [*whole, 2], pooled + "2:f", ksize=[1, 3, 2, 1], **plane)
        case("MaxPoolGrad", image, *[pooled + "2:f"] * 2, ksize=[1, 3, 2, 1], **plane)
    case("MaxPoolGradV2", image, *[pooled + "2:f"] * 2, [1, 3, 2, 1], [1, 2, 2, 1], padding=padding)
    case("MaxPoolGradGrad", image, pooled + "2:f", image, ksize=[1, 3, 2, 1], **plane)
plane, volume = ({"strides": [1] * rank, "padding": "VALID"} for rank in (4, 5))
sized_4d, sized_5d = [Fed(lambda a, **_: a), 4, 4, 2], [Fed(lambda a, **_: a), 3, 3, 3, 2]
case("Conv3D", "a,h,w,3,2:f", "2,2,2,2,3:f", **volume)
case("AvgPool3D MaxPool3D", "a,h,w,3,2:f", ksize=[1, 2, 2, 2, 1], **volume)
case("Conv2DBackpropInput", sized_4d, "2,2,2,3:f", "a,3,3,3:f", **plane)
case("Conv2DBackpropFilter", "a,4,4,2:f", [2, 2, 2, 3], "a,3,3,3:f", **plane)
case("Conv3DBackpropInputV2", sized_5d, "2,2,2,2,3:f", "a,2,2,2,3:f", **volume)
case("Conv3DBackpropFilterV2", "a,3,3,3,2:f", [2, 2, 2, 2, 3], "a,2,2,2,3:f", **volume)
case("AvgPoolGrad", sized_4d, "a,3,3,2:f", ksize=[1, 2, 2, 1], **plane)
case("AvgPool3DGrad", sized_5d, "a,2,2,2,2:f", ksize=[1, 2, 2, 2, 1], **volume)
case("MaxPoolGrad", "a,4,4,2:f", *["a,3,3,2:f"] * 2, ksize=[1, 2, 2, 1], **plane)
case("MaxPool3DGrad", "a,3,3,3,2:f", *["a,2,2,2,2:f"] * 2, ksize=[1, 2, 2, 2, 1], **volume)


unknown, plane = Fed(lambda h, w, **_: [1, h, w, 2]), {"strides": [1, 2, 2, 1], "padding": "SAME"}
case("Conv2DBackpropInput", unknown, "3,2,2,3:f", "1,s,v,3:f", **plane)
case("AvgPoolGrad", unknown, "1,s,v,2:f", ksize=[1, 3, 2, 1], **plane)
case("Conv2DBackpropInput", unknown, "1,2,2,3:f", "1,s,v,3:f", **plane)
volume = {"strides": [1, 2, 2, 1, 1], "padding": "VALID"}
cube, window = "a,h,w,2,2:f", [1, 3, 2, 1, 1]
whole = [Fed(lambda word=word, **sizes: sizes[word]) for word in "ahw"]
case("Conv3D", cube, "b,c,1,2,3:f", **volume)
case("Conv3DBackpropInputV2", [*whole, 2, 2], "3,2,1,2,3:f", "a,r,v,2,3:f", **volume)
case("Conv3DBackpropFilterV2", cube, [3, 2, 1, 2, 3], "a,r,v,2,3:f", **volume)
case("AvgPool3DGrad", [*whole, 2, 2], "a,r,v,2,2:f", ksize=window, **volume)
case("MaxPool3DGrad", cube, *["a,r,v,2,2:f"] * 2, ksize=window, **volume)


def of_two_floats(function):
    return tf.function(function).get_concrete_function(*[tf.TensorSpec((), tf.float32)] * 2)


def numbers(kind, **fields):
    return {"dimension_numbers": getattr(xla, kind)(**fields).SerializeToString()}


added, zero = of_two_floats(lambda x, y: x + y), np.float32(0)
rows = numbers(
    "DotDimensionNumbers", lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[1]
)
case("XlaDot", "a,b:f", "c,b:f", **rows, precision_config="")
case("XlaDotV2", "a,b:f", "c,b:f", **rows, precision_config="", preferred_element_type=np.float32)
case("XlaEinsum", "a,b:f", "b,c:f", equation="ij,jk->ki")
case("XlaSharding XlaSort", "a,b:f")
case("XlaOptimizationBarrier", ["a,b:f"])
case("XlaReducePrecision", "a:f", exponent_bits=5, mantissa_bits=3)
case("XlaDynamicSlice", "a,h:f", "2:n", [1, 3])
case("XlaDynamicUpdateSlice", "a,h:f", "x,b:f", "2:n")
case("XlaVariadicReduceV2", ["a,b:f"], [zero], dimensions_to_reduce=[1], reducer=added)
case("XlaVariadicSort", ["a,5:f"], 1, comparator=of_two_floats(lambda x, y: x > y), is_stable=True)
case("XlaReduceWindow", "a,6:f", zero, [1, 2], *[[1, 1]] * 3, [[0, 0]] * 2, computation=added)
case(
    "XlaSelectAndScatter",
    *("a,4:f", [1, 2], [1, 2], [[0, 0]] * 2, "a,2:f", zero),
    select=of_two_floats(lambda x, y: x >= y),
    scatter=added,
)
gathered = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0]}
case(
    "XlaGather",
    *("a,3:f", "b,1:n", [1, 3]),
    **numbers("GatherDimensionNumbers", **gathered, index_vector_dim=1),
    indices_are_sorted=False,
)
spatial = {f"{each}_spatial_dimensions": [2] for each in ("input", "kernel", "output")}
features = {f"{each}_feature_dimension": 1 for each in ("input", "kernel_input", "output")}
case(
    "XlaConvV2",
    *("a,2,5:f", "3,2,2:f", [1], [[0, 1]], [1], [1], 1),
    **numbers("ConvolutionDimensionNumbers", **spatial, **features),
    precision_config="",
    preferred_element_type=np.float32,
)
