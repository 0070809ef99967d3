"""How `tfbridge opt` starts and scales, as ratios within one run.

python benchmarks/opt.py [--tensorflow PYTHON]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tfbridge.compiler.pipelines  # noqa: F401
from tfbridge import ir

T = "tensor<4xf32>"
OPS = ("AddV2", "Mul", "Sub", "Maximum")
SIZES = (10_000, 100_000)
TENSORFLOW = """import sys, tensorflow as tf
print(tf.mlir.experimental.run_pass_pipeline(open(sys.argv[1]).read(), "canonicalize", False))"""


def function(name, lines):
    body = "\n".join(lines)
    return (
        f"func.func @{name}(%x: {T}, %v0: {T}) -> {T} {{\n{body}\nreturn %v{len(lines)} : {T}\n}}\n"
    )


def chain(count, name="main"):
    lines = [f'%v{n + 1} = "tf.{OPS[n % 4]}"(%v{n}, %x) : ({T}, {T}) -> {T}' for n in range(count)]
    return function(name, lines)


def wide(count):
    lines = [
        f'%v{n} = "tf.LeakyRelu"(%x) {{alpha = {n}.5 : f32}} : ({T}) -> {T}'
        for n in range(1, count)
    ]
    terms = ", ".join(f"%v{n}" for n in range(count))
    return function(
        "main", [*lines, f'%v{count} = "tf.AddN"({terms}) : ({", ".join([T] * count)}) -> {T}']
    )


def many_functions(count):
    names = [f"f{n}" for n in range(count // 10)]
    calls = [
        f'%v{n + 1} = "tf.PartitionedCall"(%x, %v{n}) {{f = @{name}}} : ({T}, {T}) -> {T}'
        for n, name in enumerate(names)
    ]
    return "".join(chain(8, name) for name in names) + function("main", calls)


def best_of(repeats, action):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def process(text):
    module = ir.parse_module(text)
    ir.run_pipeline(module, "tf-standard-pipeline")
    ir.to_text(module)


def report_scaling():
    process(chain(10))  # Loads the passes.
    for make in (chain, wide, many_functions):
        small, large = (best_of(2, lambda text=make(size): process(text)) for size in SIZES)  # noqa: B008
        print(f"{make.__name__:16}{small:6.2f} s{large:8.2f} s   ratio {large / small:.1f}")


def report_start(tensorflow_python):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "small.mlir")).write_text(chain(97))
        # Both sides get compiled bytecode, as they have once installed.
        environment = {"PYTHONPYCACHEPREFIX": str(Path(tempfile.gettempdir(), "opt-bytecode"))}
        environment = os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""}

        def seconds(*command):
            options = {"env": environment, "capture_output": True, "check": True}
            return best_of(5, lambda: subprocess.run([*command, path], **options))

        ours = seconds(sys.executable, "-m", "tfbridge", "opt", "-canonicalize")
        theirs = seconds(tensorflow_python, "-c", TENSORFLOW)
    print(f"start           {ours:6.2f} s, TensorFlow {theirs:.2f} s   ratio {ours / theirs:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorflow", metavar="PYTHON", help="also compare start-up with this")
    if python := parser.parse_args().tensorflow:
        report_start(python)
    report_scaling()
