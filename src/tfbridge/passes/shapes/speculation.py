"""What inference takes on trust, and the check of it afterwards.

A loop is first taken to keep the shapes that it starts with, and a container to hold only items
like the first one written. If the types that follow bear that out, it is true by induction. If they
do not, inference starts again without that guess.
"""

from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.ir import Operation, Type
from tfbridge.passes.shapes.containers import Container, written_type
from tfbridge.passes.shapes.refinement import relax


class Speculation:
    """The optimistic assumptions of one run of inference."""

    def __init__(self, needs_proof: bool) -> None:
        """Without `needs_proof`, a loop is believed unless its body contradicts it."""
        self.items: dict[Container, Type] = {}
        self.writes: dict[Operation, Container] = {}
        """Those that the last sweep reached."""
        self.mixed: set[Container] = set()
        """The containers that turned out to hold items of several shapes."""
        self.varying: dict[Operation, dict[int, Type]] = {}
        """For each loop that turned out to change shapes, the most that is true of each value."""
        self._needs_proof = needs_proof
        self._loops: dict[Operation, tuple[Sequence[Type], Sequence[Type]]] = {}

    def carried_types(self, loop: Operation) -> list[Type]:
        limits = self.varying.get(loop, {})
        return [relax(type, limits.get(n, type)) for n, type in enumerate(loop.operand_types)]

    def record_loop(self, loop: Operation, carried: Sequence[Type], given: Sequence[Type]) -> None:
        self._loops[loop] = carried, given

    def withdraw_wrong_ones(self) -> bool:
        """Returns whether there were any, and then all that was guessed is forgotten."""
        wrong = [
            container
            for op, container in self.writes.items()
            if container in self.items and written_type(op).shape != self.items[container].shape
        ]
        self.mixed.update(wrong)
        relaxed = [self._relax_loop(loop, *types) for loop, types in self._loops.items()]
        if not wrong and not any(relaxed):
            return False
        self.items.clear()
        self._loops.clear()
        return True

    def _relax_loop(self, loop: Operation, carried: Sequence[Type], given: Sequence[Type]) -> bool:
        needs_proof, changed = self._needs_proof or loop in self.varying, False
        for number, (start, end) in enumerate(zip(carried, given, strict=True)):
            common = relax(start, end)
            if common is start or tf.is_resource(start):
                continue
            if needs_proof or not tf.compatible(start, end):
                self.varying.setdefault(loop, {})[number] = common
                changed = True
        return changed
