"""The zoo's `host` models: latency beside TensorFlow's, and growth over varied requests.

python benchmarks/host_models.py ZOO --tensorflow PYTHON

Each engine runs in a process of its own, NumPy in and NumPy out, with an empty compilation cache.
They take turns of a tenth of a second, so that a drift in the machine's speed slows both alike.
The detector takes one picture at a time, so it has no batch of 256.
"""

import argparse
import contextlib
import json
import os
import resource
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BATCHES = {"text_classifier": (1, 256), "recommender": (1, 256), "detector": (1,)}
MILESTONES = (100, 250, 500, 1000)
TURN_S = 0.1
WORDS = ["the", "a", "quick", "film", "was", "good", "café,", "unheard-of", "GREAT", "plot!"]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def example(rng):
    history = rng.integers(0, 200, rng.integers(0, 12)).tolist()
    features = {
        b"user": field(1, field(1, b"user%d" % rng.integers(1000))),
        b"age": field(2, field(1, struct.pack("<f", rng.uniform(10, 80)))),
        b"history": field(3, field(1, b"".join(map(varint, history)))),
    }
    return field(1, b"".join(field(1, field(1, k) + field(2, v)) for k, v in features.items()))


def request(name, rng, batch):
    """With no batch size, it also draws that, and the size of the picture."""
    if name == "detector":
        size = (120, 160) if batch else rng.integers(40, 300, 2)
        image = rng.integers(0, 256, (*size, 3), np.uint8)
        return {"image": image, "threshold": np.float32(0.6 if batch else rng.uniform(0.4, 1))}
    rows = range(batch or rng.integers(1, 257))
    if name == "recommender":
        return {"examples": np.array([example(rng) for _ in rows], object)}
    texts = [" ".join(rng.choice(WORDS, rng.integers(3, 20))).encode() for _ in rows]
    return {"text": np.array(texts, object)}


def load(engine, path):
    if engine == "tfbridge":
        import tfbridge

        serve = tfbridge.load(path).signatures["serving_default"]
        return lambda inputs: serve(**inputs)
    import tensorflow as tf

    model = tf.saved_model.load(str(path))

    def call(inputs):
        tensors = {name: tf.constant(each) for name, each in inputs.items()}
        outputs = model.signatures["serving_default"](**tensors)
        return {name: each.numpy() for name, each in outputs.items()}

    return call


def serve_turns(engine, zoo):
    """For each case named on standard input, prints the seconds that the calls of a turn took."""
    calls = {name: load(engine, zoo / name / "model") for name in BATCHES}
    for line in sys.stdin:
        name, batch = json.loads(line)
        inputs, times = request(name, np.random.default_rng(0), batch), []
        calls[name](inputs)
        deadline = time.perf_counter() + TURN_S
        while (start := time.perf_counter()) < deadline:
            calls[name](inputs)
            times.append(time.perf_counter() - start)
        print(json.dumps(times), flush=True)


def take_turn(engine, case):
    print(json.dumps(case), file=engine.stdin, flush=True)
    return json.loads(engine.stdout.readline())


def growth(folder):
    import jax.monitoring

    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    call, rng = load("tfbridge", folder / "model"), np.random.default_rng(0)
    for number in range(1, MILESTONES[-1] + 1):
        call(request(folder.name, rng, None))
        if number in MILESTONES:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            count = sum(name.endswith("backend_compile_duration") for name in events)
            yield number, f"{count} / {peak} MB"


@contextlib.contextmanager
def child(python, zoo, task, script=__file__):
    command = [python, script, zoo, "--task", task]
    with tempfile.TemporaryDirectory() as cache:
        settings = {"TFBRIDGE_CACHE_DIR": cache, "JAX_PLATFORMS": "cpu", "NO_GCE_CHECK": "true"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | settings, **pipes) as process:
            yield process


def report_latency(options):
    pythons = {"tfbridge": sys.executable, "tensorflow": options.tensorflow}
    print(f"{'Steady latency, ms':28}{'tfbridge':>12}{'TensorFlow':>12}{'ratio':>12}")
    with contextlib.ExitStack() as stack:
        engines = [
            stack.enter_context(child(python, options.zoo, engine))
            for engine, python in pythons.items()
            if python
        ]
        times = {(name, n): [[] for _ in engines] for name in BATCHES for n in BATCHES[name]}
        for _ in range(options.turns):
            for case, by_engine in times.items():
                for engine, taken in zip(engines, by_engine, strict=True):
                    taken += take_turn(engine, case)
    for (name, batch), by_engine in times.items():
        ours, *theirs = (1000 * statistics.median(each) for each in by_engine)
        other = "".join(f"{each:12.2f}{ours / each:12.2f}" for each in theirs)
        print(f"{f'{name}, batch {batch}':28}{ours:12.2f}{other}", flush=True)


def report_growth(zoo):
    print(f"\n{'Compilations / peak after':28}" + "".join(f"{n:>14,}" for n in MILESTONES))
    for name in BATCHES:
        with child(sys.executable, zoo, name) as process:
            figures = json.load(process.stdout).values()
        print(f"{name:28}" + "".join(f"{each:>14}" for each in figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--tensorflow", metavar="PYTHON", help="a Python that has TensorFlow")
    parser.add_argument("--turns", type=int, default=20, help="for each engine and case")
    parser.add_argument("--task", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.task in BATCHES:
        print(json.dumps(dict(growth(options.zoo / options.task))))
    elif options.task:
        serve_turns(options.task, options.zoo)
    else:
        report_latency(options)
        report_growth(options.zoo)


if __name__ == "__main__":
    main()
