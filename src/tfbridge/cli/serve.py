"""`tfbridge serve`: a server for TensorFlow Serving's clients, with that server's flags."""

from __future__ import annotations

import argparse
import asyncio
import importlib.util
import itertools
import logging
import os
import re
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfbridge import files
from tfbridge.cli import COMMANDS
from tfbridge.compiler.options import DEVICES, TIERS
from tfbridge.errors import Error, InvalidInput, Unsupported
from tfbridge.serving import config
from tfbridge.serving.config import Batching, Limits, Loading, ModelConfig
from tfbridge.serving.status import OneLineFormatter, log

if TYPE_CHECKING:
    from tfbridge.serving.server import Settings

_GRPC_PORT, _REST_PORT = 8500, 8501
_EXTRA = ("aiohttp", "grpc", "grpc_health", "prometheus_client")
# Flags of tensorflow_model_server that can change neither an answer nor who has access.
_NUMBERS_WITHOUT_EFFECT = {
    "grpc_max_threads",
    "num_load_threads",
    "num_unload_threads",
    "per_process_gpu_memory_fraction",
    "rest_api_num_threads",
}
_WITHOUT_EFFECT = _NUMBERS_WITHOUT_EFFECT | {
    "enable_profiler",
    "flush_filesystem_caches",
    "use_saved_model",
    "xla_cpu_compilation_enabled",
    "xla_gpu_compilation_enabled",
}
_SWITCHES = {
    "enable_batching": (False, "merge requests, where rows are proved independent"),
    "enable_model_warmup": (True, "replay a version's warm-up requests (default: true)"),
    "enable_signature_method_name_check": (False, "hold requests to a signature's method_name"),
    "allow_version_labels_for_unavailable_models": (False, "a label may precede its version"),
    "allow_config_reload": (False, "let gRPC clients change the models, and so load any path"),
}


def main(arguments: Sequence[str]) -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(OneLineFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)
    # It would log a traceback for each client that does not speak HTTP.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
    options = _parser().parse_args(_honoured(arguments))
    try:
        settings = _settings(options)
    except ModuleNotFoundError as missing:
        if missing.name not in _EXTRA:
            raise
        raise Error("serving needs more packages: pip install 'tfbridge[serve]'") from None
    signal.set_wakeup_fd(watcher := signal.set_wakeup_fd(-1))
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        runner.run(_serve(settings, options.load_only, watcher))
    return 0


def _new_loop() -> asyncio.AbstractEventLoop:
    """uvloop's spares a call about a tenth of a millisecond."""
    maker = importlib.import_module("uvloop") if importlib.util.find_spec("uvloop") else asyncio
    loop: asyncio.AbstractEventLoop = maker.new_event_loop()
    return loop


async def _serve(settings: Settings, only_loads: bool, watcher: int) -> None:
    from tfbridge.serving.server import Server

    # Until it serves, signals are for the command's own watcher, which can end a long load.
    loops_own = signal.set_wakeup_fd(watcher)
    server, stop = Server(settings), asyncio.Event()
    if only_loads:
        await server.manager.start(settings.models)
        return
    async with server.running():
        signal.set_wakeup_fd(loops_own)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await stop.wait()
        log.info("finishing the calls in flight")
    if server.is_busy:  # Nobody waits for that thread's result, but Python would for its end.
        files.discard_unfinished()
        os._exit(0)


def _honoured(arguments: Sequence[str]) -> list[str]:
    """Without the flags that have no effect. A bare switch must not take MODEL for its value."""
    kept, known = [], _parser().format_help()
    for before, argument in itertools.pairwise(["", *arguments]):
        if before.removeprefix("--") in _NUMBERS_WITHOUT_EFFECT and before.startswith("--"):
            continue
        flag = argument.partition("=")[0]
        if flag.removeprefix("--") in _WITHOUT_EFFECT and flag.startswith("--"):
            log.info("%s has no effect here", flag)
        elif flag.startswith("--") and not re.search(rf"{re.escape(flag)}(?![\w-])", known):
            raise Unsupported(f"tfbridge serve does not support {flag}; --help lists its flags")
        else:
            kept.append(f"{flag}=true" if argument.removeprefix("--") in _SWITCHES else argument)
    return kept


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"'{text}' is neither true nor false")
    return text.lower() in ("true", "1")


def _within(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not between {least} and {most}")
        return int(text)

    return integer


def _path(text: str) -> Path | None:
    """Launch scripts give an empty value for none."""
    return Path(text) if text else None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tfbridge serve", description=COMMANDS["serve"], allow_abbrev=False
    )
    limits, loading, port = Limits(), Loading(), _within(0, 65535)

    def number(flag: str, default: float, least: int, help: str) -> None:
        text = f"{help} (default: {default:.0f})"
        add(flag, type=_within(least), default=default, metavar="N", help=text)

    def file(flag: str, help: str) -> None:
        add(flag, type=_path, metavar="PATH", help=help)

    add = parser.add_argument_group("models").add_argument
    add("model", nargs="?", type=Path, metavar="MODEL", help="a model, or a folder of versions")
    add("--model_name", metavar="NAME", help="(default: the name of MODEL, or else 'default')")
    file("--model_base_path", "a folder of numbered versions")
    file("--model_config_file", "a ModelServerConfig")
    number("--model_config_file_poll_wait_seconds", 0, 0, "how often it is read again; 0 is never")
    number("--file_system_poll_wait_seconds", loading.poll_seconds, -1, "likewise for versions")
    number("--max_num_load_retries", loading.retries, -1, "of a version whose files stay the same")
    number("--num_request_iterations_for_warmup", 1, 0, "how often warm-up requests are replayed")
    micros = loading.retry_seconds * 1e6
    add("--load_retry_interval_micros", type=int, default=micros, metavar="N", help="between them")
    add("--saved_model_tags", "--tags", metavar="TAGS", help="which graph (default: serve)")
    add("--load_only", action="store_true", help="load, warm up and exit, to fill the cache")
    add("--allow-path", action="append", default=[], metavar="PATH", help="models may read it")

    add = parser.add_argument_group("listening").add_argument
    add("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (default: loopback)")
    add("--port", type=port, default=_GRPC_PORT, help=f"for gRPC (default: {_GRPC_PORT})")
    add("--rest_api_port", type=port, metavar="PORT", help=f"(with MODEL, default: {_REST_PORT})")
    file("--ssl_config_file", "an SSLConfig, for gRPC")
    file("--monitoring_config_file", "a MonitoringConfig, for Prometheus")

    add = parser.add_argument_group("running").add_argument
    for name, (default, help) in _SWITCHES.items():
        add(f"--{name}", type=_boolean, nargs="?", default=default, metavar="BOOL", help=help)
    file("--batching_parameters_file", "BatchingParameters")
    add("--device", choices=DEVICES, default="cpu")
    add("--tier", choices=TIERS, help="pin the models to one tier (default: auto)")
    for names, help in (
        (["--workers", "--tensorflow_inter_op_parallelism"], "calls that run at once"),
        (["--threads", "--tensorflow_intra_op_parallelism"], "threads that compute in each"),
        (["--tensorflow_session_parallelism"], "both"),
    ):
        add(*names, type=_within(0), metavar="N", help=help)

    add = parser.add_argument_group("limits").add_argument
    number("--max_request_bytes", limits.request_bytes, 1, "of a request's body")
    number("--max_tensor_bytes", limits.tensor_bytes, 1, "of the tensors that it declares")
    number("--max_queued_requests", limits.queued_requests, 1, "that wait for a worker")
    number("--rest_api_timeout_in_ms", limits.rest_seconds * 1e3, 0, "0 is none")
    number("--grpc_timeout_in_ms", limits.grpc_seconds * 1e3, 0, "0 is none")
    number("--shutdown_timeout_in_ms", limits.shutdown_seconds * 1e3, 1, "after SIGTERM")
    return parser


def _settings(options: argparse.Namespace) -> Settings:
    from tfbridge.serving.server import Settings

    tls = options.ssl_config_file and config.read_tls(options.ssl_config_file)
    rest_port = options.rest_api_port
    if rest_port is None:  # TensorFlow Serving's flags open no port that they would not there.
        rest_port = _REST_PORT if options.model and tls is None else 0
    if rest_port == options.port:
        raise InvalidInput("--port and --rest_api_port must differ")
    if not options.host:
        raise InvalidInput("--host is empty; give an address, such as 0.0.0.0 for all")
    if options.model_config_file_poll_wait_seconds and not options.model_config_file:
        raise InvalidInput("--model_config_file_poll_wait_seconds needs --model_config_file")
    monitoring = options.monitoring_config_file
    return Settings(
        _models(options),
        options.host,
        options.port,
        rest_port,
        tls,
        metrics_path=monitoring and config.read_metrics_path(monitoring),
        config_file=options.model_config_file,
        config_poll_seconds=options.model_config_file_poll_wait_seconds,
        allows_reload=options.allow_config_reload,
        workers=options.workers or options.tensorflow_session_parallelism,
        batching=_batching(options),
        loading=_loading(options),
        limits=Limits(
            options.max_request_bytes,
            options.max_tensor_bytes,
            options.max_queued_requests,
            rest_seconds=options.rest_api_timeout_in_ms / 1e3,
            grpc_seconds=options.grpc_timeout_in_ms / 1e3,
            shutdown_seconds=options.shutdown_timeout_in_ms / 1e3,
        ),
    )


def _models(options: argparse.Namespace) -> list[ModelConfig]:
    if options.model and (options.model_base_path or options.model_config_file):
        raise InvalidInput("give MODEL, --model_base_path or --model_config_file, and only one")
    if options.model_config_file:  # It overrides the base path, as in TensorFlow Serving.
        return config.read_models(options.model_config_file)
    if options.model_base_path:
        return [ModelConfig(options.model_name or "default", options.model_base_path)]
    if not (path := options.model):
        raise InvalidInput("name what to serve: MODEL, --model_base_path or --model_config_file")
    name = options.model_name or (path.resolve().name if path.is_dir() else path.name.split(".")[0])
    is_versioned = path.is_dir() and bool(config.numbered_folders(path))
    return [ModelConfig(name, path, is_versioned=is_versioned)]


def _batching(options: argparse.Namespace) -> Batching | None:
    path = options.batching_parameters_file
    if options.enable_batching:
        return config.read_batching(path) if path else Batching()
    if path:
        raise InvalidInput("--batching_parameters_file needs --enable_batching")
    return None


def _loading(options: argparse.Namespace) -> Loading:
    return Loading(
        poll_seconds=options.file_system_poll_wait_seconds,
        retries=options.max_num_load_retries,
        retry_seconds=options.load_retry_interval_micros / 1e6,
        tags=options.saved_model_tags,
        warm_up_rounds=options.num_request_iterations_for_warmup * options.enable_model_warmup,
        checks_method_names=options.enable_signature_method_name_check,
        allows_unavailable_labels=options.allow_version_labels_for_unavailable_models,
        device=options.device,
        tier=options.tier,
        threads=options.threads or options.tensorflow_session_parallelism or None,
        allow_paths=tuple(options.allow_path),
    )
