"""Spelling out gathers and reductions of open sizes, neither of which refinement can fold."""

from functools import reduce

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.ir import Builder, Operation, Value

_BARRIER = "tf.XlaOptimizationBarrier"
_LONGEST = 64


def scalarize_sizes(function: Operation) -> None:
    """They become ops on single entries, as in the shapes that `tensordot` works out.

    A barrier on sizes alone goes, since refinement stops at it and leaves XLA nothing to simplify.
    """
    derived: set[Value] = set()
    free_of_data: set[Value] = set()
    for op in list(function.walk()):
        if op.name in traits.SHAPE_QUERY:
            if not all(type.is_static for type in op.operand_types):
                derived.update(op.results)
            free_of_data.update(op.results)
        elif op.spec.constant:
            free_of_data.update(op.results)
        elif op.name == _BARRIER and all(x in derived and x in free_of_data for x in op.operands):
            op.replace(op.operands)
        elif any(operand in derived for operand in op.operands):
            results, is_free = list(op.results), free_of_data.issuperset(op.operands)
            if op.operands[0] in derived and (spelled := _by_entries(op)) is not None:
                op.replace(results := [spelled])
            derived.update(each for each in results if _is_short(each))
            free_of_data.update(results if is_free and not op.regions else ())


def _is_short(x: Value) -> bool:
    return x.type.is_static and x.type.size <= _LONGEST and x.type.dtype.kind == "i"


def _by_entries(op: Operation) -> Value | None:
    if op.name not in (*traits.COMBINER, "tf.GatherV2") or not _is_short(op.result):
        return None
    x, chosen = op.operands[0], tf.constant_ints(op.operands[1])
    if x.type.rank != 1 or not _is_short(x) or not x.type.size or not chosen:
        return None
    if op.name == "tf.GatherV2" and not all(0 <= n < x.type.size for n in chosen):
        return None
    b = Builder.before(op)
    entries = tf.build_op(b, "Unpack", x, num=x.type.size).results
    if op.name in traits.COMBINER:
        whole = reduce(lambda p, q: tf.build(b, traits.COMBINER[op.name], p, q), entries)
    else:
        whole = tf.build(b, "Pack", [entries[n] for n in chosen])
    return tf.build(b, "Reshape", whole, tf.constant(b, op.result.type.dims))
