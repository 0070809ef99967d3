"""PredictionService and ModelService, over gRPC."""

from __future__ import annotations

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

_INFERENCES: dict[str, tuple[str, methods.Method]] = {
    "Predict": ("PredictRequest", methods.predict),
    "Classify": ("ClassificationRequest", methods.classify),
    "Regress": ("RegressionRequest", methods.regress),
    "MultiInference": ("MultiInferenceRequest", methods.multi_inference),
}


def new_server(service: Service) -> grpc.aio.Server:
    options = [
        ("grpc.so_reuseport", 0),  # Or a second server would silently take half the calls.
        ("grpc.max_receive_message_length", service.limits.request_bytes),
        ("grpc.max_send_message_length", -1),
        ("grpc.keepalive_time_ms", 60_000),
    ]
    inferences = {name: _handler(partial(_infer, service, name)) for name in _INFERENCES}
    services = {
        PREDICTION_SERVICE: inferences
        | {"GetModelMetadata": _plain("GetModelMetadataRequest", service.metadata)},
        MODEL_SERVICE: {
            "GetModelStatus": _plain("GetModelStatusRequest", service.status),
            "HandleReloadConfigRequest": _plain("ReloadConfigRequest", service.reload),
        },
    }
    handlers = [grpc.method_handlers_generic_handler(*each) for each in services.items()]
    return grpc.aio.server(handlers=handlers, options=options)


def listen(server: grpc.aio.Server, address: str, tls: Message | None) -> None:
    try:
        if tls is None:
            server.add_insecure_port(address)
            return
        pairs = [(tls.server_key.encode(), tls.server_cert.encode())]
        authority = tls.custom_ca.encode() or None
        credentials = grpc.ssl_server_credentials(pairs, authority, tls.client_verify)
        server.add_secure_port(address, credentials)
    except RuntimeError:
        keys = "" if tls is None else ", and that the key and certificate are a pair in PEM"
        raise Error(f"cannot listen on {address}; check that it is free{keys}") from None


def _handler(answer: Callable[[bytes], Awaitable[bytes]]) -> Any:
    async def handle(data: bytes, context: Any) -> bytes:
        try:
            return await answer(data)
        except Exception as fault:
            status = status_of(fault)
        context.set_code(grpc.StatusCode[status.code.name])
        context.set_details(status.message)
        return b""

    return grpc.unary_unary_rpc_method_handler(handle)


def _plain(kind: str, method: Callable[[Message], Awaitable[Message]]) -> Any:
    async def answer(data: bytes) -> bytes:
        return _serialized(await method(_parsed(kind, data)))

    return _handler(answer)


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
