"""The `tfbridge` command. Each subcommand is a module with `main(arguments) -> status`."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence

import tfbridge
from tfbridge.cli import interrupts
from tfbridge.errors import Error, InvalidInput, did_you_mean, printable

COMMANDS = {
    "inspect": "show a model's signatures, variables and ops",
    "run": "run a model on arrays from files",
    "serve": "serve models to TensorFlow Serving's clients",
    "compile": "export a model as StableHLO",
    "bench": "time a model, and show where the time goes",
    "export": "write a model back as a SavedModel or a frozen GraphDef",
    "verify": "compare a model's answers with TensorFlow's",
    "opt": "run passes on MLIR, as tf-opt does",
    "translate": "convert between TensorFlow's formats and MLIR, as tf-mlir-translate does",
}
_INTERNAL_ERROR = 70


def _usage() -> str:
    listed = "".join(f"  {name:<11}{summary}\n" for name, summary in COMMANDS.items())
    return f"usage: tfbridge COMMAND [--help] ...\n\n{tfbridge.__doc__}\n\ncommands:\n{listed}"


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command in this process, and returns its exit status."""
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "-help", "--help", "-version", "--version"):
        print(f"tfbridge {tfbridge.__version__}" if "version" in command else _usage().rstrip())
        return 0
    try:
        if command not in COMMANDS:
            hint = did_you_mean(command, COMMANDS) or f"; choose from {', '.join(COMMANDS)}"
            raise InvalidInput(f"there is no command '{command}'{hint}")
        status: int = importlib.import_module(f"{__name__}.{command}").main(arguments)
    except SystemExit as stop:  # argparse, after --help or a bad option.
        return stop.code if isinstance(stop.code, int) else 1
    except Error as error:
        from tfbridge.cli.terminal import report

        report(error)
        return 1
    return status


def console_main() -> int:
    """As `main`, for a process of its own: it ends when told to, and shows no traceback."""
    interrupts.end_on_signals()
    try:
        status = main()
        sys.stdout.flush()
    except KeyboardInterrupt as stop:
        is_term = isinstance(stop, interrupts.Terminated)
        return interrupts.exit_status(signal.SIGTERM if is_term else signal.SIGINT)
    except Exception as fault:
        if os.environ.get("TFBRIDGE_TRACEBACK") == "1":
            raise
        return _last_resort(fault)
    return status


def _last_resort(fault: Exception) -> int:
    if isinstance(fault, OSError):  # Python would try to flush again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(fault, BrokenPipeError):  # As after `| head`.
        return 1
    if isinstance(fault, (OSError, MemoryError)):
        print(printable(f"error: {str(fault) or 'out of memory'}"), file=sys.stderr)
        return 1
    summary = printable(f"{type(fault).__name__}: {fault}"[:300])
    note = "TFBRIDGE_TRACEBACK=1 shows where it happened"
    print(f"internal error, please report it: {summary}\n  note: {note}", file=sys.stderr)
    return _INTERNAL_ERROR
