"""The region successors of conditionals and loops."""

from tfbridge.dialects.tf import calls
from tfbridge.ir import Operation, RegionEdge, region_edges, region_flow, region_selector

region_edges(*calls.CONDITIONAL_REGIONS)(region_flow.branch_edges)
region_selector(calls.IF_REGION)(region_flow.first_if_true)
region_selector(calls.CASE_REGION)(region_flow.numbered_or_last)


@region_edges(calls.WHILE_REGION)
def _while_edges(op: Operation) -> list[RegionEdge]:
    """The condition forwards its arguments, whether or not it says so."""
    return region_flow.while_edges(op, op.body.arguments)
