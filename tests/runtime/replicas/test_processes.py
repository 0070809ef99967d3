"""Two processes on loopback."""

import contextlib
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from support.replicated import Replicated, training_step

import tfbridge
from tfbridge.cli import main

BATCH = np.arange(24, dtype=np.float32).reshape(8, 3) / 24
PATIENCE = 120

TRAIN_FOR_EVER = """
import sys, numpy, tfbridge
model, coordinator, number = sys.argv[1:]
tfbridge.join(coordinator, 2, int(number), timeout=30)
step = tfbridge.load(model, spread_batch=True).signatures["serving_default"]
x = numpy.zeros((8, 3), numpy.float32)
try:
    print(step(x), flush=True)
    while True:
        step(x)
except tfbridge.Error as error:
    print(error, flush=True)
"""


@contextlib.contextmanager
def two_processes(arguments):
    """`arguments` takes the coordinator and a process's number."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
    environment["JAX_NUM_CPU_DEVICES"] = "1"
    with contextlib.ExitStack() as stack:
        processes = []
        for number in "01":
            command = [sys.executable, *map(str, arguments(coordinator, number))]
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def test_two_commands_run_a_replicated_step_between_them(tmp_path):
    expected = training_step(tmp_path / "model", 4)[1](BATCH)["loss"]
    np.save(tmp_path / "x.npy", BATCH)

    def arguments(coordinator, number):
        run = ["-m", "tfbridge", "run", tmp_path / "model", "--input", f"x={tmp_path / 'x.npy'}"]
        peers = ["--coordinator", coordinator, "--num-processes", 2, "--process-id", number]
        return [*run, *peers, "--cpu-devices", 2, "-o", tmp_path / f"{number}.npz"]

    with two_processes(arguments) as processes:
        assert [each.wait(PATIENCE) for each in processes] == [0, 0]
    for number in "01":
        np.testing.assert_allclose(np.load(tmp_path / f"{number}.npz")["loss"], expected, 1e-5)


def test_each_process_is_the_host_of_its_own_replica(tmp_path, capfd):
    g, host = Replicated(), {"_xla_outside_compilation": "0"}
    x = g.placeholder("x", np.int32, (2,))
    with g.computation(2):
        text = g.op("AsString", g.op("Neg", g.share(x)), **host)
        said = g.op("PrintV2", g.op("ReduceJoin", text, g.constant(0), **host), **host)
        y = g.total(g.op("StringLength", text, after=[said], **host))
    g.load(tmp_path / "model", {"x": x}, {"y": g.each(y)})
    np.save(tmp_path / "x.npy", np.int32([4321, 876543]))

    def arguments(coordinator, number):
        run = ["-m", "tfbridge", "run", tmp_path / "model", "--input", f"x={tmp_path / 'x.npy'}"]
        peers = ["--coordinator", coordinator, "--num-processes", 2, "--process-id", number]
        return [*run, *peers, "-o", tmp_path / f"{number}.npz"]

    with two_processes(arguments) as processes:
        assert [each.wait(PATIENCE) for each in processes] == [0, 0]
    for number in "01":
        assert np.load(tmp_path / f"{number}.npz")["y"].tolist() == [[12], [12]]
    printed = capfd.readouterr().err
    assert (printed.count("-4321"), printed.count("-876543")) == (1, 1)


def lines_of(process):
    return (line for line in process.stdout if not line.startswith("[Gloo]") and line.strip())


def test_a_lost_peer_is_an_error(tmp_path):
    training_step(tmp_path, 0)
    with two_processes(lambda *peers: ["-c", TRAIN_FOR_EVER, tmp_path, *peers]) as (first, second):
        assert "loss" in next(lines_of(first))
        second.kill()
        assert "lost" in next(lines_of(first))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(("127.0.0.1", 2, 0), "HOST:PORT"), (("127.0.0.1:1234", 2, 2), "no process 2")],
)
def test_bad_arguments_are_refused_before_anything_is_opened(arguments, complaint):
    with pytest.raises(tfbridge.Error, match=complaint):
        tfbridge.join(*arguments)


def test_the_three_options_go_together(tmp_path, capsys):
    assert main(["run", str(tmp_path), "--num-processes", "2"]) == 1
    assert "together" in capsys.readouterr().err
