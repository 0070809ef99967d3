"""What the commands that take a model share."""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfbridge.cli import COMMANDS
from tfbridge.errors import Error
from tfbridge.runtime.model import DEFAULT_SIGNATURE, Model, Signature, load
from tfbridge.runtime.options import DEVICES
from tfbridge.runtime.progress import PROGRESS
from tfbridge.runtime.replicas.devices import DEFAULT_TIMEOUT, join, use_cpu_devices

_ERASE_LINE = "\r\x1b[K"


def model_parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"tfbridge {command}", description=COMMANDS[command])
    parser.add_argument(
        "model", type=Path, help="a SavedModel, MetaGraph, GraphDef or .mlir file", metavar="MODEL"
    )
    parser.add_argument("--tags", help="which graph of a SavedModel, such as serve,gpu")
    parser.add_argument(
        "--allow-path",
        action="append",
        default=[],
        metavar="PATH",
        help="a file or folder outside its own that the model may read",
    )
    return parser


def add_function_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--signature", metavar="NAME", help=f"the signature (default: {DEFAULT_SIGNATURE})")
    add("--inputs", metavar="TENSORS", help="cut it at tensors to feed, such as x:0,y:0")
    add("--outputs", metavar="TENSORS", help="and tensors to fetch")
    add("--prefer-tf2xla", action="store_true", help="lower by kernels where there is a choice")


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    parser.add_argument("--no-checks", action="store_true", help="drop run-time checks")
    parser.add_argument("--no-host", action="store_true", help="refuse what XLA cannot compile")
    add = parser.add_argument_group("several devices").add_argument
    add("--cpu-devices", type=int, metavar="N", help="treat the CPU as N devices")
    add("--spread-batch", action="store_true", help="share the batch among all devices")
    add("--coordinator", metavar="HOST:PORT", help="where process 0 listens for the others")
    add("--num-processes", type=int, metavar="N", help="how many run this command together")
    add("--process-id", type=int, metavar="N", help="which of them this is, from 0")
    add("--timeout", type=int, default=DEFAULT_TIMEOUT, metavar="SECONDS", help="to wait for one")


def _prepare_devices(options: argparse.Namespace) -> None:
    if options.cpu_devices is not None:
        use_cpu_devices(options.cpu_devices)
    peers = options.coordinator, options.num_processes, options.process_id
    if None not in peers:
        join(*peers, timeout=options.timeout)
    elif any(each is not None for each in peers):
        raise Error("give --coordinator, --num-processes and --process-id together")


def load_model(options: argparse.Namespace) -> Model:
    if "coordinator" in options:
        _prepare_devices(options)
    return load(
        options.model,
        host_fallback=not getattr(options, "no_host", False),
        device=getattr(options, "device", "cpu"),
        checks=not getattr(options, "no_checks", False),
        prefer_tf2xla=options.prefer_tf2xla,
        spread_batch=getattr(options, "spread_batch", False),
        tags=options.tags,
        allow_paths=options.allow_path,
    )


def chosen_function(model: Model, options: argparse.Namespace) -> Signature:
    if options.signature is not None and not (options.inputs or options.outputs):
        return model.signatures[options.signature]
    if options.inputs or options.outputs or not model.signatures:
        feeds, fetches = (
            None if names is None else names.split(",")
            for names in (options.inputs, options.outputs)
        )
        return model._cut(feeds, fetches, options.signature)
    only = next(iter(model.signatures)) if len(model.signatures) == 1 else DEFAULT_SIGNATURE
    return model.signatures[only]


def named_values(given: Sequence[str], names: Sequence[str], flag: str) -> dict[str, str]:
    """From `name=value` arguments. An only input needs no name, and a tensor no `:0`."""
    found: dict[str, str] = {}
    for argument in given:
        name, equals, value = argument.partition("=")
        if not equals and len(names) != 1:
            raise Error(
                f"write {flag} NAME={argument}, with one of {', '.join(names) or 'no name'}"
            )
        if not equals:
            name, value = names[0], argument
        name = f"{name}:0" if f"{name}:0" in names else name
        if name not in names:
            raise Error(f"there is no input '{name}'; the inputs are {', '.join(names) or 'none'}")
        if name in found:
            raise Error(f"{flag} gives '{name}' twice")
        found[name] = value
    return found


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """On a terminal, one line says what is being done. It is gone by the end."""
    if not sys.stderr.isatty():
        yield
        return
    start = time.monotonic()

    def show(stage: str) -> None:
        line = f"{_ERASE_LINE}[{time.monotonic() - start:4.1f} s] {stage}..."
        print(line, end="", file=sys.stderr, flush=True)

    try:
        with PROGRESS.provided(show):
            show("reading the model")
            yield
    finally:
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
