import itertools
import logging
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import trustme
from support import processes
from support.serving import Client, code_of, eventually, free_ports, publish, scaling, serving

from tfbridge import cli
from tfbridge.serving import config
from tfbridge.serving.status import OneLineFormatter


@pytest.mark.parametrize(
    ("arguments", "text", "words"),
    [
        ("", "", "name what to serve"),
        ("m --platform_config_file=a", "", "does not support --platform_config_file"),
        ("m --rest_api_enable_cors_support", "", "does not support --rest_api_enable_cors_support"),
        ("--model_base_path=gs://bucket/m", "", "has a URL"),
        ("--model_base_path=none --rest_api_num_threads=4", "", "cannot list the versions"),
        ("--grpc_max_threads 4 --model_base_path=none", "", "cannot list the versions"),
        ("--enable_batching m --batching_parameters_file=f", "pad_variable_length_inputs: true", "pad_variable"),
        ("m --batching_parameters_file=f", "", "needs --enable_batching"),
        ("--model_config_file=f", "model_config_list { config { logging_config {} } }", "logging_config"),
        ("m --ssl_config_file=f", "server_key: 'a' server_cert: 'b' client_verify: true", "custom_ca"),
    ],
)  # fmt: skip
def test_refusals(arguments, text, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f").write_text(text)
    assert cli.main(["serve", *arguments.split()]) == 1
    assert words in capsys.readouterr().err


def test_loading_alone_fills_the_cache(tmp_path, private_cache):
    assert cli.main(["serve", str(scaling(2).save(tmp_path)), "--load_only"]) == 0
    assert any(each.is_file() for each in private_cache.rglob("*"))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_sigterm_finishes_the_calls_in_flight(tmp_path):
    """The call waits for its batch to fill, so it is surely in flight."""
    (tmp_path / "b").write_text("batch_timeout_micros { value: 2000000 }")
    (tmp_path / "p").write_text("prometheus_config { enable: true path: '/metrics' }")
    client, tries = Client(*free_ports()), itertools.count()
    process = processes.start(
        *("serve", scaling(2).save(tmp_path / "m"), f"--port={client.grpc_port}"),
        *(f"--rest_api_port={client.rest_port}", f"--monitoring_config_file={tmp_path / 'p'}"),
        *("--enable_batching", f"--batching_parameters_file={tmp_path / 'b'}"),
    )
    try:
        eventually(lambda: is_listening(client.rest_port) or process.poll() is not None)
        with ThreadPoolExecutor() as pool:
            calls = [pool.submit(client.rest, "m:predict", {"inputs": [[1]]})]
            while b"tfbridge_queued_requests 1" not in client.http("/metrics")[1]:
                if calls[0].done():  # It ran at once, as the proof of independence was not made.
                    assert calls[0].result()[0] == 200 and next(tries) < 100_000
                    calls = [pool.submit(client.rest, "m:predict", {"inputs": [[1]]})]
            calls.append(pool.submit(client.predict, x=np.float32([[2]])))
            queued = b"tfbridge_queued_requests 2"
            eventually(lambda: queued in client.http("/metrics")[1] or calls[0].done())
            process.send_signal(signal.SIGTERM)
        assert [each.result() for each in calls] == [(200, {"outputs": [[2]]}), {"y": [[4]]}]
    except BaseException:
        process.kill()
        raise
    finally:
        status, _, messages = processes.finish(process)
    assert (status, "Traceback" in messages) == (0, False)
    assert f"on 127.0.0.1:{client.grpc_port}" in messages


def test_tls_admits_only_known_clients(tmp_path):
    authority = trustme.CA()
    ours, theirs = authority.issue_cert("127.0.0.1"), authority.issue_cert("client.test")
    root = authority.cert_pem.bytes()
    fields = {"server_key": ours.private_key_pem, "server_cert": ours.cert_chain_pems[0]}
    text = "".join(f"{name}: {pem.bytes().decode()!r} " for name, pem in fields.items())
    (tmp_path / "tls").write_text(f"{text} custom_ca: {root.decode()!r} client_verify: true")
    publish(scaling(2), tmp_path, 1)
    with serving(tmp_path, tls=config.read_tls(tmp_path / "tls")) as client:
        codes = [code_of(client.predict, x=np.float32([[1]]))]
        for pair in ([], [theirs.private_key_pem.bytes(), theirs.cert_chain_pems[0].bytes()]):
            credentials = grpc.ssl_channel_credentials(root, *pair)
            options = [("grpc.enable_http_proxy", 0)]
            client.channel.close()
            client.channel = grpc.secure_channel(
                f"127.0.0.1:{client.grpc_port}", credentials, options
            )
            codes.append(code_of(client.predict, x=np.float32([[1]])))
    assert codes == ["UNAVAILABLE", "UNAVAILABLE", "OK"]


def test_text_stays_on_its_line_of_the_log():
    record = logging.makeLogRecord({"msg": "a\nINFO b\x1b[2J"})
    assert OneLineFormatter().format(record) == r"a\nINFO b\x1b[2J"
