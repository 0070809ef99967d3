import codecs
import gzip
import io
import json
import sys
import zlib

import numpy as np
import pytest
from support.graph_defs import Graph, linear_model

from tfbridge.cli.bulk.file_sets import expand
from tfbridge.formats.checkpoint.checksum import checksum_bytes
from tfbridge.model import Signature

X = np.float32(np.arange(60).reshape(30, 2))
LARGE = np.float32(np.arange(80_000).reshape(-1, 2) % 101)
LINES = "".join(f"{json.dumps(row)}\n" for row in X.tolist())


def answer(x):
    return x @ np.float32([[1, 2], [3, 4]]) + np.float32([10, 20])


def records(items):
    lengths = [len(each).to_bytes(8, "little") for each in items]
    pairs = zip(lengths, items, strict=True)
    return b"".join(n + checksum_bytes(n) + each + checksum_bytes(each) for n, each in pairs)


def saved(inputs, build):
    g = Graph()
    tensors = {name: g.placeholder(name, *type) for name, type in inputs.items()}
    g.signature(tensors, build(g, **tensors))
    return g.save("other")


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    return linear_model().save("model")


@pytest.fixture
def calls(monkeypatch):
    sizes, flat = [], Signature.flat

    def counted(self, **arrays):
        sizes.append(len(arrays["x"]))
        return flat(self, **arrays)

    monkeypatch.setattr(Signature, "flat", counted)
    return sizes


def test_batches_run_across_shards_in_order(command, calls):
    for number, part in zip((2, 9, 10, 11), np.split(X, [7, 7, 20]), strict=True):
        np.save(f"part-{number}.npy", part)
    assert command("run", "model", "--input", "part-*", "--batch-size", 8, "-o", "y.npy") == (
        0,
        "",
        "",
    )
    assert calls == [8, 8, 8, 6]
    np.testing.assert_array_equal(np.load("y.npy"), answer(X))


@pytest.mark.parametrize(
    "flags", [[], ["--json"], ["-o", "y.npz"], ["-o", "y.json"], ["-o", "y.jsonl"]]
)
def test_batches_write_what_one_call_does(command, tmp_path, flags):
    other = saved(
        {"x": (np.float32, (None, 2))},
        lambda g, x: {"text": g.op("AsString", x), "sum": g.op("Sum", x, g.constant(1))},
    )

    def written(*more):
        outcome = command("run", other, "--input", "x.npy", *flags, *more)
        assert outcome.status == 0, outcome.err
        if "y.npz" in flags:
            with np.load("y.npz") as arrays:
                return {name: (each.dtype, each.tolist()) for name, each in arrays.items()}
        return outcome.out, [path.read_text() for path in tmp_path.glob("y.*")]

    assert written("--batch-size", 4) == written()


@pytest.mark.parametrize(
    "save",
    [np.save, np.savez_compressed, lambda file, x: np.save(file, np.asfortranarray(x, ">f8"))],
)
def test_a_large_file_is_batched_unasked(command, calls, tmp_path, save):
    with (tmp_path / "large").open("wb") as file:
        save(file, LARGE)
    assert command("run", "model", "--input", "large", "-o", "y.npy") == (0, "", "")
    assert max(calls) == 4096
    np.testing.assert_array_equal(np.load("y.npy"), answer(LARGE))


@pytest.mark.parametrize(("flags", "is_promoted"), [([], False), (["--tier", "auto"], True)])
def test_batches_change_tiers_only_if_asked(command, monkeypatch, flags, is_promoted):
    submitted = []
    monkeypatch.setattr("tfbridge.runtime.tiering.Ledger.after_general", lambda *_: True)
    monkeypatch.setattr("tfbridge.runtime.background.submit", submitted.append)
    assert command("run", "model", "--input", "x.npy", "--batch-size", 5, *flags).status == 0
    assert bool(submitted) == is_promoted


def test_rows_that_mix_stay_one_call(command, calls):
    other = saved({"x": (np.float32, (None, 2))}, lambda g, x: {"y": g.op("Max", x, g.constant(0))})
    np.save("large.npy", LARGE)
    status, _, err = command("run", other, "--input", "large.npy", "-o", "y.npy")
    assert (status, calls, np.load("y.npy").tolist()) == (0, [len(LARGE)], [100, 100])
    assert "one call, as 'tf.Max'" in err
    assert "cannot be joined" in command("run", other, "--input", "x.npy", "--batch-size", 5).err


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", LINES.encode()),
        ("a.JSONL", codecs.BOM_UTF8 + LINES.replace("\n", "\r\n\r\n").encode()),
        ("a.ndjson", LINES.replace("\n", "\r").strip().encode()),
        ("a.jsonl.gz", gzip.compress(LINES.encode())),
        ("a.jsonl", LINES.replace("[", '{"x": [').replace("]", "]}").encode()),
    ],
    ids=range(5),
)
def test_json_lines_as_people_save_them(command, tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    _, out, err = command("run", "model", "--input", name, "--json")
    assert (json.loads(out), err) == ({"predictions": answer(X).tolist()}, "")


def test_lines_of_several_inputs_and_lengths(command, tmp_path):
    types = {"x": (np.int32, (None, None)), "k": (np.int32, (None, 1)), "s": (np.int32, ())}
    other = saved(types, lambda g, x, k, s: {"y": g.op("Mul", g.op("AddV2", x, k), s)})
    rows = [{"x": [1] * length, "k": [n]} for n, length in enumerate([2, 2, 1, 3, 2])]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "s.json").write_text("10")
    given = "run", other, "--input", "a.jsonl", "--input", "s=s.json", "-o"
    assert command(*given, "y.jsonl") == (0, "", "")
    assert read_lines(tmp_path / "y.jsonl") == [[10, 10], [20, 20], [30], [40, 40, 40], [50, 50]]
    assert "a.jsonl, line 3: the rows of the output 'y' change" in command(*given, "y.npy").err


def numbers_model():
    return saved({"x": (object, (None,))}, lambda g, x: {"y": g.op("StringToNumber", x)})


def test_shards_of_records(command, tmp_path):
    items = [b"%d" % n + b" " * 900 for n in range(500)]
    shards = [
        records(items[:200]),
        b"",
        gzip.compress(records(items[200:300])) + gzip.compress(records(items[300:400])),
        zlib.compress(records(items[400:])),
        gzip.compress(b""),
    ]
    for number, data in enumerate(shards):
        (tmp_path / f"r-{number:05}-of-00005").write_bytes(data)
    assert command("run", numbers_model(), "--input", "r@5", "-o", "y.npy") == (0, "", "")
    assert np.load("y.npy").tolist() == list(range(500))
    (tmp_path / "r-00001-of-00005").unlink()
    assert "lacks its shard r-00001-of-00005" in command("run", "other", "--input", "r@5").err


def test_a_request_is_batched_too(command, calls):
    request = json.dumps({"instances": X.tolist()})
    out = command("run", "model", "--input", "-", "--batch-size", 20, "--json", stdin=request).out
    assert (json.loads(out), calls) == ({"predictions": answer(X).tolist()}, [20, 10])


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


GOOD = records([b"1"] * 9)
FAULTS = [
    ("b.tfrecord", GOOD + records([b"2", b"two", b"3"]), "b.tfrecord, record 11: "),
    ("b.tfrecord", GOOD[:-1], "b.tfrecord is damaged or cut short in record 9"),
    ("b.tfrecord", gzip.compress(GOOD)[:-9], "b.tfrecord is damaged or cut short"),
    ("b.jsonl", b'"1"\n\n"x"\n', "b.jsonl, line 3: "),
    ("b.jsonl", b'"1"\n"2\n', "b.jsonl, line 2 is not valid JSON"),
    ("b.jsonl", b'"1"\n"\xe9"\n', "b.jsonl, line 2 is not valid JSON"),
    ("b.jsonl", b'"1"\nnull\n', "b.jsonl, line 2: the input 'x' must be"),
    ("b.jsonl", b'{"x": "1", "id": 4}', "b.jsonl, line 1 has 'id'"),
    ("b.jsonl", '"1"\n'.encode("utf-16"), "b.jsonl, line 1 is not UTF-8"),
    ("b.jsonl.gz", gzip.compress(b'"1"\n')[:-6], "cannot read b.jsonl.gz"),
    ("b.npy", npy(np.array([b"1", b"2", b"z"])), "b.npy, row 3: "),
    (
        "b.npy",
        npy(np.array([b"1", b"2", b"3"]))[:-1],
        "b.npy is damaged or cut short: it ends in row 3",
    ),
    ("b.npy", npy(np.array(b"1")), "b.npy holds one value"),
]


@pytest.mark.parametrize(("name", "data", "words"), FAULTS, ids=range(len(FAULTS)))
def test_an_error_names_its_row_and_writes_nothing(command, tmp_path, name, data, words):
    (tmp_path / "a.tfrecord").write_bytes(GOOD)
    (tmp_path / name).write_bytes(data)
    (tmp_path / "y.jsonl").write_text("earlier")
    other, before = numbers_model(), set(tmp_path.iterdir())
    for output in ("y.jsonl", "y.npz", "-"):
        status, out, err = command(
            "run", other, "--input", "[ab].*", "--batch-size", 4, "-o", output
        )
        assert (status, out) == (1, "") and words in err
    assert (set(tmp_path.iterdir()), (tmp_path / "y.jsonl").read_text()) == (before, "earlier")


def test_inputs_of_other_lengths(command, tmp_path):
    type = np.float32, (None, 2)
    other = saved({"x": type, "z": type}, lambda g, x, z: {"y": g.op("AddV2", x, z)})
    np.save("z.npy", X[1:])
    (tmp_path / "z.jsonl").write_text(LINES + LINES)
    given = "run", other, "--batch-size", 8, "--input", "x=x.npy", "--input"
    assert "x.npy has 30, z.npy has 29" in command(*given, "z=z.npy").err
    assert "no row to go with z.jsonl, line 31" in command(*given, "z=z.jsonl").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--input", "none*"], "no file matches none*"),
        (["--input", "x.npy", "--batch-size", 0], "at least 1"),
        (["--batch-size", 2], "needs an --input"),
        (["--input", "*.npy", "-o", "x.npy"], "matches the output"),
        (["--input", "x.npy", "--batch-size", 2, "-o", "no/y.npy"], "cannot write"),
    ],
)
def test_misuse(command, flags, words):
    status, _, err = command("run", "model", *flags)
    assert status == 1 and words in err


def test_a_name_that_exists_is_no_pattern(tmp_path):
    (tmp_path / "a[1]@2").touch()
    assert expand("a[1]@2") == ["a[1]@2"]


def test_a_terminal_gets_a_progress_bar(command, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "0/30" in command("run", "model", "--input", "x.npy", "--batch-size", 4).err
