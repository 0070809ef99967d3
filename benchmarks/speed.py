"""Times tfbridge beside TensorFlow and OpenVINO: first answer, steady latency and peak memory.

    python benchmarks/speed.py FOLDER... --peers PYTHON [--batch N] [--json FILE]

Each FOLDER has a SavedModel in `model/` and its inputs in `0.inputs.npz`, as the zoo's have. Every
measurement is a process of its own, from NumPy arrays to NumPy arrays.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def ours(model, signature, inputs):
    import tfbridge

    return tfbridge.load(model).signatures[signature]


def tensorflow(model, signature, inputs, jit=False):
    import tensorflow as tf

    loaded = tf.saved_model.load(str(model))

    def traced(arrays):
        return loaded.signatures[signature](**arrays)

    step = tf.function(traced, jit_compile=True) if jit else traced
    return lambda **arrays: tf.nest.map_structure(
        np.asarray, step(tf.nest.map_structure(tf.constant, arrays))
    )


def openvino(model, signature, inputs):
    import openvino as ov

    core = ov.Core()
    network = core.read_model(model)
    network.reshape({name: array.shape for name, array in inputs.items()})
    compiled = core.compile_model(network, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda **arrays: compiled(arrays)


ENGINES = {
    "tfbridge": ours,
    "tfbridge-cached": ours,
    "tf": tensorflow,
    "tf-xla": lambda *arguments: tensorflow(*arguments, jit=True),
    "openvino": openvino,
}


def measure(job):
    folder = Path(job["folder"])
    inputs = dict(np.load(folder / job["inputs"]))
    if job["batch"]:
        inputs = {name: np.resize(x, (job["batch"], *x.shape[1:])) for name, x in inputs.items()}
    function = ENGINES[job["engine"]](folder / "model", job["signature"], inputs)
    function(**inputs)
    first, ticks = time.time() - job["since"], [time.perf_counter()]
    while len(ticks) < 5 or ticks[-1] - ticks[0] < job["seconds"]:
        function(**inputs)
        ticks.append(time.perf_counter())
    return {
        "first_s": first,
        "steady_ms": 1000 * float(np.median(np.diff(ticks))),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def in_new_process(python, job, cache):
    environment = os.environ | {"TFBRIDGE_CACHE_DIR": cache, "JAX_PLATFORMS": "cpu"}
    command = [python, __file__, "--job", json.dumps(job | {"since": time.time()})]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        return {"error": done.stderr.strip()[-100:]}
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--signature", default="serving_default")
    parser.add_argument("--inputs", default="0.inputs.npz")
    parser.add_argument("--batch", type=int, help="repeat the inputs' rows to this many")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--json", type=Path, help="write the figures here, for report.py")
    options = parser.parse_args()
    shared = {key: getattr(options, key) for key in ("signature", "inputs", "batch", "seconds")}
    figures = {}
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as cache:
            for engine in options.engines.split(","):
                python = sys.executable if ENGINES[engine] is ours else options.peers
                row = in_new_process(
                    python, shared | {"folder": str(folder), "engine": engine}, cache
                )
                figures.setdefault(folder.name, {})[engine] = row
                shown = row.get("error") or "  ".join(f"{k} {v:9.3f}" for k, v in row.items())
                print(f"{folder.name:18}{engine:17}{shown}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        print(json.dumps(measure(json.loads(sys.argv[2]))))
    else:
        main()
