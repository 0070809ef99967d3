"""Fuzzes MLIR text, or small graphs, for any failure that is not a `tfbridge.Error`.

    pip install atheris
    python scripts/fuzz.py mlir -max_total_time=120 [CORPUS_FOLDER]
    python scripts/fuzz.py graph -max_total_time=120

Other arguments go to libFuzzer. It prints one input for each line that fails, and goes on.
"""

import argparse
import logging
import os
import random
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
os.environ |= {"JAX_PLATFORMS": "cpu", "TFBRIDGE_CACHE_MB": "0"}


def reporting(target):
    seen = set()

    def run(data):
        try:
            target(data)
        except Exception as fault:
            frames = traceback.extract_tb(fault.__traceback__)
            ours = [each for each in frames if "tfbridge" in Path(each.filename).parts][-3:]
            place = tuple((each.filename, each.lineno) for each in ours)
            if place not in seen:
                seen.add(place)
                print("FAILED", repr(fault)[:200], "on", data, flush=True)
                print(*traceback.format_list(ours), sep="", flush=True)

    return run


def fuzz_mlir(flags):
    with atheris.instrument_imports(include=["tfbridge"]):
        from support import fuzzing

        samples = fuzzing.mlir_samples()  # Loads the dialects.

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        if rng.random() < 0.1:
            return atheris.Mutate(data, max_size)
        text = data.decode(errors="replace") if rng.random() < 0.7 else rng.choice(samples)
        return fuzzing.mutated_mlir(text, rng).encode()[:max_size]

    target = reporting(lambda data: fuzzing.accepts_mlir(data.decode(errors="replace")))
    atheris.Setup([sys.argv[0], "-max_len=4000", *flags], target, custom_mutator=mutate)
    atheris.Fuzz()


def fuzz_graphs(flags):
    from support import fuzzing

    names = fuzzing.runnable_ops()

    def target(data):
        name, seed = data.decode().split()
        rng = random.Random(int(seed))
        fuzzing.runs_graph(name, rng, Path(folder))
        fuzzing.runs_mutated_model(rng, Path(folder))

    def draw(data, max_size, seed):
        return f"{random.Random(seed).choice(names)} {seed}".encode()

    run = reporting(target)
    with tempfile.TemporaryDirectory() as folder:
        guarded = atheris.instrument_func(lambda data: b" " in data and run(data) and None)
        atheris.Setup([sys.argv[0], *flags], guarded, custom_mutator=draw)
        atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("target", choices=["mlir", "graph"])
    arguments, flags = parser.parse_known_args()
    logging.disable()
    {"mlir": fuzz_mlir, "graph": fuzz_graphs}[arguments.target](flags)
