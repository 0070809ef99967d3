"""The types of an op that runs no other code."""

import numpy as np

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.forwarding import is_identity
from tfbridge.dialects.tf.inference import infer_types
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE, READ
from tfbridge.ir import Array, Operation, TensorType, Type, Value
from tfbridge.kernels.compile_time import types_from_kernel
from tfbridge.passes.shapes.containers import WRITES, Container, written_type
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.shapes.refinement import Refinements, is_exact
from tfbridge.passes.shapes.speculation import Speculation


class OpInference:
    """The transfer function of shape inference for one op."""

    def __init__(
        self,
        types: Refinements,
        speculation: Speculation,
        containers: dict[Operation, Container],
        strict: bool,
        jax_kernels: bool,
    ) -> None:
        self.values = PartialEvaluator(self._list_fact, jax_kernels)
        self._types = types
        self._speculation = speculation
        self._containers = containers
        self._strict = strict
        self._jax_kernels = jax_kernels

    def infer(self, op: Operation) -> str | None:
        """Refines its results. Says what is wrong with it, if anything is."""
        if op.name == "tensor.cast":
            # Its operand is cast back to the type that it had.
            self._types.refine(op.result, self._types.original(op.operands[0]))
            return None
        if is_identity(op):
            return self._types.refine_all(op.results, op.operand_types)
        if op.name in ("tf.ZerosLike", "tf.AddN") and tf.is_variant(op.result.type):
            return self._types.refine_all(op.results, op.operand_types)
        if op.spec.dialect != "tf":
            return None
        try:
            fault = self._apply_rule(op)
            if fault is None and _is_worth_more(op):
                fault = self._look_further(op)
        except tf.Invalid as error:
            return str(error)
        return fault

    def _apply_rule(self, op: Operation) -> str | None:
        if op.name == HANDLE:
            self._learn_from_reads(op)
        elif op.name in ("tf.Restore", "tf.RestoreV2"):
            self._learn_from_assignments(op)
        elif op.name == lists.ELEMENT_SHAPE and (declared := self._declared_shape(op)):
            self.values.sources[op.result] = declared
            self._types.refine(op.result, op.result.type.with_shape(declared.type.shape))
            return None
        if not self._strict and all(is_exact(result.type) for result in op.results):
            return None
        return self._types.refine_all(op.results, infer_types(op, self.values) or ())

    def _look_further(self, op: Operation) -> str | None:
        if op.name == lists.STACK and (length := self._length(op)) is not None:
            shape = op.result.type.shape
            counted = op.result.type.with_shape(shape and (length, *shape[1:]))
            return self._types.refine_all(op.results, [counted])
        if self._jax_kernels and not _takes_shape_of_other_branch(op):
            traced = types_from_kernel(op, self.values)
            if fault := self._types.refine_all(op.results, traced or ()):
                return fault
        for result in op.results:
            if not result.type.is_static and (array := self.values.value(result)) is not None:
                self._types.refine(result, result.type.with_shape(array.shape))
        return None

    def guess_items(self, op: Operation) -> bool:
        """Takes what `op` writes as the type of its container's items; True if that is news."""
        container = self._containers.get(op) if op.name in WRITES else None
        if container is None:
            return False
        speculation = self._speculation
        speculation.writes[op] = container
        if container in speculation.items or container in speculation.mixed:
            return False
        item = written_type(op)
        handle = op.results[0] if op.results else op.operands[0]
        held = tf.subtype(handle.type)
        if not item.is_static or (held is not None and held.is_static):
            return False
        if container.named(lists.ELEMENT_SHAPE) and container.declared_shape is None:
            return False
        speculation.items[container] = item
        holder = tf.VariantType if tf.is_variant(handle.type) else tf.ResourceType
        for value in container.values:
            self._types.refine(value, TensorType(None, holder((item,))))
        return True

    def _declared_shape(self, op: Operation) -> Value | None:
        container = self._containers.get(op)
        return container.declared_shape if container else None

    def _length(self, op: Operation) -> int | None:
        container = self._containers.get(op) if self._strict else None
        return container.length(self.values) if container else None

    def _list_fact(self, op: Operation) -> Array | None:
        length = self._length(op) if op.name == lists.LENGTH else None
        return None if length is None else np.array(length, np.int32)

    def _learn_from_reads(self, handle: Operation) -> None:
        if all(user.name == READ for user in handle.users):
            for read in handle.users:
                self._types.refine(handle.result, _resource_of(read.result.type))

    def _learn_from_assignments(self, restore: Operation) -> None:
        """A tensor is restored in the shape of the variable that it is meant for."""
        for result in restore.results:
            copies = [result]
            for copy in copies:
                for user, number in copy.uses:
                    if is_identity(user):
                        copies.append(user.results[number])
                    elif user.name == ASSIGN and (held := tf.subtype(user.operands[0].type)):
                        self._types.refine(result, held)


def _resource_of(held: Type) -> Type:
    return TensorType(None, tf.ResourceType((held,)))


def _is_worth_more(op: Operation) -> bool:
    """Not for a by-product that nothing uses, such as the scratch space of a batch norm."""
    vague = [result for result in op.results if not result.type.is_static]
    return bool(vague) and (len(vague) == len(op.results) or any(each.use_count for each in vague))


def _takes_shape_of_other_branch(op: Operation) -> bool:
    parent = op.parent_op
    return op.name == lists.PLACEHOLDER and parent is not None and parent.name != func.FUNC
