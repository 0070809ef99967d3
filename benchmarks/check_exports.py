"""Checks `as_jax()` and `tfbridge compile` on whole models.

    python benchmarks/check_exports.py ZOO [gradients] [open] [weights] [iree] [iree-open]

`gradients` needs TensorFlow, and the last two need iree-compile and iree-run-module on the PATH.
Each is skipped without. An error is the largest |got - expected| / (|expected| + RMS of
expected).
"""

import argparse
import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import tfbridge
from tfbridge import cli

EXAMPLE = Path(__file__).parents[1] / "examples" / "shapes"
# Of a gradient's norm. TensorFlow's own for MobileNetV2 moves by 3e-3 if its input moves by an ulp.
GRADIENT_TOLERANCE = 1e-2
WITH_JAX_ALONE = """
import pathlib, sys
sys.modules.update(tfbridge=None, tensorflow=None)
import numpy, run_exported
program, inputs, outputs = sys.argv[1:]
numpy.savez(outputs, *run_exported.run(pathlib.Path(program), list(numpy.load(inputs).values())))
"""


class Case:
    def __init__(self, folder, scratch):
        self.folder, self.scratch = folder, scratch
        self.facts = json.loads((folder / "case.json").read_text())
        self.path = folder / self.facts["model"]
        self.signature = tfbridge.load(self.path).signatures["serving_default"]

    def recorded(self, call, side):
        """In the signature's order."""
        arrays = np.load(self.folder / f"{call}.{side}.npz")
        return {name: arrays[name] for name in getattr(self.signature, side)}

    def compile(self, name, *flags):
        program = self.scratch / name
        if cli.main(["compile", str(self.path), "-o", str(program), *flags]):
            sys.exit(f"cannot compile {self.path}")
        return program

    def shape_flags(self):
        inputs = self.recorded(0, "inputs")
        return [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]

    def outcome(self, call, outputs):
        errors = [
            np.max(np.abs(got - wanted) / (np.abs(wanted) + np.sqrt(np.mean(wanted**2))))
            if (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            else np.inf
            for got, wanted in zip(outputs, self.recorded(call, "outputs").values(), strict=True)
        ]
        shape = next(iter(self.recorded(call, "inputs").values())).shape
        return f"at {list(shape)}", np.max(errors), self.facts["tolerance"]

    def run_with_jax_alone(self, program, call):
        inputs, outputs = self.scratch / "inputs.npz", self.scratch / "outputs.npz"
        np.savez(inputs, *self.recorded(call, "inputs").values())
        command = [sys.executable, "-c", WITH_JAX_ALONE, program, inputs, outputs]
        subprocess.run(command, cwd=EXAMPLE, check=True)
        results = list(np.load(outputs).values())  # New values of variables come last.
        return self.outcome(call, results[: len(self.signature.outputs)])


def gradients(case):
    """Of a random weighting of the outputs. The error is the worst variable's, by its norm."""
    import tensorflow as tf

    inputs, rng = case.recorded(0, "inputs"), np.random.default_rng(0)
    factors = {
        name: rng.normal(size=each.shape).astype(each.dtype)
        for name, each in case.recorded(0, "outputs").items()
    }
    saved = tf.saved_model.load(str(case.path))
    reference = saved.signatures["serving_default"]
    with tf.GradientTape() as tape:
        outputs = reference(**{name: tf.constant(each) for name, each in inputs.items()})
        total = sum(tf.reduce_sum(outputs[name] * factors[name]) for name in factors)
    variables = reference.trainable_variables
    function, params = case.signature.as_jax()

    def loss(params):
        return sum(
            (each * factors[name]).sum() for name, each in function(params, **inputs).items()
        )

    ours, pairs = jax.jit(jax.grad(loss))(params), []
    for variable, theirs in zip(variables, tape.gradient(total, variables), strict=True):
        name = variable.name.removesuffix(":0")
        if theirs is not None or name in ours:
            theirs = tf.zeros_like(variable) if theirs is None else tf.convert_to_tensor(theirs)
            pairs.append((np.asarray(ours[name]), theirs.numpy()))
    # Some gradients, such as that of a bias before a softmax, are zero but for rounding.
    floor = 1e-4 * max(np.linalg.norm(theirs) for _, theirs in pairs)
    errors = [np.linalg.norm(a - b) / (np.linalg.norm(b) + floor) for a, b in pairs]
    yield f"of {len(pairs)} variables", np.max(errors), GRADIENT_TOLERANCE


def open_sizes(case):
    program = case.compile("open.mlirbc")
    for call in range(len(case.facts["calls"])):
        yield case.run_with_jax_alone(program, call)


def weights(case):
    program = case.compile("fixed.mlir", "--weights=safetensors", *case.shape_flags())
    yield case.run_with_jax_alone(program, 0)


def iree(case):
    yield from run_in_iree(case, case.compile("fixed.mlirbc", *case.shape_flags()), [0])


def iree_open(case):
    yield from run_in_iree(case, case.compile("open.mlirbc"), range(len(case.facts["calls"])))


def run_in_iree(case, program, calls):
    built = program.with_suffix(".vmfb")
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    subprocess.run(
        ["iree-compile", *target, "--iree-llvmcpu-target-cpu=host", program, "-o", built],
        check=True,
    )
    inputs, output = case.scratch / "input.npy", case.scratch / "output.npy"
    flags = [f"--module={built}", "--function=main", f"--input=@{inputs}", f"--output=@{output}"]
    for call in calls:
        np.save(inputs, *case.recorded(call, "inputs").values())
        subprocess.run(["iree-run-module", "--device=local-task", *flags], check=True)
        yield case.outcome(call, [np.load(output)])


OPEN_MODELS = [
    *("resnet50", "mobilenet_v2", "minilm"),
    *("lstm_classifier", "bigru_tagger", "bilstm_gru_keras2"),
    *("jax2tf_attention", "keras_jax_cnn"),
]
CHECKS = {
    "gradients": (gradients, ["tiny_mlp", "mobilenet_v2", "minilm", "lstm_classifier"]),
    "open": (open_sizes, OPEN_MODELS),
    "weights": (weights, ["resnet50"]),
    "iree": (iree, ["mobilenet_v2"]),
    "iree-open": (iree_open, ["tiny_mlp"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("zoo", type=Path)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check {', '.join(unknown)}")
    lacking = {
        "gradients": not importlib.util.find_spec("tensorflow"),
        "iree": not (shutil.which("iree-compile") and shutil.which("iree-run-module")),
    }
    passed = True
    for name in options.checks or CHECKS:
        check, models = CHECKS[name]
        if lacking.get(name.removesuffix("-open")):
            print(f"SKIP {name}: what it needs is not installed")
            continue
        for model in models:
            with tempfile.TemporaryDirectory() as scratch:
                for what, error, limit in check(Case(options.zoo / model, Path(scratch))):
                    verdict = "PASS" if error <= limit else "FAIL"
                    print(f"{verdict} {name} {model} {what}: error {error:.1e}", flush=True)
                    passed &= verdict == "PASS"
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
