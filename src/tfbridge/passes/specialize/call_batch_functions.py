from tfbridge.ir import Builder, Operation, function_pass


@function_pass("tfbridge-call-batch-functions")
def call_batch_functions(function: Operation) -> None:
    """Calls each BatchFunction's function at once, where a server would wait for more requests."""
    for op in function.walk("tf.BatchFunction"):
        settings = dict.fromkeys(("config", "config_proto", "executor_type"), "")
        call = Builder.before(op).create(
            "tf.StatefulPartitionedCall",
            op.operands,
            op.result_types,
            {"f": op.attributes["f"], **settings},
        )
        op.replace(call.results)
