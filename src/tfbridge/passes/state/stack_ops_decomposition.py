from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf.variables import assign, local_variable, read
from tfbridge.ir import Builder, Hook, Operation, Value, module_pass
from tfbridge.passes.state.containers import buffers
from tfbridge.passes.state.containers.decomposition import Decomposition, Parts, Rule, handle_uses
from tfbridge.passes.state.containers.list_variables import stacks_to_lists

_rule = Hook[Rule]()


@module_pass("tf-stack-ops-decomposition")
def stack_ops_decomposition(module: Operation, *, strict: bool = False) -> None:
    """Models each bounded stack in @main as a buffer variable and a size variable.

    `strict` is for compiling, after inlining and before shapes are known. A stack then becomes a
    variable that holds a tensor list, which needs no bound yet and keeps TensorFlow's checks.
    """
    if strict:
        stacks_to_lists(module)
    else:
        _Stacks(module).run_on_main(module)


class _Stacks(Decomposition):
    noun, suffix, hides_callees = "stack", "_stack_decomposed", False

    def rule(self, op: Operation) -> Rule | None:
        return _rule.get(op.name)


@_rule("tf.StackV2")
def _create(stacks: _Stacks, b: Builder, op: Operation) -> Sequence[Value]:
    pushes = (user for user in handle_uses(op.result) if user.name == "tf.StackPushV2")
    types = (push.operands[1].type for push in pushes)
    item = buffers.static_item(op, next((each for each in types if each.is_static), None))
    capacity = buffers.constant_capacity(op, op.operands[0])
    empty = buffers.zeros(b, buffers.buffer_type(capacity, item))
    buffer, size = local_variable(b, empty.type), local_variable(b, buffers.SIZE)
    assign(b, size, buffers.vector(b, 0))
    assign(b, buffer, empty)
    stacks.parts[buffer] = Parts([size])
    return [buffer]


@_rule("tf.StackPushV2")
def _push(stacks: _Stacks, b: Builder, op: Operation) -> Sequence[Value]:
    (buffer, item), (size,) = op.operands, stacks.parts_of(op).extras
    rows, count = read(b, buffer), read(b, size)
    assign(b, buffer, buffers.set_row(b, rows, count, item))
    assign(b, size, buffers.step(b, "tf.AddV2", count))
    return [item]


@_rule("tf.StackPopV2")
def _pop(stacks: _Stacks, b: Builder, op: Operation) -> Sequence[Value]:
    (size,) = stacks.parts_of(op).extras
    rows, count = read(b, op.operands[0]), buffers.step(b, "tf.Sub", read(b, size))
    item = buffers.get_row(b, rows, count)
    if not tf.compatible(item.type, op.result.type):
        raise op.error(f"gives {op.result.type} from a stack of {item.type}")
    assign(b, size, count)
    return [item]


@_rule("tf.StackCloseV2")
def _close(stacks: _Stacks, b: Builder, op: Operation) -> Sequence[Value]:
    return []
