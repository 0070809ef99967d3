"""Times `tfbridge serve` on loopback.

    python benchmarks/serving.py latency FOLDER [--calls N]
    python benchmarks/serving.py throughput FOLDER [--peers PYTHON] [--clients N] [--seconds S]

FOLDER has a SavedModel in `model/` and its inputs in `0.inputs.npz`. `latency` gives what the
server and its client add to the median call. `throughput` is for a text encoder: clients send one
sequence at a time, of 8 to 128 tokens. With `--peers`, a Python that has TensorFlow, the same
threads then call TensorFlow in their own process.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

SEQUENCES = 64
SETTLING_SECONDS = 2  # For what the first calls start in the background.


def median_ms(call, count):
    times = []
    for _ in range(count + count // 10):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-count:]) * 1e3


def latency(options):
    import serving_clients as clients

    import tfbridge

    model = options.folder / "model"
    inputs = {name: array[:1] for name, array in np.load(options.folder / "0.inputs.npz").items()}
    signature = tfbridge.load(model).signatures["serving_default"]
    alone = median_ms(lambda: signature(**inputs), options.calls)
    print(f"in process  {alone:.3f} ms")
    request = clients.predict_request(inputs)
    body = json.dumps({"inputs": {name: array.tolist() for name, array in inputs.items()}}).encode()
    with clients.server(model, *options.flag) as (_, grpc_port, rest_port):
        over_grpc, over_rest = clients.grpc_predict(grpc_port), clients.rest_predict(rest_port)
        settled = time.monotonic() + SETTLING_SECONDS
        while time.monotonic() < settled:
            assert over_rest(body)[0] == 200
            time.sleep(0.01)
        for name, call in (("gRPC", lambda: over_grpc(request)), ("REST", lambda: over_rest(body))):
            taken = median_ms(call, options.calls)
            print(f"{name:<12}{taken:.3f} ms, which adds {taken - alone:.3f} ms")


def sequences(folder):
    sample, rng = np.load(folder / "0.inputs.npz"), np.random.default_rng(0)
    return [
        {
            name: (np.ones(shape) if "mask" in name else rng.integers(1000, 9000, shape)).astype(
                sample[name].dtype
            )
            for name in sample
        }
        for shape in [(1, length) for length in rng.integers(8, 129, SEQUENCES)]
    ]


def report_rate(name, new_client, cpu_seconds, requests, options):
    list(map(new_client(), requests))  # One untimed round, so that every length has been seen.

    def client(number):
        call, order = new_client(), itertools.islice(itertools.cycle(requests), number * 7, None)
        answers = 0
        while time.perf_counter() - start < options.seconds:
            call(next(order))
            answers += 1
        return answers

    start, used = time.perf_counter(), cpu_seconds()
    with ThreadPoolExecutor(options.clients) as pool:
        total = sum(pool.map(client, range(options.clients)))
    rate, cost = total / (time.perf_counter() - start), (cpu_seconds() - used) / total * 1e3
    print(f"{name:<23}{rate:.1f} answers a second, each of {cost:.1f} ms of CPU time", flush=True)


def throughput(options):
    import psutil
    import serving_clients as clients

    requests = [clients.predict_request(each) for each in sequences(options.folder)]
    with clients.server(options.folder / "model", *options.flag) as (process, port, _):

        def cpu_seconds():
            return sum(psutil.Process(process.pid).cpu_times()[:2]) + time.process_time()

        new_client = partial(clients.grpc_predict, port)
        report_rate("tfbridge over gRPC", new_client, cpu_seconds, requests, options)
    if options.peers:
        same = [f"--clients={options.clients}", f"--seconds={options.seconds}"]
        subprocess.run([options.peers, __file__, "tensorflow", options.folder, *same], check=True)


def tensorflow(options):
    import tensorflow as tf

    loaded = tf.saved_model.load(str(options.folder / "model"))

    def call(arrays):
        outputs = loaded.signatures["serving_default"](**tf.nest.map_structure(tf.constant, arrays))
        return tf.nest.map_structure(np.asarray, outputs)

    requests = sequences(options.folder)
    report_rate("TensorFlow in process", lambda: call, time.process_time, requests, options)


def main():
    modes = {each.__name__: each for each in (latency, throughput, tensorflow)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--flag", action="append", default=[], help="for the server")
    options = parser.parse_args()
    modes[options.mode](options)


if __name__ == "__main__":
    main()
