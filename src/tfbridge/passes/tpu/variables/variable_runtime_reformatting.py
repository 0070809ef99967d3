"""Hoisting of the layout changes of variables out of a training loop."""

import itertools
from collections.abc import Iterator, Sequence

from tfbridge.analysis.tpu.dataflow import COMPILE, EXECUTE_AND_UPDATE, launch_of
from tfbridge.analysis.tpu.markers import MIRRORED_VARIABLES, core_alias
from tfbridge.dialects import tf, tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.devices import device_of
from tfbridge.dialects.tf_device import Replicate
from tfbridge.ir import Builder, Operation, TensorType, Value, module_pass
from tfbridge.ir.dominance import is_inside
from tfbridge.passes.tpu.lowering.compile_metadata import editing_metadata, metadata_argument

_STATE = TensorType((), tf.ResourceType((TensorType((2,), tf.string),)))
"""A variable with the key of the program whose format a device's variables are in."""
_DEFAULT_FORMAT = [b"", b"", b""]

_Variables = dict[int, list[Value]]
"""For an operand of the execution, the handles outside the loop: one a replica, or one packed."""


@module_pass("tf-tpu-variable-runtime-reformatting")
def tpu_variable_runtime_reformatting(module: Operation) -> None:
    """Keeps mirrored variables in the program's preferred format while a training loop runs.

    A `TPUReshardVariables` before each step converts them, unless they are converted already, and
    one after the loop restores them. The loop must do nothing else with these variables.
    """
    taken = {op.attributes.get("shared_name") for op in module.walk("tf.VarHandleOp")}
    numbered = (f"VariablesFormatState_{number}" for number in itertools.count())
    names = (name for name in numbered if name not in taken)
    for loop in module.walk(calls.WHILE_REGION, post_order=True):
        replicates = list(loop.regions[1].walk(tf_device.REPLICATE))
        if len(replicates) == 1:
            _reformat(loop, Replicate(replicates[0]), names)


def _reformat(loop: Operation, replicate: Replicate, names: Iterator[str]) -> None:
    launches = [each for op in replicate.op.walk(EXECUTE_AND_UPDATE) if (each := launch_of(op))]
    if len(launches) != 1 or core_alias(0) not in replicate.devices:
        return
    execute, device = launches[0].body.ops[0], device_of(launches[0])
    key = _behind_identities(execute.operands[-1])[-1]
    compile = key.op.body.first if key.op and key.op.name == tf_device.LAUNCH else None
    variables = _formattable(loop, replicate, execute)
    if compile is None or compile.name != COMPILE or not launch_of(compile) or not variables:
        return
    _allow_sharding(compile, execute, variables)

    b = Builder.before(loop)
    states = [
        b.value("tf.VarHandleOp", (), _STATE, container="", shared_name=next(names), device=each)
        for each in replicate.devices[core_alias(0)]
    ]
    state = replicate.add_replicated(states, _STATE)
    mirrored = replicate.op.attributes[MIRRORED_VARIABLES]
    replicate.op.attributes[MIRRORED_VARIABLES] = tuple(n + (n >= state.index) for n in mirrored)
    handles = [execute.operands[number] for number in variables]
    _reshard(Builder.before(launches[0]), [*handles, key, state], device)
    _restore(Builder.after(loop), replicate, list(variables.values()), states, device)


def _behind_identities(value: Value) -> list[Value]:
    """It, and then each value that it is a copy of."""
    chain = [value]
    while identity := chain[-1].defined_by(*traits.PLAIN_IDENTITY):
        chain.append(identity.operands[chain[-1].index])
    return chain


def _formattable(loop: Operation, replicate: Replicate, execute: Operation) -> _Variables:
    mirrored = set(replicate.op.attributes.get(MIRRORED_VARIABLES, ()))
    variables: _Variables = {}
    for number, operand in enumerate(execute.operands):
        held = tf.subtype(operand.type) if tf.is_resource(operand.type) else None
        chain = _behind_identities(operand)
        # XLA cannot reformat 64-bit elements.
        if held is None or held.dtype.itemsize >= 8 or any(each.use_count > 1 for each in chain):
            continue
        if Replicate.owning(chain[-1]) == replicate and chain[-1].index in mirrored:
            sources = [_captured(loop, each) for each in replicate.operands(chain[-1])]
            if all(sources):
                variables[number] = [each for each in sources if each]
    return variables


def _captured(loop: Operation, operand: Value) -> Value | None:
    """The handle from outside the loop that `operand` is, if the loop has no other use for it."""
    for value in _behind_identities(operand):
        if sum(loop.contains(user) for user, _ in value.uses) != 1:
            return None
        if not is_inside(value, loop):
            return value
    return None


def _allow_sharding(compile: Operation, execute: Operation, variables: _Variables) -> None:
    reads, updates = (execute.attributes[f"device_var_{x}_indices"] for x in ("reads", "updates"))
    results = dict(zip(reads, updates, strict=True))
    with editing_metadata(compile) as metadata:
        for number in variables:
            argument = metadata_argument(compile, metadata, 0, number)
            argument.enable_xla_sharding = "ALLOWED"
            argument.retval_index_for_sharding = results.get(number, -1)


def _reshard(b: Builder, operands: Sequence[Value], device: str) -> None:
    tf_device.wrap_in_launch(b.create("tf.TPUReshardVariables", operands), device)


def _restore(
    b: Builder, step: Replicate, variables: list[list[Value]], states: list[Value], device: str
) -> None:
    default = tf.constant(b, _DEFAULT_FORMAT, tf.string)
    spread = [(each, each[0].type) for each in (*variables, states) if len(each) > 1]
    packed = [each[0] for each in variables if len(each) == 1]
    replicate = Replicate.build(b, step.n, spread, packed, devices=step.devices)
    *own, state = replicate.replicated_arguments
    sources = {True: iter(own), False: iter(replicate.packed_arguments)}
    handles = [next(sources[len(each) > 1]) for each in variables]
    inside = Builder.at_end(replicate.op.body, b.location)
    _reshard(inside, [*handles, default, state], device)
    inside.create(tf_device.RETURN)
