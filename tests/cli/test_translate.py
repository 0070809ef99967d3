import numpy as np
import pytest
from support.graph_defs import Graph, linear_model

from tfbridge.cli import main
from tfbridge.formats import protos


@pytest.fixture
def translate(capsys):
    def run(*arguments, status=0):
        assert main(["translate", *map(str, arguments)]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


@pytest.fixture
def graph():
    g = Graph()
    x = g.placeholder("x")
    g.op("Neg", x, name="y")
    g.op("Abs", x, name="spare")
    return g


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
def test_feeds_fetches_and_pruning(translate, graph, tmp_path, name):
    flags = [
        "-graphdef-to-mlir",
        graph.write(tmp_path / name),
        "-tf-input-arrays=x",
        "-tf-input-shapes=?,3",
        "-tf-output-arrays=y",
    ]
    whole = translate(*flags)
    assert "@main(%arg0: tensor<?x3xf32>) -> tensor<*xf32>" in whole
    assert "tf.Abs" in whole
    pruned = translate(*flags, "-tf-prune-unused-nodes", "-tf-enable-shape-inference-on-import")
    assert "@main(%arg0: tensor<?x3xf32>) -> tensor<?x3xf32>" in pruned
    assert "tf.Abs" not in pruned


def test_a_legacy_input_of_handles(translate, tmp_path):
    g = Graph()
    g.op("LegacyFedInput", name="x")
    flags = [
        "-graphdef-to-mlir",
        g.write(tmp_path / "g.pb"),
        "-tf-input-arrays=x",
        "-tf-input-data-types=DT_RESOURCE(2,3:DT_INT8)",
    ]
    assert "tensor<!tf_type.resource<tensor<2x3xi8>>>" in translate(
        *flags, "-tf-convert-legacy-fed-inputs"
    )
    assert "LegacyFedInput" in translate(*flags, status=1)


def test_upgrading_makes_a_functional_if(translate, tmp_path):
    g = Graph()
    low, high = g.op("Switch", g.placeholder("x"), g.placeholder("p", np.bool_))
    g.op("Merge", [g.op("Neg", low), g.op("Abs", high)], name="y")
    text = translate(
        "-graphdef-to-mlir", "-tf-upgrade-legacy", "-tf-output-arrays=y", g.write(tmp_path / "g.pb")
    )
    assert '"tf.If"' in text
    assert "tf_executor.Switch" not in text


def test_export_and_import_as_a_function(translate, graph, tmp_path):
    flags = ["-tf-input-arrays=x", "-tf-input-shapes=4", "-tf-output-arrays=y"]
    translate(
        "-graphdef-to-mlir", graph.write(tmp_path / "g.pb"), *flags, "-o", tmp_path / "g.mlir"
    )
    translate("-mlir-to-graphdef", tmp_path / "g.mlir", "-o", tmp_path / "back.pbtxt")
    text = translate("-graphdef-to-mlir", "-tf-graph-as-function", tmp_path / "back.pbtxt")
    assert "@main(%arg0: tensor<4xf32>)" in text
    assert 'inputs = "x", outputs = "y"' in text


def test_a_saved_model(translate, tmp_path):
    folder = linear_model().save(tmp_path)
    text = translate("-savedmodel-signaturedefs-to-mlir", "-tf-savedmodel-tags=serve", folder)
    assert "tf_saved_model.bound_input = @w" in text
    assert "tf_executor" not in text
    assert "no object graph" in translate("-savedmodel-objectgraph-to-mlir", folder, status=1)
    assert "is a SavedModel" in translate("-graphdef-to-mlir", folder / "saved_model.pb", status=1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-mlir-to-graphdef", "choose one translation"),
        ("-tf-input-array=x", "did you mean '-tf-input-arrays'"),
        ("-tf-input-arrays=x -tf-input-shapes=1:2", "2 entries for 1 input array"),
        ("-tf-input-arrays=x -tf-input-shapes=big", "not a shape"),
        ("-tf-input-arrays=x -tf-input-data-types=float", "not a data type"),
        ("-tf-graph-as-function -tf-output-arrays=y", "cannot also be fed, fetched"),
    ],
)
def test_bad_flags(translate, graph, tmp_path, flags, words):
    assert words in translate(
        "-graphdef-to-mlir", graph.write(tmp_path / "g.pb"), *flags.split(), status=1
    )


def test_a_subtype_without_a_shape_is_a_scalar(translate, tmp_path):
    g = Graph()
    g.op("LegacyFedInput", name="x")
    flags = ["-tf-input-arrays=x", "-tf-input-data-types=DT_RESOURCE(DT_INT32)"]
    flags += ["-tf-convert-legacy-fed-inputs", g.write(tmp_path / "g.pb")]
    assert "tensor<!tf_type.resource<tensor<i32>>>" in translate("-graphdef-to-mlir", *flags)


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt", "saved_model.pb", "saved_model.pbtxt", ""])
def test_any_file_of_a_graph_goes_to_tfg_and_back(translate, tmp_path, name):
    g = linear_model()
    if name.startswith("g."):
        g.write(tmp_path / name)
    else:
        g.save(tmp_path, name or "saved_model.pb")
    translate("-graphdef-to-tfg", tmp_path / name, "-o", tmp_path / "g.mlir")
    back = protos.parse_text("GraphDef", translate("-tfg-to-graphdef", tmp_path / "g.mlir"), "")
    assert [(n.name, n.op) for n in back.node] == [(n.name, n.op) for n in g.proto.node]
