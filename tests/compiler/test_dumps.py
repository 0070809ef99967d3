"""`opt` replays what `load` ran."""

import numpy as np
import pytest
from support.graph_defs import Graph
from support.stateful import Program
from support.tuning import normal, weight

import tfbridge
from tfbridge import cli
from tfbridge.compiler.dumps import reproducer_pipeline


def convolutional(_):
    g = Graph()
    y = g.placeholder("x", shape=(None, 8, 8, 16))
    for filters in (weight(g, normal(3, 3, 16, 16)), g.constant(normal(3, 3, 16, 16))):
        y = g.op("Conv2D", y, filters, strides=[1, 1, 1, 1], padding="SAME")
        y = g.op("Relu", g.op("Mul", y, weight(g, normal(16))))
    return g, g.op("LogicalNot", g.op("Less", y, g.constant(1, np.float32))), normal(2, 8, 8, 16)


def recurrent(folder):
    g = Program(folder)
    x, shape = g.placeholder("x", shape=(None, 2, 4)), g.constant([2, 4])
    count, items = g.op("Unpack", g.op("Shape", x), num=3)[0], {"element_dtype": np.float32}

    def step(f, i, inputs, outputs, state, w):
        given = f.op("TensorListGetItem", inputs, i, f.constant([2, 4]), **items)
        state = f.op("Tanh", f.op("AddV2", given, f.op("MatMul", state, w)))
        return [inputs, f.op("TensorListSetItem", outputs, i, state), state, w], ()

    lists = g.op("TensorListFromTensor", x, shape), g.op("TensorListReserve", shape, count, **items)
    outputs = g.loop(count, step, *lists, g.constant(normal(2, 4)), weight(g, normal(4, 4)))[1]
    return g, g.op("TensorListStack", outputs, shape, **items), normal(5, 2, 4)


def on_the_host(_):
    g = Graph()
    ids = g.op("StringToHashBucketFast", g.placeholder("x", object, (None,)), num_buckets=64)
    rows = g.op("GatherV2", weight(g, normal(64, 32)), ids, g.constant(0))
    y = g.op("Softmax", g.op("MatMul", rows, weight(g, normal(32, 32))))
    return g, y, np.array([b"one", b"two"], object)


@pytest.fixture
def dumps(tmp_path, monkeypatch):
    def run(build, **options):
        """Each reproducer, with the text that `load` got."""
        g, y, x = build(tmp_path)
        g.signature({"x": "x:0"}, {"y": y})
        path = g.save(tmp_path / "model")
        for _ in range(2):  # The first fills the disk cache, which a dump must bypass.
            tfbridge.load(path, **options).signatures["serving_default"](x=x)
            monkeypatch.setenv("TFBRIDGE_DUMP_DIR", str(tmp_path / "dumps"))
        inputs, outputs = (sorted(tmp_path.glob(f"dumps/*.{side}.mlir")) for side in ("in", "out"))
        return {path: output.read_text() for path, output in zip(inputs, outputs, strict=True)}

    return run


@pytest.mark.parametrize("build", [convolutional, recurrent, on_the_host])
@pytest.mark.parametrize("tier", ["general", "compiled"])
def test_each_dump_replays_to_the_same_text(build, tier, dumps, capsys):
    found = dumps(build, tier=tier)
    assert found
    for path, expected in found.items():
        assert cli.main(["opt", "-run-reproducer", str(path)]) == 0
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize("build", [convolutional, recurrent])
def test_one_pipeline_leads_from_the_import_to_what_xla_gets(build, dumps, capsys):
    found = dumps(build, host_fallback=False)
    pipelines = [reproducer_pipeline(path.read_text(), path.name) for path in found]
    whole = ",".join(each.removeprefix("builtin.module(").removesuffix(")") for each in pipelines)
    imported, *_, last = found
    assert "tf_executor.graph" in imported.read_text()
    assert cli.main(["opt", f"-pass-pipeline={whole}", str(imported)]) == 0
    assert capsys.readouterr().out == found[last]
    assert "stablehlo." in found[last] and '"tf.' not in found[last]


def test_a_file_with_no_pipeline_is_no_reproducer(tmp_path, capsys):
    (path := tmp_path / "plain.mlir").write_text("module {}")
    assert cli.main(["opt", "-run-reproducer", str(path)]) == 1
    assert "holds no pipeline" in capsys.readouterr().err


def test_a_folder_that_cannot_be_made_is_an_error(dumps, tmp_path):
    (tmp_path / "dumps").touch()
    with pytest.raises(tfbridge.Error, match="cannot make the folder TFBRIDGE_DUMP_DIR"):
        dumps(convolutional)
