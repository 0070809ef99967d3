"""The server's methods, apart from how requests reach them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tfbridge.errors import InvalidInput
from tfbridge.formats.protos import Message
from tfbridge.serving import messages
from tfbridge.serving.config import Limits, models_of
from tfbridge.serving.endpoints import Outputs
from tfbridge.serving.manager import Manager
from tfbridge.serving.methods import Work
from tfbridge.serving.metrics import Metrics
from tfbridge.serving.scheduler import Scheduler
from tfbridge.serving.status import Code, Refusal, code_of
from tfbridge.serving.versions import Version

_Result = TypeVar("_Result")

# Converting less than this takes about as long as handing it to a thread.
_SMALL_BYTES = 16 << 10
_METADATA_FIELD = "signature_def"


class Inference(NamedTuple):
    """A request for a model's answer. `api` and `entrypoint` label its metrics."""

    api: str
    entrypoint: str
    spec: Message
    size: int
    plan: Callable[[Version], Work[bytes]]


class Service:
    """What gRPC and REST share."""

    def __init__(
        self,
        manager: Manager,
        scheduler: Scheduler,
        limits: Limits,
        allows_reload: bool,
        metrics: Metrics | None,
    ) -> None:
        self.manager, self.limits = manager, limits
        self.metrics = metrics
        self._scheduler, self._allows_reload = scheduler, allows_reload

    async def infer(self, request: Inference, seconds: float | None) -> bytes:
        """One version gives the whole answer."""
        start, code = time.perf_counter(), Code.OK
        try:
            with self.manager.using(request.spec) as version:
                return await self._answer(request, version, seconds)
        except BaseException as fault:
            code = code_of(fault) if isinstance(fault, Exception) else Code.CANCELLED
            raise
        finally:
            if self.metrics:
                model = request.spec.name if request.spec.name in self.manager else ""
                taken = time.perf_counter() - start
                self.metrics.record(model, request.api, request.entrypoint, code, taken)

    async def _answer(self, request: Inference, version: Version, seconds: float | None) -> bytes:
        work = outputs = None
        if request.size <= _SMALL_BYTES and self._scheduler.is_idle:
            work = request.plan(version)
            outputs = self._scheduler.run_if_quick(work.calls)
            if outputs is not None and _size(outputs) <= _SMALL_BYTES:
                return work.reply(*outputs)
        async with asyncio.timeout(seconds):
            if work is None:
                with self._scheduler.place(request.size):
                    work = await _converted(request.size, request.plan, version)
            outputs = outputs or [await self._scheduler.run(call) for call in work.calls]
            return await _converted(_size(outputs), work.reply, *outputs)

    async def status(self, request: Message) -> Message:
        response = messages.GetModelStatusResponse()
        for number, (state, status) in self.manager.statuses(named(request.model_spec)).items():
            described = {"error_code": status.code.name, "error_message": status.message}
            response.model_version_status.add(version=number, state=state, status=described)
        return response

    async def metadata(self, request: Message) -> Message:
        if set(request.metadata_field) != {_METADATA_FIELD}:
            raise InvalidInput(f"metadata_field must be '{_METADATA_FIELD}'")
        version = self.manager.find(named(request.model_spec))
        response = messages.GetModelMetadataResponse()
        version.fill_spec(response.model_spec)
        response.metadata[_METADATA_FIELD].Pack(version.signature_defs)
        return response

    async def reload(self, request: Message) -> Message:
        if not self._allows_reload:
            raise Refusal(
                Code.PERMISSION_DENIED,
                "requests may not change the configuration; start with --allow_config_reload",
            )
        # A caller that gives up must not leave the change half made.
        await asyncio.shield(self.manager.reconfigure(models_of(request.config)))
        return messages.ReloadConfigResponse(status={})


def named(spec: Message) -> Message:
    if not spec.name:
        raise InvalidInput("the request's model_spec names no model")
    return spec


def _size(outputs: Sequence[Outputs]) -> int:
    return sum([array.nbytes for each in outputs for array in each.values()])


async def _converted(size: int, convert: Callable[..., _Result], *arguments: Any) -> _Result:
    """Large conversions keep off the event loop."""
    if size <= _SMALL_BYTES:
        return convert(*arguments)
    return await asyncio.to_thread(convert, *arguments)
