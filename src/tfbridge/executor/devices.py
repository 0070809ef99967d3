"""Running the `tf_device` dialect. Regions run in turn, or as tasks if they may wait."""

from collections.abc import Sequence

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls
from tfbridge.executor.coroutines import (
    CoroutinePlanner,
    Results,
    WaitingReader,
    blocking,
    coroutine_planner,
)
from tfbridge.executor.planner import Planner, Reader, are_references, op_planner
from tfbridge.executor.programs import ServedElsewhere
from tfbridge.executor.steps import Registers
from tfbridge.executor.tasks import Replica, Task, TaskGroup, current_task
from tfbridge.ir import Array, Operation


@op_planner(tf_device.LAUNCH, tf_device.CLUSTER)
def _wrapper(planner: Planner, op: Operation) -> Reader:
    body = planner.body(op.body, op.results)
    return lambda registers: body(registers, ())


@coroutine_planner(tf_device.LAUNCH, tf_device.CLUSTER)
def _waiting_wrapper(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    body = planner.waiting_body(op.body, op.results)
    return lambda registers: body(registers, ())


@op_planner(tf_device.CLUSTER_FUNC)
def _cluster_func(planner: Planner, op: Operation) -> Reader:
    cluster = planner.executor.cluster(calls.function_of(op, "func"))
    read = planner.reader(op.operands)
    return lambda registers: cluster(read(registers))


@op_planner(tf_device.LAUNCH_FUNC)
def _launch_func(planner: Planner, op: Operation) -> Reader:
    callee, read = calls.function_of(op, "func"), planner.reader(op.operands)
    return lambda registers: planner.executor.call(callee, read(registers))


@coroutine_planner(tf_device.LAUNCH_FUNC)
def _waiting_launch_func(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    callee, read = calls.function_of(op, "func"), planner.reader(op.operands)
    return lambda registers: planner.call(callee, read(registers))


@op_planner(tf_device.PARALLEL_EXECUTE)
def _regions_in_turn(planner: Planner, op: Operation) -> Reader:
    if planner.executor.may_wait(op):
        return blocking(planner, op)
    groups = tf_device.region_results(op)
    bodies = [planner.body(each.entry, own) for each, own in zip(op.regions, groups, strict=True)]
    return lambda registers: [each for body in bodies for each in body(registers, ())]


@coroutine_planner(tf_device.PARALLEL_EXECUTE)
def _regions_as_tasks(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    pairs = zip(op.regions, tf_device.region_results(op), strict=True)
    regions = [(planner.waiting_body(each.entry, own), bool(own)) for each, own in pairs]

    def run(registers: Registers) -> Results:
        tasks = TaskGroup()
        for number, (body, has_results) in enumerate(regions):
            work = body(registers, ())
            tasks.start(number, work if has_results else _unless_served_elsewhere(work))
        return [each for group in (yield from tasks.in_order()) for each in group]

    return run


def _unless_served_elsewhere(region: Results) -> Results:
    try:
        return (yield from region)
    except ServedElsewhere:
        return ()


@op_planner(tf_device.REPLICATE)
def _replicas_in_turn(planner: Planner, op: Operation) -> Reader:
    if planner.executor.may_wait(op):
        return blocking(planner, op)
    replicas = _replicas(planner, op)
    body = planner.body(op.body, op.results[:: len(replicas)])

    def run(registers: Registers) -> Sequence[Array]:
        rendezvous, results = current_task().rendezvous, []
        for replica, read in replicas:
            with Task(replica, rendezvous):
                results.append(body(registers, read(registers)))
        return _by_result(results)

    return run


@coroutine_planner(tf_device.REPLICATE)
def _replicas_as_tasks(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    replicas = _replicas(planner, op)
    body = planner.waiting_body(op.body, op.results[:: len(replicas)])

    def run(registers: Registers) -> Results:
        tasks = TaskGroup()
        for replica, read in replicas:
            tasks.start(replica.number, body(registers.copy(), read(registers)), replica)
        return _by_result((yield from tasks.in_order()))

    return run


def _replicas(planner: Planner, op: Operation) -> list[tuple[Replica, Reader]]:
    """Each with what reads its operands."""
    replicate, parameters = tf_device.Replicate(op), op.body.arguments
    references = are_references(parameters)
    return [
        (
            Replica(number, replicate),
            planner.reader([replicate.operand(each, number) for each in parameters], references),
        )
        for number in range(replicate.n)
    ]


def _by_result(by_replica: Sequence[Sequence[Array]]) -> list[Array]:
    return [each for row in zip(*by_replica, strict=True) for each in row]
