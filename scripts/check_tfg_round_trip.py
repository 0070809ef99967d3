"""Takes models through the tfg dialect and back, and runs each at every step.

    python scripts/check_tfg_round_trip.py ZOO [NAME...]

ZOO has a folder for each model, with its `case.json` and its recorded calls. Without names, those
with control flow are taken. A step is a bare graph, so the model's own restore and init ops are run
first, as a TensorFlow session would.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import tfbridge
from tfbridge import cli
from tfbridge.formats.stored_model import open_model

CONTROL_FLOW = {"Switch", "If", "Case", "While", "StatelessIf", "StatelessCase", "StatelessWhile"}
STEPS = {
    "tfg.mlir": ["translate", "-graphdef-to-tfg"],
    "regions.mlir": ["opt", "-tfg-functional-to-region"],
    "functions.mlir": ["opt", "-tfg-region-to-functional"],
    "graph.pbtxt": ["translate", "-tfg-to-graphdef"],
}


def recorded(path):
    """Strings are stored in hex."""
    from_hex = np.vectorize(bytes.fromhex, otypes=[object])
    with np.load(path) as arrays:
        return {name: from_hex(x) if x.dtype.kind == "U" else x for name, x in arrays.items()}


def agrees(got, wanted, tolerance):
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return False
    if wanted.dtype.kind not in "fc" or not wanted.size:
        return np.array_equal(got, wanted)
    scale = np.sqrt(np.mean(np.abs(wanted) ** 2))
    return np.allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)


def restored(step, stored):
    model = tfbridge.load(step, allow_paths=[stored.folder])
    saver, assets = stored.meta_graph.saver_def, stored.assets
    if saver.restore_op_name and stored.variables:
        restore = model.prune([saver.filename_tensor_name], [], [saver.restore_op_name])
        restore(str(stored.folder / "variables" / "variables"))
    if stored.initializers:
        model.prune(list(assets), [], stored.initializers)(*map(str, assets.values()))
    return model


def first_difference(step, stored, folder, case):
    model = restored(step, stored)
    for number, call in enumerate(case["calls"]):
        inputs, wanted = (recorded(folder / f"{number}.{s}.npz") for s in ("inputs", "outputs"))
        feeds, fetches = list(inputs), list(wanted)
        if "signature" in call:
            signature = stored.signatures[call["signature"]]
            feeds = [signature.inputs[name].tensor for name in inputs]
            fetches = [signature.outputs[name].tensor for name in wanted]
        outputs = model.prune(feeds, fetches)(*inputs.values())
        for got, (name, expected) in zip(outputs, wanted.items(), strict=True):
            if not agrees(got, expected, case["tolerance"]):
                return f"call {number} gives another '{name}'"
    return None


def faults(folder, case, scratch):
    """For each step, its name and what is wrong with it, if anything."""
    source = folder / case["model"]
    stored = open_model(source)
    for name, command in STEPS.items():
        if cli.main([*command, str(source), "-o", str(scratch / name)]):
            yield name, "it cannot be written"
            return
        source = scratch / name
        try:
            yield name, first_difference(source, stored, folder, case)
        except tfbridge.Error as error:
            yield name, str(error)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*")
    given = parser.parse_args(arguments)
    cases = {p.parent.name: json.loads(p.read_text()) for p in given.zoo.glob("*/case.json")}
    names = given.names or sorted(n for n, case in cases.items() if CONTROL_FLOW & {*case["ops"]})
    if not names or not cases.keys() >= set(names):
        parser.error(f"{given.zoo} does not hold {', '.join(names) or 'a model with control flow'}")
    failed = False
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            for step, fault in faults(given.zoo / name, cases[name], Path(scratch)):
                print(f"{'FAIL' if fault else 'PASS':6}{name:26}{step} {fault or ''}", flush=True)
                failed |= bool(fault)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
