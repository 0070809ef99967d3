"""`tfbridge opt`: parse MLIR, run passes, print."""

import contextlib
import textwrap
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import tfbridge.compiler.pipelines  # noqa: F401
from tfbridge.cli.llvm_flags import CommandLine, Flag, describe_flags, parse_flags
from tfbridge.cli.mlir_tool import COMMON_FLAGS, MlirTool
from tfbridge.cli.terminal import read_input, say
from tfbridge.compiler.dumps import reproducer_pipeline
from tfbridge.errors import Error, InvalidInput, did_you_mean
from tfbridge.formats.stablehlo_files import as_text
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Operation
from tfbridge.ir.pass_manager import (
    Instrument,
    Nested,
    PassManager,
    Step,
    anchored_on,
    make_step,
    parse_pipeline,
)
from tfbridge.ir.passes import Pass, all_passes, find_pass, get_pass

FLAGS = COMMON_FLAGS | {
    "pass-pipeline": Flag("Run passes given as 'builtin.module(a,func.func(b{x=1}))'.", "TEXT"),
    "run-reproducer": Flag("Run the pipeline that the input holds, as a dump of `load` does."),
    "verify-each": Flag("Verify the IR after each pass (the default)."),
    "check-each": Flag("Run the module after each pass, and stop at one that changes a result."),
    "input": Flag("For -check-each: a .npy or .npz file in place of random values.", "NAME=FILE"),
    "shape": Flag("For -check-each: the shape of a random input.", "NAME=1,224,224,3"),
    "seed": Flag("For -check-each: the seed of the random inputs (default: 0).", "N"),
    "tolerance": Flag("For -check-each: the relative error allowed (default: 1e-4).", "X"),
    "mlir-print-ir-before": Flag("Print the IR to standard error before these passes.", "A,B"),
    "mlir-print-ir-after": Flag("Print the IR to standard error after these passes.", "A,B"),
    "mlir-print-ir-before-all": Flag("Print the IR before every pass."),
    "mlir-print-ir-after-all": Flag("Print the IR after every pass."),
    "mlir-timing": Flag("Report the time that parsing, each pass and printing take."),
}
_CHECK_FLAGS = {"input", "shape", "seed", "tolerance"}


def main(arguments: Sequence[str]) -> int:
    flags = parse_flags(arguments, FLAGS)
    if flags.on("help"):
        print(_help(), end="")
        return 0
    steps, tool, timer = _steps(flags), MlirTool(flags), _Timer()
    instruments = [_Dumper(tool).around, lambda action, _: timer.timing(action.flag)]
    for name in () if flags.on("check-each") else _CHECK_FLAGS & flags.values.keys():
        raise InvalidInput(f"-{name} goes with -check-each")

    def convert(text: str, first_line: int) -> str:
        with timer.timing("(parse)"):
            module = tool.parse(text, first_line)
        held = reproducer_pipeline(text, tool.filename) if flags.on("run-reproducer") else ""
        with _checking(module, flags) as checks:
            manager = PassManager(flags.on("verify-each", default=True), [*checks, *instruments])
            manager.run(module, anchored_on(module, parse_pipeline(held)))
            manager.run(module, anchored_on(module, steps))
        with timer.timing("(print)"):
            return tool.print(module)

    with paused_gc():
        status = tool.process(as_text(read_input(flags.input), tool.filename), convert)
    if flags.on("mlir-timing"):
        say(timer.report())
    return status


@contextlib.contextmanager
def _checking(module: Operation, flags: CommandLine) -> Iterator[list[Instrument]]:
    if not flags.on("check-each"):
        yield []
        return
    from tfbridge.cli.check_each import checker_for  # It loads the runtime.

    checker = checker_for(module, flags)
    yield [checker.around]
    unchecked = checker.passes - checker.checked
    say(f"check-each: {checker.checked} checked, {unchecked} not checked, no difference found")


def _steps(flags: CommandLine) -> Sequence[Step | Nested]:
    for name, _ in flags.others:
        if find_pass(name) is None:
            known = [*FLAGS, *(each.flag for each in all_passes())]
            hint = did_you_mean(name, known, "-") or "; --help lists them"
            raise Error(f"there is no pass or flag -{name}{hint}")
    if "pass-pipeline" not in flags.values:
        return [make_step(name, options) for name, options in flags.others]
    if flags.others:
        raise Error(f"-{flags.others[0][0]} cannot go with -pass-pipeline; put it in the pipeline")
    return parse_pipeline(flags.text("pass-pipeline"))


class _Dumper:
    """The instrument that prints the IR before or after passes."""

    def __init__(self, tool: MlirTool) -> None:
        self._tool = tool
        self._chosen = {
            when: {
                get_pass(name).flag
                for listed in tool.flags.values.get(f"mlir-print-ir-{when}", ())
                for name in listed.split(",")
            }
            for when in ("before", "after")
        }

    @contextlib.contextmanager
    def around(self, action: Pass, op: Operation) -> Iterator[None]:
        self._dump("before", action, op)
        yield
        self._dump("after", action, op)

    def _dump(self, when: str, action: Pass, op: Operation) -> None:
        if self._tool.flags.on(f"mlir-print-ir-{when}-all") or action.flag in self._chosen[when]:
            title = f"// -----// IR Dump {when.title()} {action.flag} //----- //"
            say(f"{title}\n{self._tool.print(op)}")


class _Timer:
    """The instrument that times passes."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] += time.perf_counter() - start

    def report(self) -> str:
        total = sum(self._seconds.values())
        rows = [*self._seconds.items(), ("total", total)]
        return "\n".join(f"{s:10.4f} s {s / (total or 1):7.1%}  {name}" for name, s in rows)


def _help() -> str:
    text = "usage: tfbridge opt [FLAGS] [-PASS[='option=value ...']]... [FILE]\n\n"
    text += f"Flags take one dash or two.\n\nflags:\n{describe_flags(FLAGS)}\npasses:\n"
    for each in all_passes():
        text += f"  {', '.join(f'-{name}' for name in (each.flag, *each.aliases))}\n"
        text += textwrap.indent(textwrap.fill(each.summary, 94), " " * 6) + "\n"
        if each.options:
            text += textwrap.indent(textwrap.fill(each.describe_options(), 92), " " * 8) + "\n"
    return text
