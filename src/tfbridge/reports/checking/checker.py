"""The instrument of the pass manager that runs the module between passes."""

import contextlib
import gc
from collections.abc import Iterator
from pathlib import Path

from tfbridge.errors import Error
from tfbridge.ir import UNKNOWN, Operation, to_text
from tfbridge.ir.diagnostics import DIAGNOSTIC_HANDLER, emit
from tfbridge.ir.passes import Pass
from tfbridge.reports.checking.comparison import differences, spell
from tfbridge.reports.checking.samples import Samples
from tfbridge.reports.checking.stages import Run, StepLimitExceeded, run_stage

_INPUT = "the input"


class PassChangedResults(Error):
    """A pass has changed an output, a variable or an error."""


class Checker:
    """Compares each function with the last stage at which it ran. What cannot run is a warning."""

    def __init__(
        self,
        module: Operation,
        samples: Samples,
        path: Path = Path("module.mlir"),
        tolerance: float = 1e-4,
    ) -> None:
        """Runs `module` as it is. It may read the files in the folder of `path`."""
        self.passes = 0
        self.checked = 0
        """How many of the passes have left the module as it was, or been compared in full."""
        self._module = module
        self._samples = samples
        self._path = path
        self._tolerance = tolerance
        self._text = ""
        self._awaited: set[str] = set()
        self._has_run = False
        self._runs: dict[str, Run] = {}
        self._suspects: dict[str, list[str]] = {}
        """For each function, the passes that have changed the module since it last ran."""
        self._skipped: dict[str, set[int]] = {}
        self._check(_INPUT)

    @contextlib.contextmanager
    def around(self, action: Pass, op: Operation) -> Iterator[None]:
        yield
        self.passes += 1
        if action.finished_by:
            self._awaited.add(action.finished_by)
            note = f"it is compared once {action.finished_by} has run"
            self._warn(f"cannot run the output of {action.flag}", note)
        self._awaited.discard(action.flag)
        self.checked += self._check(action.flag)

    def _check(self, flag: str) -> bool:
        text = to_text(self._module, debug_info=True)
        if text == self._text and (self._has_run or self._awaited):
            return not self._awaited
        self._text, stage = text, flag if flag == _INPUT else f"the output of {flag}"
        for suspects in self._suspects.values():
            suspects.append(flag)
        self._has_run = not self._awaited
        if self._awaited:
            return False
        try:
            with DIAGNOSTIC_HANDLER.provided(lambda diagnostic: None):
                found = run_stage(self._module, text, self._path, self._samples, self._runs)
        except Error as error:
            return self._warn(f"cannot run {stage}", str(error))
        finally:
            gc.collect(0)  # The pass manager has paused the collector, and IR has cycles.
        verdicts = [self._judge(name, run, stage) for name, run in found.items()]
        for name in [each for each in self._runs if each not in found]:
            verdicts.append(self._warn(f"cannot run '{name}' in {stage}", "it is gone"))
            del self._runs[name]
        return all(verdicts)

    def _judge(self, name: str, run: Run | Error, stage: str) -> bool:
        """Whether it could be compared."""
        before = self._runs.get(name)
        if isinstance(run, StepLimitExceeded) and before is not None and before.steps:
            raise self._verdict(name, [f"it took {before.steps:,} ops, but now {run}"])
        if isinstance(run, Error):
            return self._warn(f"cannot run '{name}' in {stage}", str(run))
        is_comparable = before is not None and _same_ports(before, run)
        if before is not None and is_comparable:
            self._compare(name, before, run)
        else:
            self._start_from(name, run, stage)
        self._runs[name], self._suspects[name] = run, []
        if before is not None and not is_comparable:
            note = "it takes or gives other values; later passes are compared with this stage"
            self._warn(f"cannot compare '{name}' in {stage}", note)
        return is_comparable

    def _start_from(self, name: str, run: Run, stage: str) -> None:
        failed = {number for number, each in enumerate(run.outcomes) if each.error}
        if len(failed) == len(run.outcomes):
            self._warn(
                f"every call of '{name}' fails in {stage}, so only its error is compared",
                str(run.outcomes[0].error),
                "--input and --shape give it other values",
            )
        # A call on ranks that were guessed wrong says nothing about a pass.
        is_guess = self._samples.has_guessed_ranks(name) and len(failed) < len(run.outcomes)
        self._skipped[name] = failed if is_guess else set()

    def _compare(self, name: str, before: Run, after: Run) -> None:
        for number, outcomes in enumerate(zip(before.outcomes, after.outcomes, strict=True)):
            if number in self._skipped[name]:
                if outcomes[1].error is None:
                    return  # It may have written variables, so the calls after it differ.
            elif notes := list(differences(*outcomes, self._tolerance)):
                given = zip(before.ports.inputs, before.inputs[number], strict=True)
                call = ", ".join(f"{key} = {spell(array)}" for key, array in given)
                raise self._verdict(name, [*notes, f"in call {number + 1}: {name}({call})"])

    def _verdict(self, name: str, notes: list[str]) -> PassChangedResults:
        *others, last = self._suspects[name]
        culprit = f"one of the passes {', '.join(others)} and" if others else "the pass"
        lines = [f"{culprit} {last} changes what '{name}' computes", *notes]
        return PassChangedResults("\n  note: ".join(lines))

    def _warn(self, message: str, *notes: str) -> bool:
        emit("warning", UNKNOWN, message, *notes)
        return False


def _same_ports(before: Run, after: Run) -> bool:
    return before.inputs is after.inputs and len(before.ports.outputs) == len(after.ports.outputs)
