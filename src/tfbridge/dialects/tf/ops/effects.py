"""What `tf` ops do to state. An op that is neither pure nor listed here may do anything."""

from collections.abc import Callable, Sequence
from functools import cache

from tfbridge.dialects.tf.calls import REGION_CONTROL_FLOW
from tfbridge.dialects.tf.names import IS_STATEFUL
from tfbridge.dialects.tf.op_defs import op_def
from tfbridge.dialects.tf.traits import matching
from tfbridge.dialects.tf.types import handles
from tfbridge.dialects.tfbridge import CALLS_STATEFUL
from tfbridge.ir import Effect, EffectKind, Operation, effect_rule, lookup_symbol
from tfbridge.ir.effects import effects_inside
from tfbridge.ir.symbols import references_in

READ, WRITE = EffectKind.READ, EffectKind.WRITE
ALLOCATE, FREE = EffectKind.ALLOCATE, EffectKind.FREE

VARIABLE, SEND, RECEIVE = "variable", "send", "receive"
UNORDERED = "unordered"
"""An effect on this limits how an op is shared and folded, but orders it against nothing."""

Rule = Callable[[Operation], Sequence[Effect]]


def _accesses(resource: str, *kinds: EffectKind) -> Rule:
    """Through each resource operand; failing those, through the first, as TF1's handles are."""
    return lambda op: [
        Effect(kind, resource, handle)
        for handle in handles(op.operands) or op.operands[:1]
        for kind in kinds
    ]


def _reads(resource: str) -> Rule:
    return _accesses(resource, READ)


def _writes(resource: str) -> Rule:
    return _accesses(resource, WRITE)


def _updates(resource: str) -> Rule:
    return _accesses(resource, READ, WRITE)


def _frees(resource: str) -> Rule:
    return _accesses(resource, FREE)


def _allocates(resource: str) -> Rule:
    return lambda op: [Effect(ALLOCATE, resource, handle) for handle in op.results[:1]]


def _ordered(resource: str, *naming: str) -> Rule:
    """Keeps the order of ops that agree in the `naming` attributes."""

    def rule(op: Operation) -> list[Effect]:
        instance = ";".join(str(op.attributes.get(name, "")) for name in naming)
        return [Effect(WRITE, resource, instance=instance or None)]

    return rule


def _must_execute(op: Operation) -> list[Effect]:
    return [Effect(EffectKind.MUST_EXECUTE, "execution")]


def _reads_embedding(op: Operation) -> list[Effect]:
    return [Effect(READ, "TPU embedding")]


def _reads_counter(op: Operation) -> list[Effect]:
    return [Effect(READ, UNORDERED)]


def _enqueues_embedding(op: Operation) -> list[Effect]:
    """Each core has its own queue."""
    core = f"{op.attributes.get('device', '')}:{op.attributes.get('device_ordinal', -1)}"
    return [Effect(WRITE, "TPU embedding", instance=core)]


def _draws_alone(op: Operation) -> list[Effect]:
    """No two draws are alike, yet their order does not matter."""
    return [Effect(WRITE, "random generator", instance=str(id(op)))]


def _passed_variables(op: Operation) -> list[Effect]:
    variables = handles(op.operands)
    return [Effect(kind, VARIABLE, handle) for handle in variables for kind in (READ, WRITE)]


def _updated_in_place(op: Operation) -> list[Effect]:
    variables = handles(op.operands)
    outputs = dict(enumerate(op.attributes.get("device_var_updates_indices", ())))
    written = [handle for number, handle in enumerate(variables) if outputs.get(number, 0) >= 0]
    return [Effect(READ, VARIABLE, each) for each in variables] + [
        Effect(WRITE, VARIABLE, each) for each in written
    ]


def _collective(op: Operation) -> list[Effect]:
    """Ordering tokens, or the promise of unique instance keys, replace the global order."""
    if op.attributes.get("is_stateless") is True or handles(op.operands):
        return [Effect(WRITE, UNORDERED), *_passed_variables(op)]
    return [Effect(WRITE, "collective order")]


def _deletes_multi_device_iterator(op: Operation) -> list[Effect]:
    numbered = enumerate(handles(op.operands))
    return [Effect(READ if number else FREE, "iterator", handle) for number, handle in numbered]


_RENDEZVOUS = "send_device", "send_device_incarnation", "recv_device", "tensor_name"

# Op names, which may be glob patterns, and their rules. The first row that matches counts.
_TABLE: dict[str, tuple[Rule, ...]] = {
    # Variables
    "VarHandleOp MlirLocalVarOp": (_allocates(VARIABLE),),
    "ReadVariableOp ResourceGather ResourceGatherNd VarIsInitializedOp VariableShape": (
        _reads(VARIABLE),
    ),
    "AssignVariableOp": (_writes(VARIABLE),),
    """AssignAddVariableOp AssignSubVariableOp ResourceApply* ResourceSparseApply* ResourceScatter*
    ResourceStridedSliceAssign ResourceCountUpTo TPUReshardVariables StatefulStandardNormalV2
    StatefulTruncatedNormal StatefulUniform*""": (_updates(VARIABLE),),
    # Stacks and tensor arrays
    "StackV2": (_allocates("stack"),),
    "StackPopV2 StackPushV2": (_updates("stack"),),
    "StackCloseV2": (_frees("stack"),),
    "TensorArrayV3": (_allocates("tensor array"),),
    "TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayReadV3 TensorArraySizeV3": (
        _reads("tensor array"),
    ),
    "TensorArrayScatterV3 TensorArraySplitV3 TensorArrayWriteV3": (_updates("tensor array"),),
    "TensorArrayGradV3": (_updates("tensor array"), _allocates("tensor array")),
    "TensorArrayCloseV3": (_frees("tensor array"),),
    # Summaries
    "SummaryWriter": (_allocates("summary"),),
    "CreateSummary*Writer FlushSummaryWriter ImportEvent Write*Summary": (_writes("summary"),),
    "CloseSummaryWriter": (_frees("summary"),),
    # Lookup tables
    "HashTable HashTableV2 Mutable*HashTable*V2": (_allocates("lookup table"),),
    "LookupTableExportV2 LookupTableFind* LookupTableSize*": (_reads("lookup table"),),
    "InitializeTable* LookupTableImportV2 LookupTableInsertV2 LookupTableRemoveV2": (
        _writes("lookup table"),
    ),
    # Tokenizers
    "WordpieceTokenizeWithOffsets": (_reads("lookup table"),),
    "SentencepieceOp": (_allocates("tokenizer"),),
    "Sentencepiece*Op": (_reads("tokenizer"),),
    # Datasets
    """Anonymous*Iterator* Iterator IteratorV2 *IteratorFromStringHandle* MultiDeviceIterator
    OneShotIterator""": (_allocates("iterator"),),
    "*IteratorToStringHandle SerializeIterator": (_reads("iterator"),),
    "DeserializeIterator MakeIterator MultiDeviceIteratorInit": (_writes("iterator"),),
    "*IteratorGetNext* _InternalTestNonResourceValueSideEffects_": (_updates("iterator"),),
    "DeleteIterator": (_frees("iterator"),),
    "DeleteMultiDeviceIterator": (_deletes_multi_device_iterator,),
    "AnonymousMemoryCache DummyMemoryCache": (_allocates("memory cache"),),
    "CacheDatasetV2": (_updates("memory cache"),),
    "DeleteMemoryCache": (_frees("memory cache"),),
    "Anonymous*SeedGenerator DummySeedGenerator": (_allocates("seed generator"),),
    "ShuffleAndRepeatDatasetV2 ShuffleDatasetV[23]": (_updates("seed generator"),),
    "Delete*SeedGenerator": (_frees("seed generator"),),
    "GeneratorDataset GeneratorDatasetRegion": (_ordered("generator"),),
    # Random numbers
    "RandomUniform": (_draws_alone,),
    "RandomGamma RandomPoisson* RandomShuffle RandomStandardNormal RandomUniformInt": (
        _ordered("random generator"),
    ),
    # Transfers
    "Send XlaSend XlaSendToHost": (_ordered(SEND),),
    "Recv XlaRecv XlaRecvFromHost": (_ordered(RECEIVE),),
    "_Send _HostSend": (_ordered(SEND, *_RENDEZVOUS),),
    "_Recv _HostRecv": (_ordered(RECEIVE, *_RENDEZVOUS),),
    "_XlaSendFromHost _XlaSendFromHostV2": (_ordered(SEND, "key"),),
    "_XlaRecvAtHost _XlaRecvAtHostV2": (_ordered(RECEIVE, "key"),),
    "XlaHostCompute _XlaHostComputeMlir": (
        _ordered(SEND),
        _ordered(RECEIVE),
        _ordered("host compute"),
    ),
    "CollectiveAllToAllV2 CollectiveGatherV2 CollectiveReduceScatterV2 CollectiveReduceV2": (
        _collective,
    ),
    "NcclAllReduce": (_ordered("NCCL order", "device"),),
    # Compiled programs
    "TPUExecute": (_ordered("TPU execution"), _passed_variables),
    "TPUExecuteAndUpdateVariables": (_ordered("TPU execution"), _updated_in_place),
    "XlaLaunch": (_ordered("XLA launch", "device"), _passed_variables),
    "_XlaRun": (_ordered("XLA run"), _passed_variables),
    """CheckNumerics TPUCompilationResult TPUCompileSucceededAssert _TPUCompileMlir
    _XlaCompileMlirPlaceholderProgramKey _InternalTestMustExecuteTrait_""": (_must_execute,),
    # TPU embeddings and training
    """LoadTPUEmbedding*Parameters* RetrieveTPUEmbedding*Parameters* *RecvTPUEmbeddingActivations
    *SendTPUEmbeddingGradients""": (_must_execute, _reads_embedding),
    "EnqueueTPUEmbedding*Batch": (_enqueues_embedding,),
    "DynamicEnqueueTPUEmbeddingArbitraryTensorBatch": (_ordered("TPU embedding"),),
    "GlobalIterId": (_reads_counter,),
    "RecordEventMetricForTensor": (_ordered("event metrics"),),
    "WriteTrainingPredictions": (_ordered("training predictions"),),
}


@cache
def _rules(name: str) -> tuple[Rule, ...] | None:
    if (definition := op_def(name)) is not None:
        for patterns, rules in _TABLE.items():
            if any(matching([definition.name], pattern) for pattern in patterns.split()):
                return rules
    return None


@effect_rule("tf.*")
def _from_table(op: Operation) -> list[Effect] | None:
    rules = _rules(op.name)
    if rules is None or CALLS_STATEFUL in op.attributes:
        return None
    return [effect for rule in rules for effect in rule(op)]


@effect_rule("tf.If", "tf.While", "tf.Case")
def _functional_control_flow(op: Operation) -> Sequence[Effect] | None:
    return () if op.attributes.get("is_stateless") is True and not handles(op.operands) else None


@effect_rule(*REGION_CONTROL_FLOW)
def _region_control_flow(op: Operation) -> Sequence[Effect] | None:
    return effects_inside(op) if op.attributes.get("is_stateless") is True else None


@effect_rule("tf.LegacyCall", "tf.PartitionedCall")
def _call(op: Operation) -> Sequence[Effect] | None:
    """TensorFlow takes these for pure, but a TF1 function may draw numbers or assert."""
    callees = (lookup_symbol(op, each) for each in references_in(op.attributes.get("f")))
    stateful = any(each and IS_STATEFUL in each.attributes for each in callees)
    return None if stateful else ()


@effect_rule("tf.XlaCallModule")
def _call_module(op: Operation) -> Sequence[Effect] | None:
    """It reaches state only by calling back into TensorFlow functions."""
    return None if op.attributes.get("function_list") else ()
