"""Running the `tf_device` dialect. Regions run in turn, or at once if they may wait."""

from collections.abc import Sequence
from functools import partial

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.executor.planner import Body, Planner, Reader, Registers, are_references, op_planner
from tfbridge.executor.programs import ServedElsewhere
from tfbridge.executor.tasks import Replica, Task, TaskGroup, current_task
from tfbridge.ir import Array, Operation


@op_planner(tf_device.LAUNCH, tf_device.CLUSTER)
def _wrapper(planner: Planner, op: Operation) -> Reader:
    body = planner.body(op.body, op.results)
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


@op_planner(tf_device.PARALLEL_EXECUTE)
def _parallel_execute(planner: Planner, op: Operation) -> Reader:
    groups = tf_device.region_results(op)
    bodies = [planner.body(each.entry, own) for each, own in zip(op.regions, groups, strict=True)]
    if not planner.executor.may_wait(op):
        return lambda registers: [each for body in bodies for each in body(registers, ())]

    # This thread takes a region too, but none that enters XLA, where it would miss a Ctrl-C.
    hosts = (n for n, each in enumerate(op.regions) if any(each.entry.walk(*traits.HOST_RECEIVE)))
    own = next((n for n in hosts if not any(op.regions[n].entry.walk(*traits.TPU_EXECUTE))), None)

    def run(registers: Registers) -> Sequence[Array]:
        work = [partial(_serve, b, registers, bool(g)) for b, g in zip(bodies, groups, strict=True)]
        with TaskGroup() as tasks:
            for number, each in enumerate(work):
                if number != own:
                    tasks.start(number, each)
            here = () if own is None else work[own]()
            results = tasks.in_order()
        results.insert(own or 0, here)
        return [each for group in results for each in group]

    return run


def _serve(region: Body, registers: Registers, has_results: bool) -> Sequence[Array]:
    try:
        return region(registers, ())
    except ServedElsewhere:
        if has_results:
            raise
        return ()


@op_planner(tf_device.REPLICATE)
def _replicate(planner: Planner, op: Operation) -> Reader:
    replicate, parameters = tf_device.Replicate(op), op.body.arguments
    body = planner.body(op.body, op.results[:: replicate.n])
    readers = [
        planner.reader(
            [replicate.operand(each, number) for each in parameters], are_references(parameters)
        )
        for number in range(replicate.n)
    ]
    may_wait = planner.executor.may_wait(op)

    def in_turn(registers: Registers) -> list[Sequence[Array]]:
        rendezvous, results = current_task().rendezvous, []
        for number, read in enumerate(readers):
            with Task(Replica(number, replicate), rendezvous):
                results.append(body(registers, read(registers)))
        return results

    def at_once(registers: Registers) -> list[Sequence[Array]]:
        with TaskGroup() as tasks:
            for number, read in enumerate(readers):
                work = partial(body, registers.copy(), read(registers))
                tasks.start(number, work, Replica(number, replicate))
            return tasks.in_order()

    run = at_once if may_wait else in_turn
    return lambda registers: [each for row in zip(*run(registers), strict=True) for each in row]
