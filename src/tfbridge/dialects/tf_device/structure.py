"""The names of the ops, and building and reading those that wrap other ops."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tfbridge.errors import plural
from tfbridge.ir import Attribute, Builder, Location, Operation, Region, Value
from tfbridge.ir.region_flow import drop_yielded

CLUSTER, CLUSTER_FUNC = "tf_device.cluster", "tf_device.cluster_func"
LAUNCH, LAUNCH_FUNC = "tf_device.launch", "tf_device.launch_func"
REPLICATE, PARALLEL_EXECUTE = "tf_device.replicate", "tf_device.parallel_execute"
SEND, RECEIVE, REMOTE_RUN = "tf_device.send", "tf_device.receive", "tf_device.remote_run"
RETURN = "tf_device.return"


def returning(ops: Iterable[Operation], results: Iterable[Value], location: Location) -> Region:
    """A region that `ops` are moved into, and that returns `results`."""
    return Region.holding(*ops, Operation(RETURN, results, location=location))


def wrap(
    b: Builder,
    name: str,
    ops: Sequence[Operation],
    attributes: Mapping[str, Attribute] | None = None,
    results: Sequence[Value] | None = None,
) -> Operation:
    """Moves `ops` into a new cluster or launch, whose results replace their uses outside it.

    By default it returns the values that have such uses.
    """
    wrapper = b.create(name, attributes=attributes, regions=[returning((), (), b.location)])
    end = wrapper.body.terminator
    for op in ops:
        op.move_before(end)

    def is_outside(user: Operation) -> bool:
        return not wrapper.contains(user)

    if results is None:
        results = [each for op in ops for each in op.results if any(map(is_outside, each.users))]
    for value in results:
        value.replace_uses(wrapper.append_result(value.type), is_outside)
    end.set_operands(results)
    return wrapper


def wrap_in_launch(op: Operation, device: str) -> Operation:
    """Puts a launch in the place of `op`, with `op` inside and the same results."""
    return wrap(Builder.before(op), LAUNCH, [op], {"device": device}, op.results)


def build_parallel_execute(b: Builder, regions: Sequence[Region]) -> Operation:
    """Its results are what the regions return, one region after another."""
    types = [type for region in regions for type in region.entry.terminator.operand_types]
    return b.create(PARALLEL_EXECUTE, (), types, regions=regions)


def region_results(parallel_execute: Operation) -> list[Sequence[Value]]:
    """For each region, the op's results that come from it."""
    groups: list[Sequence[Value]] = []
    start = 0
    for region in parallel_execute.regions:
        end = start + len(region.entry.terminator.operands)
        groups.append(parallel_execute.results[start:end])
        start = end
    return groups


def returned_values(wrapper: Operation) -> Sequence[Value]:
    """What its body gives for each of its results."""
    values = wrapper.body.terminator.operands
    if len(values) != len(wrapper.results):
        count = plural(len(wrapper.results), "result")
        raise wrapper.error(f"has {count}, but returns {len(values)}")
    return values


def bypass_results(wrapper: Operation, where: Callable[[Value], bool] = lambda _: True) -> bool:
    """Drops the results that only hand back a value from outside. Says whether there were any."""
    pairs = zip(wrapper.results, returned_values(wrapper), strict=True)
    foreign = {result: x for result, x in pairs if x.block is not wrapper.body and where(x)}
    for result, value in foreign.items():
        result.replace_uses(value)
    drop_yielded(wrapper, foreign)
    return bool(foreign)


def inline_wrapper(wrapper: Operation) -> None:
    """Replaces it by the ops of its body."""
    values = list(returned_values(wrapper))
    Builder.before(wrapper).inline_block(wrapper.body)
    wrapper.replace(values)
