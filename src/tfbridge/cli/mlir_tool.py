"""What `opt` and `translate` share: split input, diagnostics, and printing options."""

import re
from collections.abc import Callable, Iterator

from tfbridge.cli.expectations import unmet_expectations
from tfbridge.cli.llvm_flags import CommandLine, Flag
from tfbridge.cli.terminal import STANDARD_STREAM, say, write_output
from tfbridge.formats.stablehlo_files import parse_any_form
from tfbridge.ir import CompileError, Diagnostic, Operation, to_text
from tfbridge.ir.diagnostics import DIAGNOSTIC_HANDLER

COMMON_FLAGS = {
    "help": Flag("Show this text."),
    "o": Flag("Write to this file instead of standard output.", "FILE"),
    "split-input-file": Flag("Treat the parts between `// -----` lines as separate inputs."),
    "verify-diagnostics": Flag("Succeed if the diagnostics match the `expected-*` comments."),
    "allow-unregistered-dialect": Flag("Keep ops, types and attributes of unknown dialects."),
    "mlir-print-op-generic": Flag("Print every op in the generic form."),
    "mlir-print-debuginfo": Flag("Print locations."),
    "mlir-print-local-scope": Flag("Print locations in place, not through aliases."),
    "mlir-elide-elementsattrs-if-larger": Flag("Leave out tensors with more elements.", "N"),
    "mlir-disable-threading": Flag("Has no effect, as there is one thread anyway."),
}

_SPLIT = re.compile(r"^[ \t]*(?://|#) -----[ \t]*$", re.MULTILINE)


class MlirTool:
    """The parsing, printing and splitting of input that `opt` and `translate` share."""

    def __init__(self, command_line: CommandLine) -> None:
        self.flags = command_line
        self.filename = "<stdin>" if command_line.input == STANDARD_STREAM else command_line.input

    def parse(self, text: str, first_line: int) -> Operation:
        unregistered = self.flags.on("allow-unregistered-dialect")
        return parse_any_form(
            text, self.filename, first_line=first_line, allow_unregistered=unregistered
        )

    def print(self, op: Operation) -> str:
        return to_text(
            op,
            generic=self.flags.on("mlir-print-op-generic"),
            debug_info=self.flags.on("mlir-print-debuginfo"),
            local_scope=self.flags.on("mlir-print-local-scope"),
            elide_above=self.flags.number("mlir-elide-elementsattrs-if-larger"),
        )

    def process(self, text: str, convert: Callable[[str, int], str]) -> int:
        """Gives `convert` each part and its first line's number. Returns the exit status."""
        sources = {self.filename: text.split("\n")}
        outputs, failed = [], False
        for part, first_line in self._parts(text):
            diagnostics: list[Diagnostic] = []
            try:
                with DIAGNOSTIC_HANDLER.provided(diagnostics.append):
                    outputs.append(convert(part, first_line))
            except CompileError as error:
                diagnostics += error.diagnostics
            if self.flags.on("verify-diagnostics"):
                diagnostics = unmet_expectations(part, self.filename, first_line, diagnostics)
            for diagnostic in diagnostics:
                say(diagnostic.render(sources))
                failed |= diagnostic.severity == "error"
        destination = self.flags.text("o", STANDARD_STREAM)
        if not failed or destination == STANDARD_STREAM:
            write_output(destination, "\n// -----\n".join(outputs))
        return int(failed)

    def _parts(self, text: str) -> Iterator[tuple[str, int]]:
        line = 1
        for part in _SPLIT.split(text) if self.flags.on("split-input-file") else [text]:
            yield part, line
            line += part.count("\n")
