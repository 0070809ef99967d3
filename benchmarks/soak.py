"""Soaks `tfbridge serve` with good and malformed requests, while new versions keep arriving.

    python benchmarks/soak.py [--seconds 300] [--every 10]

Each output of version n shows n, from a variable of its own, so an answer shows who gave it.
Versions are copied in slowly, so the server meets each one half written. It fails if a good request
fails, a bad one is not refused, an answer mixes versions, or memory or open files keep growing.
"""

import argparse
import json
import random
import shutil
import socket
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import psutil
import serving_clients as clients

from tfbridge.formats import protos, tensors
from tfbridge.serving import messages

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.graph_defs import Graph

WIDTH = 16
TABLE_ROWS = 1 << 18  # 16 MiB of weights, so that a version that stays would show.
CLIENTS = 4
MOST_REQUESTS_EACH = 500_000
BAD_BODIES = [
    b"{",
    b"[" * 9999,
    b"\xff\xfe",
    b'{"inputs": [["a"]]}',
    b'{"instances": [[1], [1, 2]]}',
    b'{"inputs": [-5]}',
    b'{"inputs": [1], "signature_name": "a\\nb"}',
]
HUGE = protos.TensorProto(dtype="DT_INT32", tensor_shape={"dim": [{"size": 1 << 40}]})
BAD_MESSAGES = [
    b"\xff",
    clients.predict_request({"i": np.float32([1])}),
    clients.predict_request({"i": np.int32([TABLE_ROWS])}),
    messages.PredictRequest(model_spec={"name": "m"}, inputs={"i": HUGE}).SerializeToString(),
]


def publish(number, scratch, base, pause):
    g = Graph()
    i = g.placeholder("i", np.int32, (None,))
    table = g.variable("table", np.full((TABLE_ROWS, WIDTH), number, np.float32))
    offset = g.op("ReadVariableOp", g.variable("n", np.int32(number)), dtype=np.int32)
    rows = g.op("ResourceGather", table, i, dtype=np.float32)
    g.signature({"i": i}, {"rows": rows, "sum": g.op("AddV2", i, offset)})
    for path in sorted(p for p in g.save(scratch).rglob("*") if p.is_file()):
        target = base / str(number) / path.relative_to(scratch)
        target.parent.mkdir(parents=True, exist_ok=True)
        data = path.read_bytes()
        target.write_bytes(data[: len(data) // 2])
        time.sleep(pause)
        target.write_bytes(data)
    shutil.rmtree(base / str(number - 3), ignore_errors=True)


def client(seed, ports, end):
    rng, counts = random.Random(seed), Counter()
    over_grpc, over_rest = clients.grpc_predict(ports[0]), clients.rest_predict(ports[1])

    def good():
        i = np.int32(rng.choices(range(TABLE_ROWS), k=rng.randint(1, 8)))
        if rng.random() < 0.5:
            reply = over_grpc(clients.predict_request({"i": i}))
            outputs = {name: tensors.to_array(each) for name, each in reply.outputs.items()}
            numbers = {reply.model_spec.version.value}
        else:
            _, body = over_rest(json.dumps({"inputs": i.tolist()}).encode())
            outputs, numbers = json.loads(body)["outputs"], set()
        numbers |= {*np.ravel(outputs["rows"]).tolist(), *(outputs["sum"] - i).tolist()}
        return f"version {int(min(numbers))}" if len(numbers) == 1 else "FAULT: mixed versions"

    def bad_body():
        status, _ = over_rest(rng.choice(BAD_BODIES))
        return "refused" if status == 400 else f"FAULT: a bad body got {status}"

    def bad_message():
        try:
            over_grpc(rng.choice(BAD_MESSAGES))
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.INVALID_ARGUMENT:
                return "refused"
            raise
        return "FAULT: a bad message was answered"

    def vanish():
        start = b"POST /v1/models/m:predict HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{"
        with socket.create_connection((clients.HOST, rng.choice(ports))) as connection:
            connection.sendall(start)
        return "vanished"

    while time.monotonic() < end and counts.total() < MOST_REQUESTS_EACH:
        (act,) = rng.choices([good, bad_body, bad_message, vanish], [80, 10, 9, 1])
        try:
            counts[act()] += 1
        except Exception as fault:
            counts[f"FAULT in {act.__name__}: {fault!r}"[:200]] += 1
    return counts


def growth(samples):
    """The medians of the third and the last quarter."""
    quarter = max(len(samples) // 4, 1)
    return statistics.median(samples[-2 * quarter :][:quarter]), statistics.median(
        samples[-quarter:]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--every", type=float, default=10, help="seconds between versions")
    options = parser.parse_args()
    memory, files, number = [], [], 1
    with tempfile.TemporaryDirectory() as folder:
        scratch, base = Path(folder, "scratch"), Path(folder, "base")
        publish(number, scratch, base, 0)
        with (
            clients.server(base, "--enable_batching") as (process, *ports),
            ThreadPoolExecutor(CLIENTS) as pool,
        ):
            watched, start = psutil.Process(process.pid), time.monotonic()
            end = start + options.seconds
            running = [pool.submit(client, seed, ports, end) for seed in range(CLIENTS)]
            while (due := max(start + number * options.every, time.monotonic())) < end:
                time.sleep(max(due - time.monotonic(), 0))
                memory.append(watched.memory_info().rss >> 20)
                files.append(watched.num_fds())
                publish(number := number + 1, scratch, base, options.every / 20)
            counts = sum((each.result() for each in running), Counter())
    served = {name: count for name, count in counts.items() if name.startswith("version")}
    faults = [f"{name} ({count} times)" for name, count in counts.items() if "FAULT" in name]
    print(f"{sum(served.values())} answers from {len(served)} of {number} versions")
    print(f"{counts['refused']} refusals, {counts['vanished']} clients that vanished")
    print(f"memory before each version, MiB: {memory}\nopen files: {files}")
    if len(served) < number - 1:
        faults.append("FAULT: a version was never served")
    for what, samples, slack in (("memory", memory, 32), ("open files", files, 4)):
        earlier, later = growth(samples)
        if later > earlier + slack:
            faults.append(f"FAULT: {what} grew from {earlier} to {later}")
    print("\n".join(faults) or "no faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
