"""The REST API under `/v1/models`, and the page of metrics."""

from __future__ import annotations

import asyncio
import json
import re
from functools import partial
from urllib.parse import unquote

from aiohttp import web
from aiohttp.http import HttpProcessingError
from google.protobuf import json_format

from tfbridge.errors import InvalidInput
from tfbridge.formats.protos import Message
from tfbridge.serving import json_methods, messages, metrics
from tfbridge.serving.service import Inference, Service
from tfbridge.serving.status import status_of

_PATH = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|:classify|:regress|/metadata|)",
    re.IGNORECASE | re.ASCII,
)
_INFERENCES = {
    ":predict": ("Predict", json_methods.predict),
    ":classify": ("Classify", json_methods.classify),
    ":regress": ("Regress", json_methods.regress),
}
_IDLE_SECONDS = 75


def new_runner(service: Service, metrics_path: str | None) -> web.AppRunner:
    async def handle(request: web.Request) -> web.Response:
        if service.metrics and request.path == metrics_path and request.method == "GET":
            headers = {"Content-Type": metrics.CONTENT_TYPE}
            return web.Response(body=service.metrics.text(), headers=headers)
        try:
            return web.Response(
                body=await _answer(service, request), content_type="application/json"
            )
        except web.HTTPRequestEntityTooLarge as refusal:
            message = f"the request is larger than {service.limits.request_bytes} bytes"
            return web.json_response({"error": message}, status=refusal.status)
        except Exception as fault:
            status = status_of(fault)
            return web.json_response({"error": status.message}, status=status.code.http)

    application = web.Application(client_max_size=service.limits.request_bytes)
    application.router.add_route("*", "/{path:(?s:.*)}", handle)
    return web.AppRunner(
        application,
        access_log=None,
        handler_cancellation=True,
        keepalive_timeout=_IDLE_SECONDS,
        shutdown_timeout=service.limits.shutdown_seconds,
    )


async def _answer(service: Service, request: web.Request) -> bytes:
    path = _PATH.fullmatch(request.rel_url.raw_path)
    action = path["action"].lower() if path else ""
    if not path or request.method != ("POST" if action in _INFERENCES else "GET"):
        raise InvalidInput(
            f"{request.method} {request.rel_url.raw_path} is not a request of this API; POST to "
            "/v1/models/NAME:predict, :classify or :regress, or GET /v1/models/NAME[/metadata]"
        )
    spec = _spec(path)
    if action in _INFERENCES:
        return await _infer(service, request, spec, action)
    if not action:
        return _json(await service.status(messages.GetModelStatusRequest(model_spec=spec)))
    asked = messages.GetModelMetadataRequest(model_spec=spec, metadata_field=["signature_def"])
    return _json(await service.metadata(asked))


def _spec(path: re.Match[str]) -> Message:
    def text(group: str) -> str:
        return unquote(path[group].encode(errors="replace"))

    spec = messages.ModelSpec(name=text("name"))
    if path["version"]:
        spec.version.value = int(path["version"])
    elif path["label"]:
        spec.version_label = text("label")
    return spec


async def _infer(service: Service, request: web.Request, spec: Message, action: str) -> bytes:
    (api, method), limits = _INFERENCES[action], service.limits
    if (request.content_length or 0) > limits.request_bytes:
        raise web.HTTPRequestEntityTooLarge(limits.request_bytes, request.content_length or 0)
    seconds = limits.rest_seconds or None
    try:
        async with asyncio.timeout(None if request.content.is_eof() else seconds):
            body = await request.read()
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise InvalidInput("the request's body is cut short or wrongly encoded") from None
    plan = partial(method, body=body, limits=limits)
    return await service.infer(Inference(api, "REST", spec, len(body), plan), seconds)


def _json(message: Message) -> bytes:
    members = json_format.MessageToDict(
        message,
        always_print_fields_with_no_presence=True,
        preserving_proto_field_name=True,
        descriptor_pool=message.DESCRIPTOR.file.pool,
    )
    for packed in members.get("metadata", {}).values():
        del packed["@type"]
    return json.dumps(members).encode() + b"\n"
