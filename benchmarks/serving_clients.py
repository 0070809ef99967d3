"""A `tfbridge serve` process on loopback, and clients for it."""

import contextlib
import http.client
import socket
import subprocess
import sys
import time

import grpc

from tfbridge.formats import tensors
from tfbridge.serving import messages

HOST = "127.0.0.1"


@contextlib.contextmanager
def server(model, *flags):
    """Yields the process and its gRPC and REST ports. The model is called `m`."""
    with socket.create_server((HOST, 0)) as a, socket.create_server((HOST, 0)) as b:
        ports = a.getsockname()[1], b.getsockname()[1]
    named = ["--model_name=m", f"--port={ports[0]}", f"--rest_api_port={ports[1]}"]
    process = subprocess.Popen([sys.executable, "-m", "tfbridge", "serve", model, *named, *flags])
    try:
        deadline = time.monotonic() + 300
        while not _is_listening(ports[1]):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit("the server did not start")
            time.sleep(0.1)
        yield process, *ports
    finally:
        process.terminate()
        process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def grpc_predict(port):
    """A function from a request's bytes to the reply, on a connection of its own."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    stub = grpc.insecure_channel(f"{HOST}:{port}", options).unary_unary(
        "/tensorflow.serving.PredictionService/Predict",
        response_deserializer=messages.PredictResponse.FromString,
    )
    return lambda data: stub(data, timeout=60)


def rest_predict(port):
    """A function from a request's body to the status and the body of the reply."""
    connection = http.client.HTTPConnection(HOST, port, timeout=60)

    def post(body):
        connection.request("POST", "/v1/models/m:predict", body)
        reply = connection.getresponse()
        return reply.status, reply.read()

    return post


def predict_request(arrays):
    inputs = {name: tensors.from_array(array) for name, array in arrays.items()}
    return messages.PredictRequest(model_spec={"name": "m"}, inputs=inputs).SerializeToString()
