"""The methods, over both transports, and the refusal of bad requests."""

import gzip
import socket

import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support.serving import code_of, eventually, predict_request, publish, scaling, serving

from tfbridge.formats import protos, tensors
from tfbridge.runtime import background
from tfbridge.serving import messages
from tfbridge.serving.config import Batching, Limits

DTYPES = ["float16", "float32", "float64", "int8", "int64", "uint32", "bool", "complex64", "object"]
ONE = np.float32([[1]])


def model():
    g = scaling(2)
    for name in DTYPES:
        x = g.placeholder(name, np.dtype(name))
        g.signature({"x": x}, {"y": g.op("Identity", x)}, name)
    examples = g.placeholder("examples", object, (None,))
    none = g.constant(np.array([], object))
    parsed = g.op(
        "ParseExampleV2",
        *(examples, none, none, g.constant(["a", "b"]), none),
        [g.constant(np.float32([])), g.constant(np.float32([0]))],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[],
        ragged_split_types=[],
        dense_shapes=[(1,), (1,)],
    )
    total = g.op("AddV2", *parsed)
    g.signature({"inputs": examples}, {"outputs": total}, "sum")
    labels = g.op("AsString", total, precision=0)
    g.signature({"inputs": examples}, {"classes": labels, "scores": total}, "label")
    pairs = g.placeholder("pairs", np.float32, (None, 2))
    product = g.op("MatMul", pairs, g.constant([[1.0], [1.0]]))
    g.signature({"x": pairs}, {"y": product, "rank": g.op("Rank", pairs)}, "pairs")
    count = g.variable("count", np.float32(0))
    add = g.op("AssignAddVariableOp", count, g.constant(1.0))
    read = {"dtype": np.float32}
    reads = {
        "plain": g.op("ReadVariableOp", count, **read),
        "next": g.op("ReadVariableOp", count, after=[add], **read),
    }
    g.signature({}, reads, "count")
    return g


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    publish(model(), base := tmp_path_factory.mktemp("base"), 7)
    limits = Limits(request_bytes=1 << 20, tensor_bytes=1 << 20)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFBRIDGE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        with serving(base, limits=limits, metrics_path="/metrics") as running:
            yield running


@pytest.mark.parametrize(
    ("path", "body", "want"),
    [
        ("m:predict", {"instances": [[0.1], [2]]}, {"predictions": [[0.2], [4]]}),
        ("m/versions/7:predict", {"inputs": {"x": [[3]]}}, {"outputs": [[6]]}),
        ("m:predict", {"instances": [1, 2, 3]}, {"predictions": [2, 4, 6]}),
        ("m:predict", {"instances": [[1]] * 5000}, {"predictions": [[2]] * 5000}),
        ("m:predict", {"signature_name": "object", "inputs": [{"b64": "/w\n=="}, "[" * 99]}, {"outputs": [{"b64": "/w=="}, "[" * 99]}),
        ("m:regress", {"signature_name": "sum", "context": {"a": 1.0, "b": 5.0}, "examples": [{}, {"a": [0.5]}]}, {"results": [6, 5.5]}),
        ("m:classify", {"signature_name": "label", "examples": [{"a": 2.0}]}, {"results": [[["2", 2]]]}),
    ],
)  # fmt: skip
def test_rest_answers(client, path, body, want):
    assert client.rest(path, body) == (200, want)


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("none:predict", {"inputs": 1}, 404, "no model 'none'"),
        ("m/versions/8:predict", {"inputs": 1}, 404, "no version 8"),
        ("m/versions/8", None, 404, "no such version"),
        ("m/labels/new:predict", {"inputs": 1}, 400, "no label 'new'"),
        ("m:predict", None, 400, "not a request of this API"),
        ("m:predict", "[1]", 400, "JSON object"),
        ("m:predict", b'{"inputs": "\xff"}', 400, "not valid JSON"),
        ("m:predict", '{"inputs":' + "[" * 99999, 400, "32 levels"),
        ("m:predict", " " * (1 << 20) + "{}", 413, "larger than"),
        ("m:predict", {"instances": []}, 400, "empty"),
        ("m:predict", {"instances": [[1], ["x"]]}, 400, "has a string"),
        ("m:predict", {"instances": [[1], [None]]}, 400, "null"),
        ("m:predict", {"inputs": {"z": 1}}, 400, "no input 'z'"),
        ("m:predict", {"inputs": 1, "signature_name": "\ud800\x1b"}, 400, r"'\ud800\x1b'"),
        ("m:predict", {"inputs": [[1, 2, 3]], "signature_name": "pairs"}, 400, "is declared"),
        ("m:predict", {"instances": [[1, 2]], "signature_name": "pairs"}, 400, "same rows"),
        ("m:regress", {"examples": [{"a": 1.0}]}, 400, "is not for"),
        ("m:regress", {"signature_name": "sum", "examples": []}, 400, "no examples"),
        ("m:regress", {"signature_name": "sum", "examples": [{"a": [1, "b"]}]}, 400, "only numbers"),
        ("m:regress", {"signature_name": "sum", "examples": [{"a": 1 << 70}]}, 400, "cannot hold"),
        ("m:regress", {"signature_name": "sum", "examples": [{"b": 1.0}]}, 400, "'a'"),
    ],
    ids=lambda value: str(value)[:30].encode("ascii", "replace").decode(),
)  # fmt: skip
def test_rest_refusals(client, path, body, status, words):
    got, reply = client.rest(path, body)
    assert (got, list(reply)) == (status, ["error"])
    assert words in reply["error"]


def test_a_compressed_body_is_limited_by_its_full_size(client):
    def post(text):
        headers = {"Content-Encoding": "gzip"}
        return client.http("/v1/models/m:predict", gzip.compress(text), **headers)[0]

    assert (post(b'{"inputs": [[1]]}'), post(b" " * (2 << 20))) == (200, 413)


@pytest.mark.parametrize("dtype", DTYPES)
def test_replies_list_every_value(client, dtype):
    x = np.array([b"a", b"", b"a"] if dtype == "object" else [0, 1, 0], dtype)
    y = client.call("Predict", predict_request(dtype, x=x), messages.PredictResponse).outputs["y"]
    assert not y.tensor_content
    np.testing.assert_array_equal(tensors.to_array(y), x, strict=True)


@pytest.mark.parametrize(
    "x",
    [
        np.float64([[1]]),
        protos.TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": 1 << 40}]}),
        protos.TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": 1 << 40}, {}]}),
        protos.TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": -1}]}),
        protos.TensorProto(dtype="DT_FLOAT", tensor_content=b"abc"),
        protos.TensorProto(dtype=77),
        protos.TensorProto(),
    ],
)
def test_bad_tensors(client, x):
    assert code_of(client.predict, x=x) == "INVALID_ARGUMENT"


def test_a_repeated_string_counts_each_time(client):
    x = np.broadcast_to(np.array(b"a" * 9999, object), [9999])
    assert code_of(client.predict, "object", x=x) == "INVALID_ARGUMENT"


def test_bad_messages(client):
    codes = [
        code_of(client.call, "Predict", data, messages.PredictResponse)
        for data in (b"\xff", b"", bytes(2 << 20), messages.PredictRequest(model_spec={"name": "é" * 99999}))
    ]  # fmt: skip
    assert codes == ["INVALID_ARGUMENT", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "NOT_FOUND"]


def test_an_output_that_is_filtered_out_writes_nothing(client):
    got = [client.predict("count", [name]) for name in ("plain", "plain", "next", "plain")]
    assert got == [{"plain": 0}, {"plain": 0}, {"next": 1}, {"plain": 1}]


def test_multi_inference(client):
    def ask(*pairs):
        tasks = [
            {"model_spec": {"name": "m", "signature_name": s}, "method_name": f"tensorflow/serving/{m}"}
            for s, m in pairs
        ]  # fmt: skip
        example = {"features": {"feature": {"a": {"float_list": {"value": [3]}}}}}
        input = {"example_list": {"examples": [example]}}
        request = messages.MultiInferenceRequest(tasks=tasks, input=input)
        return client.call("MultiInference", request, messages.MultiInferenceResponse).results

    first, second = ask(("sum", "regress"), ("label", "classify"))
    assert first.regression_result.regressions[0].value == 3
    assert second.classification_result.classifications[0].classes[0].label == "3"
    assert code_of(ask, ("sum", "regress"), ("sum", "regress")) == "INVALID_ARGUMENT"
    assert code_of(ask, ("sum", "predict")) == "UNIMPLEMENTED"


def test_metadata_and_health(client):
    reply = client.rest("m/metadata")[1]
    assert reply["model_spec"] == {"name": "m", "signature_name": "", "version": "7"}
    assert reply["metadata"]["signature_def"]["signature_def"]["sum"]["inputs"]["inputs"]["dtype"] == "DT_STRING"  # fmt: skip
    answer = health_pb2_grpc.HealthStub(client.channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING


def test_reloading_is_off(client):
    request = messages.ReloadConfigRequest(config={"model_config_list": {}})
    reply = messages.ReloadConfigResponse
    assert code_of(client.call, "HandleReloadConfigRequest", request, reply) == "PERMISSION_DENIED"


def test_metrics_hold_no_text_of_a_request(client):
    client.rest("stranger:predict", {"inputs": 1})
    client.predict(x=ONE)
    text = client.http("/metrics")[1].decode()
    assert ':tensorflow:serving:request_count{model_name="m",status="OK"}' in text
    assert "stranger" not in text


def test_stalled_clients_hold_no_worker(client):
    stalled = [socket.create_connection(("127.0.0.1", client.rest_port)) for _ in range(64)]
    for each in stalled:
        each.sendall(b"POST /v1/models/m:predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
    assert client.rest("m:predict", {"inputs": [[1]]}) == (200, {"outputs": [[2]]})
    for each in stalled:
        each.close()


def prove_independence(client):
    """Until then, no call waits for company."""
    client.rest("m:predict", {"inputs": [[1]]})
    background.wait()


def test_a_call_that_waits_too_long_is_refused(tmp_path):
    publish(scaling(2), tmp_path, 1)
    limits = Limits(rest_seconds=0.01, grpc_seconds=0.01)
    with serving(tmp_path, batching=Batching(timeout_seconds=9999), limits=limits) as client:
        prove_independence(client)
        assert client.rest("m:predict", {"inputs": [[1]]})[0] == 504
        assert code_of(client.predict, x=ONE) == "DEADLINE_EXCEEDED"


def test_a_full_queue_refuses_until_its_caller_vanishes(tmp_path):
    publish(scaling(2), tmp_path, 1)
    settings = {"batching": Batching(2, 9999), "limits": Limits(queued_requests=1, rest_seconds=0)}
    body = b'{"inputs": [[1]]}'
    head = b"POST /v1/models/m:predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(
        body
    )
    with serving(tmp_path, metrics_path="/metrics", **settings) as client:
        prove_independence(client)
        with socket.create_connection(("127.0.0.1", client.rest_port)) as waiting:
            waiting.sendall(head + body)
            eventually(lambda: b"queued_requests 1" in client.http("/metrics")[1])
            assert client.rest("m:predict", body)[0] == 429
            assert code_of(client.predict, x=ONE) == "RESOURCE_EXHAUSTED"
        eventually(lambda: client.rest("m:predict", {"inputs": [[1], [2]]})[0] == 200)
