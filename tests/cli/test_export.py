import numpy as np
import pytest

import tfbridge
from tfbridge.cli import main
from tfbridge.reports.difference import difference

HANDLE = "tensor<!tf_type.resource<tensor<2xf32>>>"
SCALE = f"""module attributes {{tf_saved_model.semantics}} {{
  "tf_saved_model.global_tensor"() {{sym_name = "w", is_mutable, type = tensor<2xf32>,
    value = dense<[2.0, 3.0]> : tensor<2xf32>}} : () -> ()
  func.func @scale(%x: tensor<2xf32> {{tf_saved_model.index_path = ["x"]}},
      %w: {HANDLE} {{tf_saved_model.bound_input = @w}})
      -> (tensor<2xf32> {{tf_saved_model.index_path = ["y"]}})
      attributes {{tf_saved_model.exported_names = ["scale"]}} {{
    %v = "tf.ReadVariableOp"(%w) : ({HANDLE}) -> tensor<2xf32>
    %y = "tf.Mul"(%x, %v) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    // more
    return %y : tensor<2xf32>
  }}
}}"""
WRITE = f'"tf.AssignVariableOp"(%w, %y) : ({HANDLE}, tensor<2xf32>) -> ()'
X = np.float32([1, 2])


@pytest.fixture
def export(tmp_path):
    def run(target, *flags, more=""):
        (source := tmp_path / "scale.mlir").write_text(SCALE.replace("// more", more))
        return main(["export", str(source), "-o", str(tmp_path / target), *flags])

    return run


def test_variables_keep_their_values_and_their_writes(export, tmp_path):
    assert export("out") == 0
    assert export("out", "--passes", "tf-standard-pipeline", more=WRITE) == 0
    scale = tfbridge.load(tmp_path / "out").signatures["scale"]
    assert [scale(x=X)["y"].tolist() for _ in range(2)] == [[2, 6], [2, 12]]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out", "scale.mlir"]


def test_a_frozen_graph_has_no_variables(export, tmp_path):
    assert export("frozen.pb") == 0
    model = tfbridge.load(tmp_path / "frozen.pb")
    assert not model.variables
    assert model.prune(["x:0"], ["y:0"])(X)[0].tolist() == [2, 6]


def test_a_failure_leaves_the_earlier_output(export, tmp_path, capsys):
    (tmp_path / "frozen.pb").write_text("earlier")
    assert export("frozen.pb", more=WRITE) == 1
    assert "cannot be frozen" in capsys.readouterr().err
    assert (tmp_path / "frozen.pb").read_text() == "earlier"


def test_a_folder_of_other_files_is_not_replaced(export, tmp_path, capsys):
    assert export(".") == 1
    assert "holds other files" in capsys.readouterr().err
    assert (tmp_path / "scale.mlir").exists()


def test_verify_reports_a_missing_python(export, tmp_path, capsys):
    export("out")
    assert main(["verify", str(tmp_path / "out"), "--python", str(tmp_path / "none")]) == 1
    assert "cannot start" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("ours", "theirs", "matches"),
    [
        ([1.0, 1e-6], [1.0, 0.0], True),
        ([1.0, 1e-2], [1.0, 0.0], False),
        ([np.nan, np.inf], [np.nan, np.inf], True),
        ([np.nan], [1.0], False),
        ([1, 2], [1, 3], False),
        ([1.0], [[1.0]], False),
        ([], [], True),
    ],
)
def test_differences(ours, theirs, matches):
    assert difference(np.array(ours), np.array(theirs), 1e-4).matches is matches
