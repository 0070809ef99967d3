"""PredictionService and ModelService, over gRPC."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from tfbridge.errors import Error, InvalidInput
from tfbridge.formats import protos
from tfbridge.formats.protos import Message
from tfbridge.serving import methods
from tfbridge.serving.service import Inference, Service, named
from tfbridge.serving.status import status_of
from tfbridge.serving.versions import Version

PREDICTION_SERVICE = "tensorflow.serving.PredictionService"
MODEL_SERVICE = "tensorflow.serving.ModelService"

_DRAIN_CHECK_SECONDS = 0.5
_INFERENCES: dict[str, tuple[str, methods.Method]] = {
    "Predict": ("PredictRequest", methods.predict),
    "Classify": ("ClassificationRequest", methods.classify),
    "Regress": ("RegressionRequest", methods.regress),
    "MultiInference": ("MultiInferenceRequest", methods.multi_inference),
}


class GrpcServer:
    """The gRPC server. Its messages travel on the event loop, so no client holds a thread."""

    def __init__(self, service: Service) -> None:
        self._calls = 0
        answers = {
            PREDICTION_SERVICE: {
                **{name: partial(_infer, service, name) for name in _INFERENCES},
                "GetModelMetadata": partial(_plain, "GetModelMetadataRequest", service.metadata),
            },
            MODEL_SERVICE: {
                "GetModelStatus": partial(_plain, "GetModelStatusRequest", service.status),
                "HandleReloadConfigRequest": partial(_plain, "ReloadConfigRequest", service.reload),
            },
        }
        handlers = [
            grpc.method_handlers_generic_handler(
                name, {m: self._handler(f) for m, f in each.items()}
            )
            for name, each in answers.items()
        ]
        options = [
            ("grpc.so_reuseport", 0),  # Or a second server would silently take half the calls.
            ("grpc.max_receive_message_length", service.limits.request_bytes),
            ("grpc.max_send_message_length", -1),
            ("grpc.keepalive_time_ms", 60_000),
        ]
        self.server = grpc.aio.server(handlers=handlers, options=options)

    async def listen(self, address: str, tls: Message | None) -> None:
        try:
            if tls is None:
                self.server.add_insecure_port(address)
            else:
                pairs = [(tls.server_key.encode(), tls.server_cert.encode())]
                authority = tls.custom_ca.encode() or None
                credentials = grpc.ssl_server_credentials(pairs, authority, tls.client_verify)
                self.server.add_secure_port(address, credentials)
        except RuntimeError:
            keys = "" if tls is None else ", and that the key and certificate are a pair in PEM"
            raise Error(f"cannot listen on {address}; check that it is free{keys}") from None
        await self.server.start()

    async def stop(self, seconds: float) -> None:
        """It waits for calls. gRPC alone would also wait for each idle client to say goodbye."""
        stopping = asyncio.create_task(self.server.stop(seconds))
        while not (await asyncio.wait([stopping], timeout=_DRAIN_CHECK_SECONDS))[0]:
            if not self._calls:
                await self.server.stop(0)

    def _handler(self, answer: Callable[[bytes], Awaitable[bytes]]) -> Any:
        async def handle(data: bytes, context: Any) -> bytes:
            self._calls += 1
            context.add_done_callback(self._end_call)
            try:
                return await answer(data)
            except Exception as fault:
                status = status_of(fault)
            context.set_code(grpc.StatusCode[status.code.name])
            context.set_details(status.message)
            return b""

        return grpc.unary_unary_rpc_method_handler(handle)

    def _end_call(self, context: object) -> None:
        self._calls -= 1


async def _plain(kind: str, method: Callable[[Message], Awaitable[Message]], data: bytes) -> bytes:
    return _serialized(await method(_parsed(kind, data)))


async def _infer(service: Service, api: str, data: bytes) -> bytes:
    kind, method = _INFERENCES[api]
    request = _parsed(kind, data)
    if method is not methods.multi_inference:
        spec = request.model_spec
    elif request.tasks:
        spec = request.tasks[0].model_spec
    else:
        raise InvalidInput("the request has no tasks")

    def plan(version: Version) -> methods.Work[bytes]:
        calls, reply = method(version, request, service.limits)
        return methods.Work(calls, lambda *outputs: _serialized(reply(*outputs)))

    inference = Inference(api, "GRPC", named(spec), len(data), plan)
    return await service.infer(inference, service.limits.grpc_seconds or None)


def _parsed(kind: str, data: bytes) -> Message:
    try:
        return protos.parse_binary(f"serving.{kind}", data, "the request")
    except Error as error:
        raise InvalidInput(str(error)) from None


def _serialized(message: Message) -> bytes:
    data: bytes = message.SerializeToString()
    return data
