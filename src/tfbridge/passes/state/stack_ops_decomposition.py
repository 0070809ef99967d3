"""Lowering of stacks, which XLA does not have."""

from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.variables import assign, local_variable, read
from tfbridge.ir import Builder, Hook, Operation, Value, module_pass
from tfbridge.passes.state.containers import buffers
from tfbridge.passes.state.containers.decomposition import Parts, Rule, handle_uses
from tfbridge.passes.state.containers.list_variables import ListVariables, list_type, shape_operand

_rule = Hook[Rule]()


@module_pass("tf-stack-ops-decomposition")
def stack_ops_decomposition(module: Operation, *, strict: bool = False) -> None:
    """Models each bounded stack in @main as a buffer variable and a size variable.

    `strict` is for compiling, after inlining and before shapes are known. It stops halfway, at a
    variable that holds a tensor list, which needs no bound yet and keeps TensorFlow's checks.
    """
    _Stacks(module, strict).run_on_roots()


class _Stacks(ListVariables):
    """The decomposition of stacks. Beside a buffer's variable, an extra one holds its length."""

    rules, makers = _rule, ["tf.StackV2"]
    noun, suffix, hides_callees = "stack", "_stack_decomposed", False

    def buffer_parts(self, b: Builder, parts: Parts, buffer: Value) -> Parts:
        return Parts([read(b, each) for each in parts.extras])

    def store(self, b: Builder, op: Operation, contents: Value) -> None:
        assert contents.op is not None
        if contents.op.name == "tf.Identity":  # A pop leaves a buffer as it was.
            contents.op.replace(contents.op.operands)
        else:
            assign(Builder.after(contents.op), op.operands[0], contents)
        for size in self.parts_of(op).extras:
            assign(b, size, *self.lists.parts[contents].extras)


@_rule("tf.StackV2")
def _create(stacks: _Stacks, b: Builder, op: Operation) -> Sequence[Value]:
    pushes = (user for user in handle_uses(op.result) if user.name == "tf.StackPushV2")
    shape = shape_operand(b, stacks.item_shape(op, (push.operands[1].type for push in pushes)))
    type = list_type(op.attributes["elem_type"])
    variable = stacks.create(b, *stacks.list_op(b, lists.EMPTY, [shape, op.operands[0]], type))
    if not stacks.strict and variable.op:
        b = Builder.after(variable.op)
        stacks.parts[variable].extras.append(size := local_variable(b, buffers.SIZE))
        assign(b, size, buffers.vector(b, 0))
    return [variable]


@_rule("tf.StackPushV2")
def _push(stacks: _Stacks, b: Builder, op: Operation) -> Sequence[Value]:
    old, item = stacks.contents(b, op), op.operands[1]
    stacks.store(b, op, *stacks.list_op(b, lists.PUSH, [old, item], old.type))
    return [item]


@_rule("tf.StackPopV2")
def _pop(stacks: _Stacks, b: Builder, op: Operation) -> Sequence[Value]:
    old = stacks.contents(b, op)
    rest, item = stacks.list_op(b, lists.POP, [old, shape_operand(b)], old.type, op.result.type)
    if not tf.compatible(item.type, op.result.type):
        raise op.error(f"gives {op.result.type} from a stack of {item.type}")
    stacks.store(b, op, rest)
    return [item]


@_rule("tf.StackCloseV2")
def _close(stacks: _Stacks, b: Builder, op: Operation) -> Sequence[Value]:
    return []
