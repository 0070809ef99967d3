"""A server's life: it loads, listens, follows the disk, and drains."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from tfbridge.errors import Error
from tfbridge.formats.protos import Message
from tfbridge.runtime.threads import default_threads
from tfbridge.serving import grpc_api, rest_api
from tfbridge.serving.config import Batching, Limits, Loading, ModelConfig, read_models
from tfbridge.serving.manager import Manager
from tfbridge.serving.metrics import Metrics
from tfbridge.serving.scheduler import Scheduler
from tfbridge.serving.service import Service
from tfbridge.serving.status import log, status_of


@dataclass(frozen=True)
class Settings:
    """All that the flags say. A port of 0 is not listened on."""

    models: Sequence[ModelConfig]
    host: str = "127.0.0.1"
    grpc_port: int = 0
    rest_port: int = 0
    tls: Message | None = None
    metrics_path: str | None = None
    config_file: Path | None = None
    config_poll_seconds: float = 0
    allows_reload: bool = False
    workers: int | None = None
    batching: Batching | None = None
    loading: Loading = field(default_factory=Loading)
    limits: Limits = field(default_factory=Limits)


class Server:
    """The gRPC and REST servers over one set of models. Make it in a running event loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        batching, limits = settings.batching, settings.limits
        # With two, one slow call does not stop all others.
        workers = settings.workers or (batching and batching.threads) or max(default_threads(), 2)
        self._scheduler = Scheduler(workers, limits, batching)
        self.manager = Manager(settings.loading, limits)
        metrics = Metrics(lambda: self._scheduler.queued) if settings.metrics_path else None
        self._service = Service(
            self.manager, self._scheduler, limits, settings.allows_reload, metrics
        )
        self._health = health.aio.HealthServicer()
        self._reported: int | None = None

    @property
    def is_busy(self) -> bool:
        """Whether a thread is still running a model, or loading one."""
        return bool(self._scheduler.running) or self.manager.is_loading

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """It listens once the models have loaded. On leaving, it finishes the calls in flight."""
        settings = self._settings
        grpc_server = grpc_api.GrpcServer(self._service)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, grpc_server.server)
        rest = rest_api.new_runner(self._service, settings.metrics_path)
        await rest.setup()
        pollers: list[asyncio.Task[None]] = []
        try:
            await self.manager.start(settings.models)
            await self._report_health()
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            if settings.grpc_port:
                await grpc_server.listen(f"{host}:{settings.grpc_port}", settings.tls)
                log.info("gRPC is on %s:%d", host, settings.grpc_port)
            if settings.rest_port:
                await self._listen_for_rest(rest, f"{host}:{settings.rest_port}")
            for seconds, poll in (
                (settings.loading.poll_seconds, self.manager.refresh),
                (settings.config_poll_seconds, self._reread_config),
                (1, self._report_health),
            ):
                if seconds > 0:
                    pollers.append(asyncio.create_task(_every(seconds, poll)))
            yield
        finally:
            for each in pollers:
                each.cancel()
            await self._health.enter_graceful_shutdown()
            await asyncio.gather(grpc_server.stop(settings.limits.shutdown_seconds), rest.cleanup())
            self._scheduler.close()
            self.manager.close()

    async def _listen_for_rest(self, runner: web.AppRunner, address: str) -> None:
        settings = self._settings
        try:
            await web.TCPSite(runner, settings.host, settings.rest_port, backlog=1024).start()
        except OSError as error:
            raise Error(f"cannot listen on {address}: {error.strerror}") from None
        log.info("REST is on http://%s/v1/models", address)
        if settings.tls is not None:
            log.warning("TLS covers only gRPC: the REST port is open to any client")

    async def _reread_config(self) -> None:
        assert self._settings.config_file is not None
        models = await asyncio.to_thread(read_models, self._settings.config_file)
        await self.manager.reconfigure(models)

    async def _report_health(self) -> None:
        answers = health_pb2.HealthCheckResponse
        answer = answers.SERVING if self.manager.is_ready else answers.NOT_SERVING
        if answer != self._reported:
            self._reported = answer
            for name in ("", grpc_api.PREDICTION_SERVICE, grpc_api.MODEL_SERVICE):
                await self._health.set(name, answer)


async def _every(seconds: float, poll: Callable[[], Awaitable[None]]) -> None:
    """A failure is logged once, and the server goes on as it was."""
    last = ""
    while True:
        await asyncio.sleep(seconds)
        try:
            await poll()
            last = ""
        except Exception as fault:
            if (message := status_of(fault).message) != last:
                log.warning("%s", last := message)
