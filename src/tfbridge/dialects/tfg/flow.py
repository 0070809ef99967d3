"""The region successors of the region ops. Controls do not travel along these edges."""

from tfbridge.dialects.tfg.ops import CASE, FOR, IF, WHILE, data
from tfbridge.ir import Operation, RegionEdge, region_edges, region_flow, region_selector

region_selector(*IF.names("Region"))(region_flow.first_if_true)
region_selector(*CASE.names("Region"))(region_flow.numbered_or_last)


@region_edges(*IF.names("Region"), *CASE.names("Region"))
def _branch_edges(op: Operation) -> list[RegionEdge]:
    return region_flow.branch_edges(op, lambda end: data(end.operands), data(op.results))


@region_edges(*WHILE.names("Region"))
def _while_edges(op: Operation) -> list[RegionEdge]:
    return [
        edge._replace(values=data(edge.values), receivers=data(edge.receivers))
        for edge in region_flow.while_edges(op)
    ]


@region_edges(*FOR.names("Region"))
def _for_edges(op: Operation) -> list[RegionEdge]:
    (body,) = op.regions
    initial, yielded = data(op.operands)[len(FOR.leading) :], data(op.body.terminator.operands)
    carried, results = data(op.body.arguments)[1:], data(op.results)
    return [
        RegionEdge(None, body, initial, carried),
        RegionEdge(body, body, yielded, carried),
        RegionEdge(body, None, yielded, results),
        RegionEdge(None, None, initial, results),
    ]
