"""Partitioning of a function among the hosts of a distributed job."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf.devices import device_of, device_of_value
from tfbridge.dialects.tf.names import DEVICE
from tfbridge.ir import Builder, Operation, SymbolRef, insert_symbol, module_pass
from tfbridge.ir.dominance import is_available
from tfbridge.passes.device.hosts import LOCAL_HOST, host_name
from tfbridge.passes.outlining import region_as_function


@module_pass("cluster-tf-ops-by-host")
def cluster_tf_ops_by_host(module: Operation) -> None:
    """Moves the ops of each remote host into a function of their own, run by `remote_run`."""
    for function in func.functions(module):
        if "host" in function.attributes:
            continue
        by_host = defaultdict(list)
        for op in function.body.without_terminator:
            by_host[host_name(device_of(op))].append(op)
        by_host.pop(LOCAL_HOST, None)
        following = function.next
        for host, ops in by_host.items():
            _run_remotely(host, ops, following)


def _run_remotely(host: str, ops: Sequence[Operation], following: Operation | None) -> None:
    wrapper = tf_device.wrap(Builder.after(ops[-1]), tf_device.CLUSTER, ops)
    for result in wrapper.results:
        if early := next((user for user in result.users if not is_available(result, user)), None):
            raise early.error(
                f"needs a value from {host}, which has more to do after this op",
                "run tf-cross-host-transfer first",
            )
    devices = [device_of_value(value) or None for value in wrapper.body.terminator.operands]
    captured = wrapper.regions[0].captured_values()
    function = region_as_function(wrapper.regions[0], re.sub("[/:]", "_", host), captured)
    del function.attributes["sym_visibility"]
    function.attributes["host"] = host
    func.mark_arguments(function, DEVICE, [device_of_value(each) or None for each in captured])
    func.mark_results(function, DEVICE, devices)
    attributes = {"host": host, "callee": SymbolRef(insert_symbol(wrapper, function, following))}
    wrapper.replace_with(tf_device.REMOTE_RUN, captured, attributes)
