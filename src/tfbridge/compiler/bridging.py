"""The bridge's output as the executor runs it: the host's module, and a module for each program."""

from collections.abc import Sequence
from typing import NamedTuple

from tfbridge.compiler.annotations import through_bridge
from tfbridge.compiler.progress import announce
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.builtin import new_module
from tfbridge.dialects.tf.names import MAIN
from tfbridge.dialects.tf.types import element_of
from tfbridge.dialects.tf.variables import named_variable, read
from tfbridge.ir import Builder, Operation, TensorType, Value
from tfbridge.ir.types import dtype_named
from tfbridge.partition.refusals import refuse_unsupported
from tfbridge.passes.replicas.tpu_program import TpuProgram


class Binding(NamedTuple):
    """Where an operand of an execution comes from."""

    source: int | str
    """The number of an input, or the name of a variable."""
    dtype: str
    is_stacked: bool = False
    """Whether the input has a row for each replica, of which this is one's own."""


class Role(NamedTuple):
    """What one core of one replica takes and gives."""

    operands: tuple[Binding, ...]
    results: tuple[int, ...]
    """The numbers of those that are wanted."""


def hosted(module: Operation) -> Operation:
    """Makes an imported module with TPU computations one for the executor."""
    announce("running the TPU bridge")
    run_passes(module, ", ".join([*through_bridge(module), "tfbridge-host-programs"]))
    refuse_unsupported(module)
    return module


def program_module(program: TpuProgram, roles: Sequence[Role]) -> Operation:
    """Its `@main` runs all replicas. Operands and results go by replica, and then by core."""
    location, module = program.op.location, new_module()
    main = module.body.append(func.new_function(MAIN, [], location=location))
    b = Builder.at_end(main.body, location)
    values: dict[Binding, Value] = {}
    for each in dict.fromkeys(each for role in roles for each in role.operands):
        type = TensorType(None, element_of(dtype_named(each.dtype)))
        if isinstance(each.source, str):
            values[each] = read(b, named_variable(b, each.source, type))
        else:
            values[each] = main.body.add_argument(type)
    rows = {
        each: tf.build_op(b, "Unpack", value, num=program.replicas).results
        for each, value in values.items()
        if each.is_stacked
    }
    operands = [
        [rows[each][n // program.cores] if each in rows else values[each] for each in role.operands]
        for n, role in enumerate(roles)
    ]
    shares = zip(roles, _replicated_call(b, program, operands, module), strict=True)
    b.create(func.RETURN, [own[number] for role, own in shares for number in role.results])
    func.refresh_type(main)
    return module


def _replicated_call(
    b: Builder, program: TpuProgram, operands: Sequence[Sequence[Value]], module: Operation
) -> list[list[Value]]:
    if program.replicas == 1:
        return program.call(b, operands, module)
    by_core = [operands[core :: program.cores] for core in range(program.cores)]
    if any(len({tuple(each.type for each in row) for row in rows}) > 1 for rows in by_core):
        raise program.op.error("is executed with different operands in different replicas")
    spread = [(each, each[0].type) for rows in by_core for each in zip(*rows, strict=True)]
    replicate = tf_device.Replicate.build(b, program.replicas, spread)
    inner, arguments = (
        Builder.at_end(replicate.op.body, b.location),
        iter(replicate.op.body.arguments),
    )
    shares = program.call(inner, [[next(arguments) for _ in rows[0]] for rows in by_core], module)
    inner.create(tf_device.RETURN, [each for own in shares for each in own])
    replicas, add = range(replicate.n), replicate.op.append_result
    results = [[[add(each.type) for _ in replicas] for each in own] for own in shares]
    return [[each[replica] for each in own] for replica in replicas for own in results]
