"""Steps: what a planned op is, and the loop that runs them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid
from tfbridge.ir import Operation

STEP_FAULTS = (Invalid, *NUMPY_FAULTS, MemoryError)

Registers = list[Any]
Step = Callable[[Registers], object]
Instrument = Callable[[Operation, Step], Step]
"""Wraps the step of each op that has a kernel, as to time it."""


class Planned(NamedTuple):
    """An op and its step."""

    op: Operation
    step: Step
    finished: Sequence[int]
    """The registers that can be emptied afterwards."""


def run_steps(steps: Iterable[Planned], registers: Registers) -> None:
    """An error names the op that met it."""
    try:
        for op, step, finished in steps:  # noqa: B007
            step(registers)
            for slot in finished:
                registers[slot] = None
    except STEP_FAULTS as fault:
        raise_at(op, fault)


def raise_at(op: Operation, fault: Exception) -> NoReturn:
    """One of `STEP_FAULTS`, as the error that the user sees."""
    if isinstance(fault, Invalid):
        raise fault.at(op) from None
    if isinstance(fault, NUMPY_FAULTS):
        raise Invalid(f"cannot work on its operands: {fault}").at(op) from fault
    raise op.error("needs more memory than there is") from None
