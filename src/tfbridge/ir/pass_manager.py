"""Reading pipelines from text, and running them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfbridge.errors import InvalidInput
from tfbridge.gc_pause import paused_gc
from tfbridge.ir.core import Operation
from tfbridge.ir.diagnostics import for_each
from tfbridge.ir.passes import Pass, get_pass
from tfbridge.ir.verification import verify

MODULE, FUNCTION = "builtin.module", "func.func"

Instrument = Callable[[Pass, Operation], AbstractContextManager[object]]
"""Wraps each run of a pass, to time it or to print the IR."""


@dataclass(frozen=True)
class Step:
    """A pass with its options."""

    action: Pass
    options: dict[str, Any] = field(default_factory=dict)


class Nested(NamedTuple):
    """Steps to run on each directly nested op of one name."""

    anchor: str
    steps: Sequence[Step | Nested]


_QUOTED = r""""[^"]*"|'[^']*'|\{[^{}]*\}"""
_OPTION = re.compile(rf"""([^\s=]+)(?:=((?:{_QUOTED}|[^\s"'{{}}])*))?""")
_ELEMENT = re.compile(rf"\s*([\w.\-]+)\s*(?:\{{((?:{_QUOTED}|[^{{}}])*)\}}|(\())?\s*")


def make_step(flag: str, options: str = "") -> Step:
    """`options` reads `name=value other="two words" switch`."""
    given: dict[str, str] = {}
    for name, value in _OPTION.findall(options):
        given[name] = value[1:-1] if re.fullmatch(_QUOTED, value) else value
    action = get_pass(flag)
    return Step(action, action.bind(given))


def parse_pipeline(text: str) -> list[Step | Nested]:
    """Reads `inline,func.func(canonicalize{top-down=false},cse)`."""
    stack: list[list[Step | Nested]] = [[]]
    position, text = 0, text.strip()
    while position < len(text):
        if text[position] == ")" and len(stack) > 1:
            stack.pop()
            position += 1
        elif text[position] == "," or text[position].isspace():
            position += 1
        elif match := _ELEMENT.match(text, position):
            position = match.end()
            if match[3]:
                inner: list[Step | Nested] = []
                stack[-1].append(Nested(match[1], inner))
                stack.append(inner)
            else:
                stack[-1].append(make_step(match[1], match[2] or ""))
        else:
            raise InvalidInput(f"cannot read the pass pipeline from '{text[position:]}' on")
    if len(stack) > 1:
        raise InvalidInput(f"the pass pipeline '{text}' lacks a closing parenthesis")
    return stack[0]


@dataclass
class PassManager:
    """Runs a pipeline on an op, and verifies the IR between passes."""

    verify_each: bool = True
    instruments: Sequence[Instrument] = ()

    def run(self, op: Operation, steps: Iterable[Step | Nested]) -> None:
        with paused_gc():
            for step in steps:
                if isinstance(step, Nested):
                    self._run_nested(op, step)
                elif step.action.kind == "pipeline":
                    listed = step.action.function(**step.options)
                    self.run(op, parse_pipeline(",".join(listed)))
                else:
                    self._run_pass(op, step)

    def _run_nested(self, op: Operation, nested: Nested) -> None:
        for_each(_children(op, nested.anchor), lambda child: self.run(child, nested.steps))

    def _run_pass(self, op: Operation, step: Step) -> None:
        action = step.action
        if action.kind == "module" and op.name != MODULE:
            raise InvalidInput(
                f"{action.flag} works on a whole module, so it cannot nest in {op.name}"
            )
        targets = [op]
        if action.kind == "function":
            functions = [op] if op.name == FUNCTION else _children(op, FUNCTION)
            targets = [function for function in functions if function.regions[0].blocks]
        with contextlib.ExitStack() as stack:
            for instrument in self.instruments:
                stack.enter_context(instrument(action, op))
            for_each(targets, lambda target: action.function(target, **step.options))
            if self.verify_each:
                verify(op)


def _children(op: Operation, name: str) -> list[Operation]:
    inner = (each for region in op.regions for block in region.blocks for each in block)
    return [each for each in inner if name in (each.name, "any") and each.regions]


def anchored_on(op: Operation, steps: Sequence[Step | Nested]) -> Sequence[Step | Nested]:
    """Unwraps `builtin.module(...)`, which at the very top of a pipeline means the op itself."""
    if len(steps) == 1 and isinstance(steps[0], Nested) and steps[0].anchor in (op.name, "any"):
        return steps[0].steps
    return steps


def run_pipeline(
    op: Operation,
    pipeline: str | Iterable[str],
    *,
    verify_each: bool = True,
    instruments: Sequence[Instrument] = (),
) -> None:
    """Runs passes on `op`, in place. `pipeline` is as for `-pass-pipeline`, or a list of such."""
    text = pipeline if isinstance(pipeline, str) else ",".join(pipeline)
    PassManager(verify_each, instruments).run(op, anchored_on(op, parse_pipeline(text)))
