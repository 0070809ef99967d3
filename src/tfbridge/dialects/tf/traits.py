"""The traits of `tf` ops: facts that whole families share, each declared here and nowhere else.

A trait is the set of the ops that have it, so ask `op.name in traits.ELEMENTWISE`, or walk
`function.walk(*traits.CONTAINER)`. The traits that TensorFlow's own dialect states come with the op
table, and `has_trait` reads those.
"""

import fnmatch
import re
from collections.abc import Iterable

from tfbridge.dialects.tf.op_defs import op_names

_KNOWN = frozenset(op_names())
_WILDCARD = re.compile(r"[*?]|\[.*?]")


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """For a shell pattern. Compiling them all would show in the start-up time, so few are."""
    part = max(_WILDCARD.split(pattern), key=len)
    if not (near := [name for name in names if part in name]) or pattern == f"*{part}*":
        return near
    if pattern == f"{part}*":
        return [name for name in near if name.startswith(part)]
    if pattern == f"*{part}":
        return [name for name in near if name.endswith(part)]
    return fnmatch.filter(near, pattern)


def family(words: str) -> frozenset[str]:
    """The ops that `words` name. Each is a name or a shell pattern, and must match some op."""
    found: list[str] = []
    for word in words.split():
        if not (named := [word] if word in _KNOWN else matching(_KNOWN, word)):
            raise LookupError(f"the op table has no op {word}")
        found += named
    return frozenset(f"tf.{name}" for name in found)


# How the elements of a result depend on those of the operands

UNARY = family("""
    Abs Acos Acosh Angle Asin Asinh Atan Atanh BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0
    BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Bucketize Cast Ceil
    ComplexAbs Conj Cos Cosh Dawsn Digamma Elu Erf Erfc Erfinv Exp Expint Expm1 Floor
    FresnelCos FresnelSin Imag Inv Invert IsFinite IsInf IsNan LeakyRelu Lgamma Log Log1p LogicalNot
    Ndtri Neg PopulationCount Real Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh
    Softplus Softsign Spence Sqrt Square Tan Tanh _UnaryOpsComposition
""")
"""Elementwise, on one operand."""
SAME_SHAPES = family("""
    AccumulateNV2 AddN ApproximateEqual EluGrad InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad
    ReluGrad RsqrtGrad SeluGrad SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad TanhGrad
""")
"""Elementwise, on operands that all have one shape."""
ADDITION = family("Add AddV2")
EQUALITY = family("Equal NotEqual")
COMPARISON = EQUALITY | family("Greater GreaterEqual Less LessEqual")
BROADCASTING = (ADDITION | COMPARISON) | family("""
    Atan2 Betainc BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan FloorDiv FloorMod Igamma
    IgammaGradA Igammac LeftShift LogicalAnd LogicalOr Maximum Minimum Mod Mul MulNoNan NextAfter
    Polygamma Pow RandomGammaGrad RealDiv RightShift SelectV2 SquaredDifference Sub TruncateDiv
    TruncateMod Xdivy Xlog1py Xlogy Zeta
""")
"""Elementwise, on operands that broadcast."""
ELEMENTWISE = UNARY | SAME_SHAPES | BROADCASTING | family("ClipByValue")
"""Each element of the one result depends only on the operands' elements at the same place."""

BROADCASTS_SOME_AXES = BROADCASTING | family("""
    BatchMatMulV2 BatchMatMulV3 Einsum MatrixTriangularSolve SoftmaxCrossEntropyWithLogits
""")
"""Where it accepts a size of 1 beside a larger one, it repeats that operand."""

COMBINER = {
    "tf.All": "tf.LogicalAnd",
    "tf.Any": "tf.LogicalOr",
    "tf.Max": "tf.Maximum",
    "tf.Min": "tf.Minimum",
    "tf.Prod": "tf.Mul",
    "tf.Sum": "tf.AddV2",
}
"""For a reduction, the elementwise op that it applies to pairs of elements."""
REDUCTION = frozenset(COMBINER) | family("Mean")
"""Reduces its first operand over the axes in its second, and has `keep_dims`."""
SPARSE_SEGMENT = family("SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum")
COUNTED_SPARSE_SEGMENT = family("SparseSegment*WithNumSegments")
"""Both combine the rows of their first operand that their second picks."""
CUMULATIVE = family("Cumprod Cumsum CumulativeLogsumexp")
"""Gives running totals along the axis in its second operand."""
RESHAPE = family("ExpandDims Reshape Squeeze")
"""Gives the elements of its first operand in the same order, under another shape."""
CONVOLUTION = family("Conv2D Conv3D DepthwiseConv2dNative")
"""Slides the filters in its second operand over the images in its first."""
TRANSPOSED_CONVOLUTION = family("Conv2DBackpropInput Conv3DBackpropInputV2")
"""Takes the sizes of its result, filters and images."""
POOL = family("AvgPool AvgPool3D MaxPool MaxPool3D")
LINEAR_LAYER = CONVOLUTION | family("MatMul")
"""Linear in its first operand, with weights in its second for each channel of the result."""
MAPS_STRINGS = family("""
    AsString RegexFullMatch RegexReplace StaticRegexFullMatch StaticRegexReplace StringLength
    StringLower StringStrip StringToHashBucket* StringToNumber StringUpper
""")
MAPS_ELEMENTS = MAPS_STRINGS | family("""
    CheckNumerics EnsureShape FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars OnesLike ZerosLike
""")
"""Elementwise on its first operand. Any others are settings."""
PER_EXAMPLE = (CONVOLUTION | POOL) | family("""
    DepthToSpace LRN ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor SpaceToDepth
""")
"""Works on each image of the batch that is its first operand."""

PLAIN_IDENTITY = family("Identity IdentityN")
STOPS_GRADIENT = family("PreventGradient StopGradient")
IDENTITY = PLAIN_IDENTITY | STOPS_GRADIENT | family("DeepCopy Snapshot")
"""Each result is the operand of the same number."""
MOVES_ELEMENTS = {
    **dict.fromkeys(IDENTITY | family("Pack"), slice(None)),
    **dict.fromkeys(RESHAPE | family("EnsureShape Gather GatherV2 ReverseV2 Slice"), slice(1)),
    **dict.fromkeys(family("SplitV StridedSlice Tile Transpose Unpack"), slice(1)),
    **dict.fromkeys(family("Concat Fill Select Split"), slice(1, None)),
    "tf.ConcatV2": slice(-1),
}
"""Copies the elements of these operands to its results, and never looks at them."""

EXACT = RESHAPE | family("""
    Abs ConcatV2 Max Maximum MaxPool MaxPool3D Minimum Neg Pad Relu Relu6 SelectV2 Shape Split
    SplitV StridedSlice Tile Transpose
""")
"""Never rounds, so it gives the same values in any wider type."""

INVERSE_REAL_FFT = family("IRFFT IRFFT2D IRFFT3D")
REAL_FFT = INVERSE_REAL_FFT | family("RFFT RFFT2D RFFT3D")
SIZE_OPERANDS = {
    **dict.fromkeys(family("AvgPoolGrad AvgPool3DGrad Empty Fill StridedSliceGrad"), (0,)),
    **dict.fromkeys(TRANSPOSED_CONVOLUTION | family("*NativeBackpropInput"), (0,)),
    **dict.fromkeys(family("StatelessRandomNormalV2 StatelessRandomUniformV2"), (0,)),
    **dict.fromkeys(family("MirrorPad OneHot Pad PadV2 SplitV Tile TopKV2"), (1,)),
    **dict.fromkeys(family("ResizeBicubic ResizeBilinear ResizeNearestNeighbor"), (1,)),
    **dict.fromkeys(REAL_FFT, (1,)),
    **dict.fromkeys(family("LinSpace ScatterNd UnsortedSegment[MPS]*"), (2,)),
    **dict.fromkeys(family("Slice StridedSlice"), (1, 2)),
}
"""These operands hold sizes or places, not axes, so its kernel can take symbols in them."""

SHAPE_QUERY = family("Rank Shape ShapeN Size")
"""Gives sizes of its operands."""
READS_ONLY_SHAPES = SHAPE_QUERY | family("OnesLike ZerosLike")
"""Its results do not depend on its operands' elements."""
UNIFORM_WHEN_EMPTY = (ELEMENTWISE | REDUCTION | READS_ONLY_SHAPES) | family("""
    BatchMatMulV2 BiasAdd ConcatV2 ExpandDims MatMul Pack Select Squeeze Transpose Unpack
""")
"""Needs no special case for a size of 0."""
DATA_DEPENDENT_SHAPE = family("DynamicPartition ListDiff Unique UniqueV2 UniqueWithCounts* Where")
"""Searches its operands, and the shape of a result says how much it found."""

# What kind of work an op does

PRODUCT = family("*MatMul* *Conv[23]D* *Conv2d* Conv *Convolution* XlaConv* *Einsum")
"""A matrix product or a convolution: it does many multiplications for each element."""
BATCH_MATMUL = family("BatchMatMul BatchMatMulV2 BatchMatMulV3")
GATHER = family("Gather GatherNd GatherV2 RaggedGather ResourceGather* XlaGather")
"""Reads its first operand at indices, which may be out of range."""
BATCH_NORM = family("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
APPLIES_SCALAR_FUNCTION = family("""
    XlaReduce XlaReduceWindow XlaScatter XlaSelectAndScatter XlaVariadicReduce XlaVariadicReduceV2
    XlaVariadicSort
""")
"""Its functions take single elements of its operands."""
STATELESS_RANDOM = family("""
    StatelessRandom* Stateless*TruncatedNormal* StatelessMultinomial StatelessShuffle
    StatelessSampleDistortedBoundingBox _Stateless[BMR]*
""")
"""Draws random numbers, or keys for them, from a seed that is an operand."""
OWN = family("_Stateless[BMR]*")
"""Is not TensorFlow's: it draws from a key and a counter where TensorFlow's op takes a seed."""

LOWERS_WITHOUT_FALLBACK = family("""
    Abs Acos Acosh Add AddN AddV2 All AllToAll Angle Any ApproximateEqual ArgMax ArgMin Asin Asinh
    Atan Atan2 Atanh AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad BatchMatMulV2 BatchToSpaceND
    BiasAdd BiasAddGrad Bitcast BitwiseAnd BitwiseOr BitwiseXor BroadcastTo Cast Ceil CheckNumerics
    ClipByValue CollectivePermute CollectiveReduceV2 Complex ComplexAbs ConcatV2 Conj Conv2D
    Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2 Cos
    Cosh CrossReplicaSum Cumprod Cumsum DepthwiseConv2dNative DiagPart Digamma Div DivNoNan
    DynamicStitch Einsum Elu EluGrad Empty Equal Erf Erfc Exp ExpandDims Expm1 FFT
    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Fill Floor FloorDiv FloorMod FusedBatchNormGrad
    FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3 GatherNd GatherV2
    Greater GreaterEqual IFFT IRFFT Identity IdentityN Imag InfeedDequeue InfeedDequeueTuple
    InplaceUpdate Inv Invert InvertPermutation IsFinite IsInf IsNan L2Loss LeakyRelu LeakyReluGrad
    LeftShift Less LessEqual Lgamma LinSpace Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr
    MatMul MatrixBandPart MatrixDiagPartV3 Max MaxPool MaxPool3D MaxPool3DGrad MaxPoolGrad Maximum
    Mean Min Minimum Mod Mul MulNoNan Neg NextAfter NotEqual OneHot OnesLike OutfeedEnqueue
    OutfeedEnqueueTuple Pack Pad PadV2 ParallelDynamicStitch Polygamma Pow PreventGradient Prod RFFT
    RandomShuffle RandomStandardNormal RandomUniform Range Real RealDiv Reciprocal Relu Relu6
    ReluGrad Reshape ResizeNearestNeighbor ReverseV2 RightShift Rint RiscAdd RiscDot Roll Round
    Rsqrt RsqrtGrad ScatterNd Select SelectV2 Selu SeluGrad Shape Sigmoid SigmoidGrad Sign Sin Sinh
    Size Slice Softmax SoftmaxCrossEntropyWithLogits Softplus Softsign SoftsignGrad SpaceToBatchND
    SparseMatMul SparseSoftmaxCrossEntropyWithLogits Split SplitV Sqrt SqrtGrad Square
    SquaredDifference Squeeze StopGradient StridedSlice StridedSliceGrad Sub Sum Tan Tanh TanhGrad
    TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate Tile
    TopKV2 Transpose TruncateDiv Unpack UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd
    UnsortedSegmentSum Xdivy XlaAllReduce XlaConvV2 XlaDot XlaDotV2 XlaDynamicSlice
    XlaDynamicUpdateSlice XlaEinsum XlaGather XlaOptimizationBarrier XlaReducePrecision
    XlaReduceScatter XlaReduceWindow XlaReplicaId XlaRngBitGenerator XlaSelectAndScatter XlaSharding
    XlaSort XlaVariadicReduceV2 XlaVariadicSort Xlog1py Xlogy ZerosLike Zeta _EagerConst
    _UnaryOpsComposition
""")
"""TensorFlow's `xla-legalize-tf` has a pattern for it, so ours lowers it with no fallback too."""

# State

CONTAINER = family("EmptyTensorList TensorList* TensorArray* Stack*")
"""Makes or uses a list, a TensorArray or a stack. Passes turn these into plain tensor ops."""
REFERENCE_VARIABLE = family("TemporaryVariable Variable VariableV2")
"""Makes a variable of TensorFlow 1, whose result is a reference to it."""
ONLY_READS = family("HashTableV2 LookupTableFindV2 LookupTableSizeV2 ReadVariableOp VarHandleOp")
"""Names or reads a variable or a table, and changes none."""
ANONYMOUS_TABLE = family("Anonymous*HashTable*")
"""Makes a new table each time that it runs."""
DATASET = family("*Dataset*")
"""Makes or uses a `tf.data` dataset."""
APPLIES_ELEMENT_FUNCTION = family("""
    FilterDataset MapDataset ParallelMapDataset ParallelMapDatasetV2 ReduceDataset TakeWhileDataset
""")
"""Its function's last arguments are an element of the input dataset, then the captured values."""
DATASET_CACHE = family("CacheDataset*")
"""Keeps a dataset's elements in the file that its second operand names, or else in memory."""
ITERATOR_STEP = family("IteratorGetNext*")
"""Runs a dataset as far as its next element."""
OUTSIDE_EFFECTS = {
    "writes files": family("""
        WriteFile Save SaveV2 SaveSlices MergeV2Checkpoints SaveDataset* Snapshot?* DistributedSave
        CacheDataset* *SummaryWriter CreateSummary* Write*Summary ImportEvent *DatasetToTFRecord
        DumpTensor DebugIdentityV[23] CalibrationStatisticsSaver WriteTrainingPredictions
        FileSystemSetConfiguration
    """),
    "runs Python": family("PyFunc PyFuncStateless EagerPyFunc"),
    "opens connections": family("""
        Rpc* RemoteCall DataServiceDataset* RegisterDataset* *SqlDataset Send Recv _Send
        _Recv _HostSend _HostRecv
    """),
    "lists folders": family("*MatchingFiles*"),
    "ends the process": family("Abort"),
}
"""The ops that reach beyond the model, by what they do."""

# Devices

GROUP_COLLECTIVE = family("AllToAll CrossReplicaSum XlaAllReduce XlaReduceScatter")
"""Combines values within the groups of replicas that its second operand lists."""
COLLECTIVE = GROUP_COLLECTIVE | family("CollectivePermute XlaReplicaId")
"""Has a meaning only in a replicated computation."""
TPU = family("*TPU*")
"""Marks a computation for TPUs, or drives them."""
HOST_RECEIVE = family("_XlaRecvAtHost*")
"""Waits on the host for values from a running program."""
HOST_SEND = family("_XlaSendFromHost*")
"""Gives values from the host to a running program."""
HOST_TRANSFER = HOST_RECEIVE | HOST_SEND
"""The host's end of a transfer to or from a running program."""
DEVICE_TRANSFER = family("XlaHostCompute _XlaHostComputeMlir XlaRecvFromHost XlaSendToHost")
"""A program's end of a transfer to or from its host."""
DEVICE_ONLY = DEVICE_TRANSFER | family("""
    InfeedDequeueTuple OutfeedEnqueueTuple XlaSpmd* CollectiveReduceV2 CollectiveAssignGroupV2
    *RecvTPUEmbedding* *SendTPUEmbedding*
""")
"""Is an instruction to a device, and would mean nothing on its host."""
TPU_EXECUTE = family("TPUExecute TPUExecuteAndUpdateVariables")
"""Runs one core's part of a compiled program."""
WAITING = TPU_EXECUTE | HOST_RECEIVE
"""Waits for an op that no edge leads from, so the two cannot be put in an order."""
EMBEDDING_ENQUEUE = family("EnqueueTPUEmbedding*TensorBatch")
TPU_EMBEDDING = family("*TPUEmbedding*")
"""Needs the embedding hardware of a TPU."""
EMBEDDING_TRANSFER = family("EnqueueTPUEmbedding* RecvTPUEmbedding* SendTPUEmbedding*")
"""Waits in the embedding hardware for the others of its kind."""
