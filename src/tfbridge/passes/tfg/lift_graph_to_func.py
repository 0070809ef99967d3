"""Lifting of a `tfg` graph, so that passes on functions apply to it."""

from collections.abc import Mapping, Sequence

from tfbridge.dialects import tfg
from tfbridge.dialects.func.signatures import Attributes
from tfbridge.ir import IntAttr, Operation, Value, module_pass
from tfbridge.ir.types import index


@module_pass("tfg-lift-graph-to-func")
def lift_graph_to_func(
    module: Operation,
    *,
    feeds: tuple[str, ...] = (),
    fetches: tuple[str, ...] = (),
    control_rets: tuple[str, ...] = (),
) -> None:
    """Makes the graph a function, with feeds as its arguments and fetches as its results.

    A feed or fetch reads `node` or `node:output`. The function waits for the control-rets nodes.
    """
    for graph in list(module.walk(tfg.GRAPH)):
        if graph.block.symbol(tfg.LIFTED_GRAPH):
            raise graph.error(f"cannot be lifted, since @{tfg.LIFTED_GRAPH} exists already")
        nodes = tfg.nodes_by_name(graph.body)
        fed, fetched = (_outputs(graph, nodes, names) for names in (feeds, fetches))
        waited = _outputs(graph, nodes, control_rets, control=True)
        _lift(graph, fed, fetched, waited)


def _outputs(
    graph: Operation, nodes: Mapping[str, Operation], names: Sequence[str], control: bool = False
) -> list[Value]:
    found: dict[Value, None] = {}
    for name in names:
        node, _, number = (name, "", "0") if name in nodes else name.rpartition(":")
        results = nodes[node].results if node in nodes else ()
        outputs = tfg.controls(results) if control else tfg.data(results)
        if number.isdecimal() and int(number) < len(outputs):
            found[outputs[int(number)]] = None
        else:
            graph.warn(f"has no {'node' if control else 'output'} '{name}', so that is left out")
    return list(found)


def _node_name(value: Value) -> str:
    assert value.op is not None
    return str(value.op.attributes[tfg.NAME])


def _named(value: Value) -> Attributes:
    return {tfg.ARGUMENT_NAME: f"{_node_name(value)}_{value.index}"}


def _lift(graph: Operation, fed: list[Value], fetched: list[Value], waited: list[Value]) -> None:
    body, location = graph.body, graph.location
    attributes: Attributes = {tfg.CONTROL_ATTRIBUTES: ({},) * len(waited)}
    body.append(tfg.new_op(tfg.RETURN, [*fetched, *waited], (), attributes, location=location))
    for value in fed:
        value.replace_uses(body.add_argument(value.type, value.location))
        body.add_argument(tfg.control, value.location)
    function = tfg.new_function(
        {"sym_name": tfg.LIFTED_GRAPH, tfg.LIFTED_VERSION: graph.attributes["version"]},
        graph.regions[0].take(),
        [{**_named(v), tfg.LIFTED_VALUE: (_node_name(v), IntAttr(v.index, index))} for v in fed],
        [(value.type, _named(value)) for value in fetched],
        location,
    )
    graph.block.insert(function, graph)
    graph.erase()
