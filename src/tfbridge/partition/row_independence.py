"""Proving that a function treats each row of a batch alone, so that batches may be cut or joined.

It is an abstract interpretation. Each value is *shared* (the same for any batch), holds *rows*
along one axis, holds *sizes* that are multiples of the batch size, or is the *verdict* of a check
on all rows. An op with no rule ends the proof, so the answer errs only towards "no".
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tfbridge.dialects import func
from tfbridge.ir import Block, Operation, Shape, Type, Value, while_blocks
from tfbridge.partition.row_roles import PROBE_ROWS, Role, Rows, Site, Unproved, Verdict
from tfbridge.partition.row_rules import result_roles
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.shapes.propagation import Propagation

_SWEEPS = 10


class RowProof(NamedTuple):
    """Whether each row of each result depends only on the same row of the inputs."""

    obstacle: str
    """Why that could not be proved; empty if it was."""
    row_bytes: int = 0
    """What one row takes in the largest tensor whose shape is known."""


def prove_rows_independent(module: Operation, shapes: Sequence[Shape]) -> RowProof:
    """It takes `module` over, whose calls are inlined.

    `shapes` are of the first arguments, and start with None for those that have rows.
    """
    main, proof = func.main_of(module), _Interpreter()
    types: dict[Value, Type] = {}
    for argument, shape in zip(main.body.arguments, shapes, strict=False):
        if shape and shape[0] is None:
            if (argument.type.shape or (None,))[0] is not None:
                return RowProof("its inputs have a fixed number of rows")
            shape, proof.roles[argument] = (PROBE_ROWS, *shape[1:]), Rows(0)
        types[argument] = argument.type.with_shape(shape)
    propagation = Propagation(module, strict=True)
    if not propagation.run(types, _SWEEPS) or propagation.faults:
        return RowProof("its shapes do not fit every number of rows")
    try:
        proof.block(main.body)
    except Unproved as stop:
        return RowProof(f"'{stop.op.name}' may make one row's answer depend on the others")
    for result in main.body.terminator.operands:
        if proof.roles.get(result) != Rows(0) or (result.type.shape or (None,))[0] != PROBE_ROWS:
            return RowProof("an output does not have one row for each row of the inputs")
    rowed = (value.type for value, role in proof.roles.items() if isinstance(role, Rows))
    sizes = (math.prod(n or 1 for n in t.shape or ()) * t.dtype.itemsize for t in rowed)
    return RowProof("", max(sizes, default=0) // PROBE_ROWS)


class _Interpreter:
    """Finds the role of each value, in program order."""

    def __init__(self) -> None:
        self.roles: dict[Value, Role] = {}
        self._known = PartialEvaluator(jax_kernels=False)
        """Of a batch of `PROBE_ROWS`."""

    def block(self, block: Block) -> list[Role]:
        for op in block.without_terminator:
            self.roles.update(zip(op.results, self._results(op), strict=True))
        return [self.roles.get(each) for each in block.terminator.operands]

    def _results(self, op: Operation) -> Sequence[Role]:
        site = Site(op, self.roles, self._known)
        if loop := while_blocks(op):
            return self._loop(site, *loop)
        site.require(not op.regions)
        if op.name == "tf.Assert":
            site.require(site.roles[0] in (None, Verdict()))
            return []
        return result_roles(site)

    def _loop(self, site: Site, condition: Block, body: Block) -> list[Role]:
        """All rows take the same number of turns, and what is carried keeps its role."""
        carried = list(site.roles)
        site.require(all(isinstance(each, Rows | None) for each in carried))
        while True:
            for block in (condition, body):
                self.roles.update(zip(block.arguments, carried, strict=True))
            yielded = self.block(body)
            if yielded == carried:
                verdict, *forwarded = self.block(condition)
                site.require(verdict is None and forwarded in ([], carried))
                return carried
            for before, after, value in zip(carried, yielded, site.op.operands, strict=True):
                is_new_list = value.op is not None and value.op.name == "tf.TensorListReserve"
                gains_rows = is_new_list and before is None and isinstance(after, Rows)
                site.require(before == after or gains_rows)
            carried = yielded
