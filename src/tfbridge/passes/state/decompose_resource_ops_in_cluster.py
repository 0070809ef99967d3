from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.state.decompose_resource_ops import decompose_resource_ops


@module_pass("tf-device-decompose-resource-ops-in-cluster")
def decompose_resource_ops_in_cluster(module: Operation) -> None:
    """As tf-device-decompose-resource-ops, for clusters and the functions that they reach."""
    scopes = list(module.walk(tf_device.CLUSTER))
    seen = set(scopes)
    for scope in scopes:
        decompose_resource_ops(scope)
        for function in (each for op in scope.walk() for each in calls.called_functions(op)):
            if function not in seen:
                seen.add(function)
                scopes.append(function)
