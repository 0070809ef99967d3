"""An optimization of the copies that feed a TPU program."""

from tfbridge.analysis.resource_aliases import ResourceAliasAnalysis
from tfbridge.analysis.tpu.dataflow import COMPILE, EXECUTE, launch_of
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.devices import device_of, device_of_value, device_type
from tfbridge.dialects.tf_device import Replicate
from tfbridge.ir import Builder, Operation, TensorType, Value, i64, module_pass
from tfbridge.ir.dominance import is_available, is_inside
from tfbridge.passes.tpu.lowering.compile_metadata import editing_metadata, metadata_argument


@module_pass("tf-tpu-dynamic-layout-pass")
def tpu_dynamic_layout(module: Operation) -> None:
    """Lets the compiler choose the layout of inputs that come from an iterator on the host.

    `TPUGetLayoutOp` asks the program for that layout, and `TPUCopyWithLayout` sends the data in it.
    """
    aliases = ResourceAliasAnalysis(module)
    for compile in module.walk(COMPILE):
        launch = launch_of(compile)
        users = [program.only_user(EXECUTE) for program in launch.results[1:]] if launch else []
        executes = [each for each in users if each and launch_of(each)]
        if len(executes) < len(users):
            continue
        freed = [
            (core, number)
            for core, execute in enumerate(executes)
            for number in range(len(execute.operands) - 1)
            if _copy_with_layout(execute, number, aliases)
        ]
        if freed:
            with editing_metadata(compile) as metadata:
                for core, number in freed:
                    metadata_argument(compile, metadata, core, number).unrestricted_layout = True


def _copy_with_layout(execute: Operation, number: int, aliases: ResourceAliasAnalysis) -> bool:
    value, program, launch = execute.operands[number], execute.operands[-1], launch_of(execute)
    assert launch is not None and program.op is not None
    replicate, device = Replicate.owning(value), device_of(launch)
    if replicate is None:
        enclosing = execute.enclosing(tf_device.REPLICATE)
        if enclosing and is_inside(value, enclosing):
            return False
        anchor, targets = launch, [(execute, number, device)]
    elif device in replicate.devices and is_available(program, replicate.op):
        places = zip(replicate.operand_numbers(value), replicate.devices[device], strict=False)
        anchor, targets = replicate.op, [(replicate.op, *place) for place in places]
    else:
        return False
    if not all(_comes_from_host(user.operands[position], aliases) for user, position, _ in targets):
        return False

    layout = Builder.after(program.op).value(
        "tf.TPUGetLayoutOp", [program], TensorType((None,), i64), index=number, is_output=False
    )
    b = Builder.before(anchor)
    for user, position, tpu in targets:
        data = user.operands[position]
        user.set_operand(
            position, b.value("tf.TPUCopyWithLayout", [data, layout], data.type, device=tpu)
        )
    return True


def _comes_from_host(value: Value, aliases: ResourceAliasAnalysis) -> bool:
    producer = value.defined_by("tf.IteratorGetNext")
    if producer is None or aliases.is_unknown(producer.operands[0]):
        return False
    handles = aliases.aliases(producer.operands[0])
    origins = [each for each in handles if each.op is None or not each.op.operands]
    return all(device_type(device_of_value(each)) == "CPU" for each in origins)
