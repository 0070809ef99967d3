"""The executor, which runs IR op by op: the general tier, and the host's part of a program.

An op that it runs by itself, and not by a kernel, registers with `op_planner`. One that may wait
registers with `coroutine_planner`, and yields the key that it waits for at the rendezvous.
"""

from tfbridge.executor import control_flow  # noqa: F401
from tfbridge.executor.planner import Executor, Routine, can_execute, coroutine_planner, op_planner
from tfbridge.executor.state import writes_state
from tfbridge.executor.steps import Instrument, Registers, Step
from tfbridge.executor.tasks import Rendezvous, current_task

__all__ = [
    "Executor",
    "Instrument",
    "Registers",
    "Rendezvous",
    "Routine",
    "Step",
    "can_execute",
    "coroutine_planner",
    "current_task",
    "op_planner",
    "writes_state",
]
