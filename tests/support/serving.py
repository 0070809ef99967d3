"""Real servers on loopback, clients for them, and small models to serve."""

import asyncio
import contextlib
import http.client
import json
import socket
import threading
import time
from concurrent.futures import Future

import grpc
import numpy as np

from support.graph_defs import Graph
from tfbridge.formats import tensors
from tfbridge.serving import messages
from tfbridge.serving.config import Loading, ModelConfig
from tfbridge.serving.server import Server, Settings


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def eventually(condition):
    """The limit is only there to catch a hang."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def scaling(factor):
    """y = x * factor, for x of the shape [?, 1]."""
    g = Graph()
    x = g.placeholder("x", np.float32, (None, 1))
    weight = g.op("ReadVariableOp", g.variable("w", np.float32(factor)), dtype=np.float32)
    g.signature({"x": x}, {"y": g.op("Mul", x, weight)})
    return g


def publish(graph, base, number):
    """At once, as a rename does."""
    return graph.save(base / "unfinished").rename(base / str(number))


class Client:
    def __init__(self, grpc_port, rest_port):
        self.grpc_port, self.rest_port = grpc_port, rest_port
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{grpc_port}", options)

    def http(self, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.rest_port, 120)) as c:
            c.request("GET" if body is None else "POST", path, body, headers)
            reply = c.getresponse()
            return reply.status, reply.read()

    def rest(self, path, body=None):
        data = json.dumps(body) if isinstance(body, dict) else body
        status, text = self.http(f"/v1/models/{path}", data)
        return status, json.loads(text)

    def states(self, name="m"):
        listed = self.rest(name)[1].get("model_version_status", [])
        return {int(each["version"]): each["state"] for each in listed}

    def call(self, method, request, reply):
        service = "Model" if method.startswith(("GetModelS", "Handle")) else "Prediction"
        stub = self.channel.unary_unary(f"/tensorflow.serving.{service}Service/{method}")
        data = request if isinstance(request, bytes) else request.SerializeToString()
        return reply.FromString(stub(data, timeout=120))

    def predict(self, signature="", output_filter=(), **inputs):
        request = predict_request(signature, output_filter, **inputs)
        reply = self.call("Predict", request, messages.PredictResponse)
        return {name: tensors.to_array(each).tolist() for name, each in reply.outputs.items()}


def predict_request(signature="", output_filter=(), **inputs):
    return messages.PredictRequest(
        model_spec={"name": "m", "signature_name": signature},
        inputs={
            k: tensors.from_array(v) if isinstance(v, np.ndarray) else v for k, v in inputs.items()
        },
        output_filter=output_filter,
    )


def code_of(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


@contextlib.contextmanager
def serving(models, **settings):
    """In a thread of this process. `models` may be the base path of one, which is called `m`."""
    ports, started = free_ports(), Future()
    models = models if isinstance(models, list) else [ModelConfig("m", models)]
    settings.setdefault("loading", Loading(poll_seconds=0.02, tier="general"))

    async def run():
        try:
            server = Server(Settings(models, "127.0.0.1", *ports, **settings))
            async with server.running():
                started.set_result((server, asyncio.get_running_loop(), stop := asyncio.Event()))
                await stop.wait()
        except Exception as fault:
            started.set_exception(fault)

    thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
    thread.start()
    server, loop, stop = started.result()
    client = Client(*ports)
    client.server = server
    try:
        yield client
    finally:
        client.channel.close()
        loop.call_soon_threadsafe(stop.set)
        thread.join()
