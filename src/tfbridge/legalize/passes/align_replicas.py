"""Uniform failure across replicas, without which a collective could wait for ever."""

from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.stablehlo.custom_calls import host_calls
from tfbridge.dialects.tfbridge import HOST_FAULT
from tfbridge.ir import Operation, function_pass
from tfbridge.ir.region_flow import is_loop
from tfbridge.legalize.devices.divergence import ALL_GATHER, COLLECTIVES, Divergence
from tfbridge.legalize.devices.host_calls import FAULT
from tfbridge.legalize.devices.mesh import mesh_of
from tfbridge.legalize.passes.checks_to_status import LOCKSTEP


@function_pass("tfbridge-align-replicas")
def align_replicas(function: Operation) -> None:
    """Makes a fault on the host a failed check, and has the replicas fail together.

    One that left a loop alone would keep the others waiting. Values that all replicas are known
    to share, such as weights after an update by summed gradients, are not exchanged.
    """
    for call in host_calls(function):
        b, token = HloBuilder.after(call), call.results[0]
        b.check(b.compare("EQ", token, 0), FAULT).attributes[HOST_FAULT] = True
    if mesh_of(function).replicas == 1:
        return
    divergence = Divergence(function)
    for gather in function.walk(ALL_GATHER):
        if gather.operands[0] not in divergence.values:
            b = HloBuilder.before(gather)
            gather.replace([b.broadcast(gather.operands[0], gather.result.type.dims)])
    function.attributes[LOCKSTEP] = True
    meeting = {holder for op in function.walk(*COLLECTIVES) for holder in op.ancestors()}
    for loop in filter(is_loop, function.walk()):
        if loop in meeting or divergence.control.isdisjoint((loop, *loop.ancestors())):
            loop.attributes[LOCKSTEP] = True
