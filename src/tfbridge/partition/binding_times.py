"""Binding-time analysis: which values are static, which depend on data, and whose shapes vary."""

from tfbridge.analysis.constant_arguments import may_be_sizes
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.forwarding import invariant_source
from tfbridge.dialects.tf.variables import HANDLE, IS_INITIALIZED, READ
from tfbridge.ir import Operation, TensorType, Type, Value
from tfbridge.legalize.services import constant_operands
from tfbridge.partition.host_ops import host_reason, is_container_op
from tfbridge.passes.shapes.propagation import Propagation

_SWEEPS = 10


class BindingTimeAnalysis:
    """Finds what changes from one call to the next, and so would cost a compilation each time."""

    def __init__(self, module: Operation) -> None:
        self.static: set[Value] = set()
        """Constants, variables that the module only reads, and what XLA can compute from them."""
        self.data_dependent: set[Value] = set()
        """Depends on the contents of an input or of state, and not just on shapes."""
        self.dynamic_shape: set[Value] = set()
        """Its shape, or the shape that it holds, may vary by more than the batch size."""
        self.types = inferred_types(module)
        """Only a guide: a model may break what it declares, so none of this enters the IR."""
        self._written = {
            op.attributes.get("shared_name")
            for op in module.walk(HANDLE)
            if any(user.name not in (READ, IS_INITIALIZED) for user in op.users)
        }
        for function in func.functions(module):
            for argument in function.body.arguments:
                self._enter(argument)
            for op in function.walk():
                self._visit(op)

    def needs_data(self, op: Operation) -> bool:
        """Whether the shape of a result depends on data."""
        return any(op.operands[number] in self.data_dependent for number in constant_operands(op))

    def _enter(self, argument: Value) -> None:
        type = self.types[argument]
        if not may_be_sizes(type.shape, type.dtype.kind):
            self.data_dependent.add(argument)
        if type.shape is None or None in type.shape[1:]:
            self.dynamic_shape.add(argument)

    def _is_static(self, op: Operation) -> bool:
        if op.spec.constant or op.name == HANDLE:
            return True
        if op.spec.dialect != "tf" or op.regions or is_container_op(op) or host_reason(op):
            return False
        if op.name == READ:
            handle = op.operands[0].op
            return handle is not None and handle.attributes.get("shared_name") not in self._written
        return op.spec.pure and self.static.issuperset(op.operands)

    def _visit(self, op: Operation) -> None:
        if op.regions:
            self._visit_holder(op)
        elif self._is_static(op):
            self.static.update(op.results)
        else:
            is_opaque = not op.spec.pure or host_reason(op) is not None
            is_data = op.name not in traits.SHAPE_QUERY and (
                is_opaque or not self.data_dependent.isdisjoint(op.operands)
            )
            varies = not self.dynamic_shape.isdisjoint(op.operands)
            if op.name not in traits.SHAPE_QUERY and op.name != READ:
                varies = varies or is_opaque or self.needs_data(op)
            for result in op.results:
                self._record(result, is_data, varies)

    def _visit_holder(self, op: Operation) -> None:
        for value in op.defined_values:
            if start := invariant_source(value):
                self._record(value, start in self.data_dependent, start in self.dynamic_shape)
            else:
                self._record(value, True, True)

    def _record(self, value: Value, is_data: bool, varies: bool) -> None:
        if is_data:
            self.data_dependent.add(value)
        if varies and not (is_data and is_static_tensor(self.types[value])):
            self.dynamic_shape.add(value)


def is_static_tensor(type: Type) -> bool:
    return isinstance(type, TensorType) and type.is_static and not tf.is_variant(type)


def inferred_types(module: Operation) -> dict[Value, Type]:
    inferred = Propagation(module, strict=True)
    inferred.run({}, _SWEEPS)
    types = {value: value.type for op in module.walk() for value in op.defined_values}
    inferred.types.undo()
    return types
