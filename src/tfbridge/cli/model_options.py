"""What the commands that take a model share."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from tfbridge.cli import COMMANDS
from tfbridge.compiler.options import DEVICES, TIERS
from tfbridge.errors import InvalidInput
from tfbridge.formats.sources import DEFAULT_SIGNATURE
from tfbridge.model import Model, Signature, load
from tfbridge.runtime.replicas.devices import DEFAULT_TIMEOUT, join, use_cpu_devices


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


def add_entry_point_option(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--signature",
        "--function",
        metavar="NAME",
        help=f"a signature, or a saved function such as encoder.embed (default: {default})",
    )


def add_function_options(parser: argparse.ArgumentParser) -> None:
    add_entry_point_option(parser, f"{DEFAULT_SIGNATURE}, or else __call__")
    add = parser.add_argument
    add("--inputs", metavar="TENSORS", help="cut it at tensors to feed, such as x:0,y:0")
    add("--outputs", metavar="TENSORS", help="and tensors to fetch")
    add("--prefer-tf2xla", action="store_true", help="lower by kernels where there is a choice")


def add_checks_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-checks", action="store_true", help="drop run-time checks")


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    add_checks_option(parser)
    parser.add_argument("--no-host", action="store_true", help="refuse what XLA cannot compile")
    parser.add_argument("--tier", choices=TIERS, help="pin the model to one tier (default: auto)")
    parser.add_argument("--threads", type=int, metavar="N", help="the most threads that compute")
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
        raise InvalidInput("give --coordinator, --num-processes and --process-id together")


def load_model(options: argparse.Namespace) -> Model:
    opened = partial(
        load,
        options.model,
        prefer_tf2xla=options.prefer_tf2xla,
        checks=not getattr(options, "no_checks", False),
        tags=options.tags,
        allow_paths=options.allow_path,
    )
    if "device" not in options:  # The command has no device options.
        return opened()
    _prepare_devices(options)
    return opened(
        host_fallback=not options.no_host,
        device=options.device,
        spread_batch=options.spread_batch,
        tier=options.tier,
        threads=options.threads,
    )


def chosen_function(model: Model, options: argparse.Namespace) -> Signature:
    if not (options.inputs or options.outputs):
        return model.entry_point(options.signature)
    feeds, fetches = (
        None if names is None else [name for name in names.split(",") if name]
        for names in (options.inputs, options.outputs)
    )
    return model.cut(feeds, fetches, options.signature)
