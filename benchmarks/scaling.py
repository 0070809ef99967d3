"""How time and memory grow with a graph's size, its weights and the number of calls.

    python benchmarks/scaling.py layers 100 1000
    python benchmarks/scaling.py gigabytes 3
    python benchmarks/scaling.py calls 100000

Each figure comes from a fresh process with no cache. It needs Linux, for the peak of memory.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.graph_defs import Graph

import tfbridge

WIDE = 4096  # A square matrix of 64 MiB.


def build(folder, layers, width):
    g, rng = Graph(), np.random.default_rng(0)
    h = x = g.placeholder("x", np.float32, (None, width))
    w = rng.standard_normal((width, width), np.float32) / np.float32(width**0.5)
    for n in range(layers):
        weight, bias = (
            g.op("ReadVariableOp", g.variable(f"{name}{n}", value), dtype=np.float32)
            for name, value in (("w", w), ("b", w[0]))
        )
        h = g.op("Tanh", g.op("BiasAdd", g.op("MatMul", h, weight), bias))
    g.signature({"x": x}, {"y": h})
    g.save(folder)


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) >> 10 for line in lines if line.startswith(field))


def measure(folder, width, calls):
    serve = tfbridge.load(folder).signatures["serving_default"]
    serve(x := np.ones((1, width), np.float32))
    print(f"  first answer: {time.process_time():.1f} s of CPU, peak {megabytes('VmHWM')} MiB")
    for done in range(1, calls + 1):
        serve(x)
        if done % max(calls // 4, 1) == 0:
            print(f"  after {done} calls: {megabytes('VmRSS')} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("unit", choices=["layers", "gigabytes", "calls"])
    parser.add_argument("counts", type=int, nargs="+")
    options = parser.parse_args()
    os.environ["TFBRIDGE_CACHE_MB"] = "0"
    for count in options.counts:
        print(count, options.unit, flush=True)
        shapes = {"layers": (count, 32, 0), "gigabytes": (16 * count, WIDE, 0)}
        layers, width, calls = shapes.get(options.unit, (2, 32, count))
        with tempfile.TemporaryDirectory() as folder:
            build(folder, layers, width)
            spawning = multiprocessing.get_context("spawn")
            process = spawning.Process(target=measure, args=(folder, width, calls))
            process.start()
            process.join()
