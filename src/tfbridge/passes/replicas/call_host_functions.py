"""Host computations that have no device to be called from."""

from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.ops.xla.host_compute import host_function
from tfbridge.ir import Builder, Operation, module_pass
from tfbridge.passes.replicas.embedded_modules import call_embedded
from tfbridge.passes.replicas.marks import HOST_CALL, SENT


@module_pass("tfbridge-call-host-functions")
def call_host_functions(module: Operation) -> None:
    """Replaces each `_XlaHostComputeMlir` that is no transfer by a call of its `host_func`."""
    for op in module.walk(HOST_CALL):
        if SENT not in op.attributes and (function := host_function(op)):
            b = Builder.before(op)
            results = call_embedded(b, function, module, op.operands)
            op.replace(calls.cast_all(b, results, op.result_types))
