"""The executor, which runs IR op by op: the general tier, and the host's part of a program.

An op that it runs by itself, and not by a kernel, registers with `op_planner`. One that may wait
for another also registers with `waits` and `coroutine_planner`, and yields the key that it waits
for at `current_task().rendezvous`.
"""

from tfbridge.executor import control_flow, dataflow, devices, tpu  # noqa: F401
from tfbridge.executor.coroutines import coroutine_planner
from tfbridge.executor.planner import (
    Executor,
    Planner,
    Reader,
    Routine,
    can_execute,
    op_planner,
    waits,
)
from tfbridge.executor.state import writes_state
from tfbridge.executor.steps import Instrument, Registers, Step
from tfbridge.executor.tasks import Cancelled, Rendezvous, Replica, Task, TaskGroup, current_task

__all__ = [
    "Cancelled",
    "Executor",
    "Instrument",
    "Planner",
    "Reader",
    "Registers",
    "Rendezvous",
    "Replica",
    "Routine",
    "Step",
    "Task",
    "TaskGroup",
    "can_execute",
    "coroutine_planner",
    "current_task",
    "op_planner",
    "waits",
    "writes_state",
]
