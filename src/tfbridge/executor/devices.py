"""Running the `tf_device` dialect. Regions that are side by side, and replicas, are tasks."""

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls
from tfbridge.executor.planner import (
    Planner,
    Reader,
    Results,
    Starter,
    are_references,
    coroutine_planner,
    op_planner,
)
from tfbridge.executor.programs import ServedElsewhere
from tfbridge.executor.steps import Registers
from tfbridge.executor.tasks import Replica, TaskGroup
from tfbridge.ir import Operation


@coroutine_planner(tf_device.LAUNCH, tf_device.CLUSTER)
def _wrapper(planner: Planner, op: Operation) -> Starter:
    body = planner.body(op.body, op.results)
    return lambda registers: body(registers, ())


@op_planner(tf_device.CLUSTER_FUNC)
def _cluster_func(planner: Planner, op: Operation) -> Reader:
    cluster = planner.executor.cluster(calls.function_of(op, "func"))
    read = planner.reader(op.operands)
    return lambda registers: cluster(read(registers))


@coroutine_planner(tf_device.PARALLEL_EXECUTE)
def _parallel_execute(planner: Planner, op: Operation) -> Starter:
    pairs = zip(op.regions, tf_device.region_results(op), strict=True)
    regions = [(planner.body(each.entry, own), bool(own)) for each, own in pairs]

    def run(registers: Registers) -> Results:
        tasks = TaskGroup()
        first, *others = [
            body(registers, ()) if has_results else _unless_served_elsewhere(body(registers, ()))
            for body, has_results in regions
        ]
        for number, work in enumerate(others):
            tasks.start(number, work)
        groups = (yield from first), *(yield from tasks.in_order())
        return [each for group in groups for each in group]

    return run


def _unless_served_elsewhere(region: Results) -> Results:
    try:
        return (yield from region)
    except ServedElsewhere:
        return ()


@coroutine_planner(tf_device.REPLICATE)
def _replicate(planner: Planner, op: Operation) -> Starter:
    replicate, parameters = tf_device.Replicate(op), op.body.arguments
    references = are_references(parameters)
    readers = [
        planner.reader([replicate.operand(each, number) for each in parameters], references)
        for number in range(replicate.n)
    ]
    body = planner.body(op.body, op.results[:: replicate.n])

    def run(registers: Registers) -> Results:
        tasks = TaskGroup()
        for number, read in enumerate(readers):
            tasks.start(number, body(registers.copy(), read(registers)), Replica(number, replicate))
        return [each for row in zip(*(yield from tasks.in_order()), strict=True) for each in row]

    return run
