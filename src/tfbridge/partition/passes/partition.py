"""Auto-clustering: the pass that acts on what `placement.py` decides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tfbridge.analysis.callees import callees_first
from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects import func, tf_device, tf_executor
from tfbridge.ir import Block, Builder, Operation, Value, erase_dead_ops, is_public, module_pass
from tfbridge.ir.ordering import post_order
from tfbridge.partition.binding_times import BindingTimeAnalysis
from tfbridge.partition.host_ops import HOST_REASON
from tfbridge.partition.placement import Placement
from tfbridge.passes.device.outlining import FUNCTION_NAME
from tfbridge.passes.state.variables.handles import forward_handles


@module_pass("tfbridge-partition")
def partition(module: Operation, *, open_control_flow: bool = False) -> None:
    """Forms the largest clusters that XLA can compile, and says why each other op is left out.

    Side effects keep their order. Cheap ops stay out where their shapes depend on data, or where
    they would be alone. A loop or a branch that holds a host op gets clusters inside it; with
    `open-control-flow` every one does, and lists stay on the host too.
    """
    functions = callees_first(filter(is_public, func.functions(module)))
    functions = list(filter(func.has_body, functions))
    for function in functions:
        forward_handles(function)
        erase_dead_ops(function)
    binding_times = BindingTimeAnalysis(module)
    for function in functions:
        _hoist_static(function, binding_times)
    effects = SideEffectAnalysis(module)
    pending, placed = [function.body for function in functions], []
    while pending:
        block = pending.pop()
        ops = [op for op in block.without_terminator if not _gives_static(op, binding_times)]
        if block.terminator.name == tf_executor.FETCH:
            pending += [node.body for node in ops if node.regions]
            continue
        placed.append(
            (block, placement := Placement(ops, binding_times, effects, open_control_flow))
        )
        for op, reason in placement.reasons.items():
            op.attributes[HOST_REASON] = reason
            pending += [region.entry for region in op.regions]
    clusters = [each for block, placement in placed for each in _form(block, placement)]
    for number, cluster in enumerate(clusters):
        cluster.attributes[FUNCTION_NAME] = f"cluster{number}"
        _copy_static(cluster, binding_times)
    for function in functions:
        erase_dead_ops(function)


def _gives_static(op: Operation, binding_times: BindingTimeAnalysis) -> bool:
    return bool(op.results) and op.results[0] in binding_times.static


def _hoist_static(function: Operation, binding_times: BindingTimeAnalysis) -> None:
    """To the start of their blocks, where no order of side effects can pass through them."""
    for op in reversed(list(function.walk())):
        if _gives_static(op, binding_times) and op is not op.block.first:
            op.block.insert(op, op.block.first)


def _form(block: Block, placement: Placement) -> list[Operation]:
    stages: dict[int, list[Operation]] = defaultdict(list)
    for op, stage in placement.stages.items():
        stages[stage].append(op)
    clusters, end = [], block.terminator
    for stage, ops in sorted(stages.items()):
        for op in ops:
            op.move_before(end)
        if stage % 2:
            b = Builder(block, end, ops[-1].location)
            clusters.append(tf_device.wrap(b, tf_device.CLUSTER, ops))
    return clusters


def _copy_static(cluster: Operation, binding_times: BindingTimeAnalysis) -> None:
    """Weights and the work on them go inside, where they stay resident and are prepared once."""

    def static_ops(values: Sequence[Value]) -> Iterator[Operation]:
        sources = (each.op for each in values if each in binding_times.static)
        return (op for op in sources if op and op.name != "tf.Const")

    b, ops, copies = Builder.at_start(cluster.body), list(cluster.walk()), dict[Value, Value]()
    used = static_ops(cluster.regions[0].captured_values())
    for source in post_order(used, lambda op: static_ops(op.operands[::-1])):
        b.clone(source, copies)
    for op in ops:
        op.remap_operands(copies)
