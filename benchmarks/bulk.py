"""The peak memory and the speed of `tfbridge run` on 100,000 and 1,000,000 rows, in each format.

    python benchmarks/bulk.py

Each figure comes from a fresh process with no cache, and with no --batch-size. The peak is that of
the largest process. It exits with 1 if a ratio is over 1.2. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.graph_defs import Graph

from tfbridge.formats.checkpoint.checksum import checksum_bytes

SIZES = 100_000, 1_000_000
MOST_GROWTH = 1.2
WIDTH, BLOCK = 16, 1000
# A child's peak starts from its parent's, so a bare Python stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
"""


def build(folder, takes_examples):
    """A network of 16, 32 and 4 units."""
    g, rng = Graph(), np.random.default_rng(0)
    if takes_examples:
        x = g.placeholder("x", object, (None,))
        none = g.constant(np.array([], object))
        h = g.op(
            *("ParseExampleV2", x, none, none, g.constant(["x"]), none),
            [g.constant(np.float32([]))],
            num_sparse=0,
            sparse_types=[],
            ragged_value_types=[],
            ragged_split_types=[],
            dense_shapes=[(WIDTH,)],
        )
    else:
        h = x = g.placeholder("x", np.float32, (None, WIDTH))
    for shape, activation in (((WIDTH, 32), "Relu"), ((32, 4), "Softmax")):
        h = g.op(activation, g.op("MatMul", h, g.constant(rng.standard_normal(shape, np.float32))))
    g.signature({"x": x}, {"y": h})
    return g.save(folder)


def record(row):
    """A `tf.Example` whose feature "x" is the row."""

    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    entry = field(1, b"x") + field(2, field(2, field(1, row.tobytes())))
    example = field(1, field(1, entry))
    length = len(example).to_bytes(8, "little")
    return length + checksum_bytes(length) + example + checksum_bytes(example)


def write_input(path, rows):
    block = np.random.default_rng(0).standard_normal((BLOCK, WIDTH), np.float32)
    if path.suffix == ".npy":
        np.save(path, np.tile(block, (rows // BLOCK, 1)))
    elif path.suffix == ".jsonl":
        lines = (json.dumps(row) + "\n" for row in block.astype(float).round(4).tolist())
        path.write_text("".join(lines) * (rows // BLOCK))
    else:
        path.write_bytes(b"".join(map(record, block)) * (rows // BLOCK))


def measure(kind, rows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = build(folder / "model", kind == "tfrecord")
        write_input(given := folder / f"x.{kind}", rows)
        output = folder / ("y.jsonl" if kind == "jsonl" else "y.npy")
        command = [sys.executable, "-m", "tfbridge", "run", model, "--input", given, "-o", output]
        environment = os.environ | {"TFBRIDGE_CACHE_DIR": str(folder / "cache")}
        text = subprocess.check_output([sys.executable, "-c", MEASURE, *command], env=environment)
    return tuple(map(float, text.split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["npy", "jsonl", "tfrecord"])
    print("| Input | MiB, 100,000 rows | MiB, 1,000,000 rows | Ratio | CPU seconds, 1,000,000 |")
    print("|---|---|---|---|---|")
    ratios = []
    for kind in parser.parse_args().kinds:
        (few, _), (many, seconds) = (measure(kind, rows) for rows in SIZES)
        ratios.append(many / few)
        print(
            f"| `.{kind}` | {few:.0f} | {many:.0f} | {many / few:.2f} | {seconds:.1f} |", flush=True
        )
    return int(max(ratios) > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
