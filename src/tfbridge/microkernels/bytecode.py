"""The vector programs that fused ops become, and that one kernel interprets.

The operands broadcast to rows of `columns` floats. The kernel runs the program on one block of them
at a time, which is some whole rows or a part of one. A register is wide, with a float for each
element of the block, or narrow, with one for each row. An instruction is a loop over a register,
which lies in the first level of the cache.
"""

from enum import IntEnum, auto
from typing import NamedTuple

STACK_BYTES = 64 << 10
"""For registers. Where they need more, they are in the buffer after the program."""
MOST_LANES = 32
"""That an instruction works on at once. A register has room for so many past its end."""


class Opcode(IntEnum):
    """The instructions of a vector program."""

    END = 0
    LOAD = auto()
    """From the buffer `x`, starting at its column `y`. It holds booleans if `z` is 1."""
    STORE = auto()
    """The register `x`, to the buffer `y`, which is contiguous."""
    SPREAD = auto()
    """Repeats a narrow register along the rows."""
    ROW_SUM = auto()
    ROW_MEAN = auto()
    ROW_MAX = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    SELECT = auto()
    """`y` where `x` is above zero, and else `z`."""
    ABS = auto()
    ROUND_TO_HALF = auto()
    ROUND_TO_BFLOAT = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    TANH = auto()
    SIGMOID = auto()
    ERF = auto()
    ERFC = auto()


ROW_REDUCTIONS = (Opcode.ROW_SUM, Opcode.ROW_MEAN, Opcode.ROW_MAX)


class Instruction(NamedTuple):
    """An operand is a register's number, or minus the offset of a constant in the program.

    Constants follow `END`, each as `MOST_LANES` equal floats.
    """

    opcode: int
    is_wide: int = 0
    result: int = 0
    x: int = 0
    y: int = 0
    z: int = 0


class FusionSchedule(NamedTuple):
    """The buffers are this, the program, the registers, the inputs and the outputs.

    The sizes of the outer dimensions follow, the innermost first. Then each input has its strides
    in bytes: along columns, rows, and those dimensions.
    """

    units: int
    least_units: int
    most_threads: int
    rows: int
    columns: int
    block_rows: int
    block_columns: int
    row_blocks: int
    column_blocks: int
    register_bytes: int
    seat_bytes: int
    """Of all one thread's registers."""
    outer_rank: int


FIRST_INPUT = 3
"""Among the buffers."""
MOST_DIMENSIONS = 64
"""NumPy's limit."""
