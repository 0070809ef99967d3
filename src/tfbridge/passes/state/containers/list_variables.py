"""Stacks and TensorArrays as variables that hold tensor lists.

Their rules write ops on lists. Under `strict` those stay until shapes are known. Otherwise each is
decomposed as it is written, so that the variable holds the list's buffer.
"""

from collections.abc import Iterable, Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.variables import assign, local_variable, read
from tfbridge.ir import Builder, Operation, Rewriter, Shape, TensorType, Type, Value, i32
from tfbridge.ir.effects import is_dead
from tfbridge.passes.state.containers import buffers
from tfbridge.passes.state.containers.decomposition import Decomposition, Parts, Rule
from tfbridge.passes.state.containers.list_buffers import ListBuffers
from tfbridge.passes.state.variables.handles import bypass_conditional, forward_handles


def list_type(element: Type) -> Type:
    return TensorType((), tf.VariantType((TensorType(None, element),)))


def shape_operand(b: Builder, shape: Shape = None) -> Value:
    sizes = -1 if shape is None else [-1 if size is None else size for size in shape]
    return tf.constant(b, sizes, i32)


class ListVariables(Decomposition):
    """The decomposition of a container that is a resource."""

    def __init__(self, module: Operation, strict: bool) -> None:
        super().__init__(module, strict)
        self.lists = ListBuffers(module, strict=False)

    def run_on_roots(self) -> None:
        for function in self.roots():
            if self.strict:
                forward_handles(function)
            self.run(function)

    def regions(self, op: Operation) -> None:
        for noun, values in (("operand", op.operands), ("result", op.results)):
            if not self.strict and any(tf.is_resource(value.type) for value in values):
                raise op.error(
                    f"has a resource among its {noun}s, where its regions should capture it",
                    "run canonicalize first",
                )
        for region in op.regions:
            self.block(region.entry)
        if op.name != calls.WHILE_REGION:
            bypass_conditional(op)

    def apply(self, rule: Rule, op: Operation) -> None:
        results = rule(self, b := Rewriter(op), op)
        op.replace(results)
        for made in reversed(b.created):  # Such as the shapes that only list ops took.
            if made.parent and is_dead(made) and set(made.results).isdisjoint(results):
                made.erase()

    def list_op(
        self, b: Builder, name: str, operands: Sequence[Value], *types: Type, **attributes: bool
    ) -> Sequence[Value]:
        op = b.create(name, operands, types, attributes)
        if self.strict or (rule := self.lists.rule(op)) is None:
            return op.results
        results = rule(self.lists, b, op)
        op.erase()
        return results

    def item_shape(self, maker: Operation, types: Iterable[Type], declared: Shape = None) -> Shape:
        """A buffer needs its size at once, and takes the first of `types` that is static."""
        if self.strict:
            return declared
        item = buffers.static_item(maker, next((each for each in types if each.is_static), None))
        buffers.constant_capacity(maker, maker.operands[0])
        return item.shape

    def create(self, b: Builder, contents: Value) -> Value:
        variable = local_variable(b, contents.type)
        assign(b, variable, contents)
        self.parts[variable] = Parts([])
        return variable

    def contents(self, b: Builder, op: Operation) -> Value:
        """The list in the variable that `op` works on."""
        parts, contents = self.parts_of(op), read(b, op.operands[0])
        if not self.strict:
            self.lists.parts[contents] = self.buffer_parts(b, parts, contents)
        return contents

    def buffer_parts(self, b: Builder, parts: Parts, buffer: Value) -> Parts:
        """What makes a list of a variable's buffer, which by default is full."""
        return Parts([buffers.vector(b, buffer.type.dims[0])], is_fixed=True)
