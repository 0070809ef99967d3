"""Files as people have them give the same result as clean ones."""

import codecs

import numpy as np
import pytest
from support.graph_defs import Graph, linear_model

import tfbridge
from tfbridge import cli

SAVED_AS = {
    "clean": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "no final newline": lambda data: data.rstrip(),
}
as_editors_save = pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)

PROTO = b"tftensor$dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: 3 float_val: 4".hex()
OLD_MLIR = f"""builtin.module {{
  func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<!tf.string>) {{
    %v = "tf.VarHandleOp"() {{container = "", shared_name = "v", shape = #tf.shape<2>}} : () -> tensor<!tf.resource<tensor<2xf32>>>
    %c = "tf.Const"() {{value = opaque<"tf", "0x{PROTO}"> : tensor<2xf32>}} : () -> tensor<2xf32>
    "tf.AssignVariableOp"(%v, %c) : (tensor<!tf.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
    %r = "tf.ReadVariableOp"(%v) : (tensor<!tf.resource<tensor<2xf32>>>) -> tensor<2xf32>
    %y = std.call @scale(%x, %r) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    %s = "tf.Const"() {{value = dense<"!tf.kept std.call"> : tensor<!tf.string>}} : () -> tensor<!tf.string>
    return %y, %s : tensor<2xf32>, tensor<!tf.string>
  }}
  builtin.func private @scale(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {{
    %ten = constant dense<10.0> : tensor<2xf32>
    %p = "tf.Mul"(%a, %b) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    %q = "tf.AddV2"(%p, %ten) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "std.return"(%q) : (tensor<2xf32>) -> ()
  }}
}}
"""


@as_editors_save
def test_mlir_in_the_older_syntax(tmp_path, save):
    (path := tmp_path / "old.mlir").write_bytes(save(OLD_MLIR.encode()))
    y, text = tfbridge.load(path).signatures["main"]([1, 2]).values()
    assert (y.tolist(), text.item()) == ([13, 18], b"!tf.kept std.call")


@as_editors_save
def test_a_vocabulary(tmp_path, save, caplog):
    g = Graph()
    table = g.op("HashTableV2", key_dtype=object, value_dtype=np.int64, shared_name="words")
    path = g.asset("words.txt", save("first\nthé\nlast\n".encode()))
    g.initializer(g.op("InitializeTableFromTextFileV2", table, path, key_index=-2, value_index=-1))
    x = g.placeholder("x", object)
    g.signature({"x": x}, {"y": g.op("LookupTableFindV2", table, x, g.constant(np.int64(-1)))})
    serve = tfbridge.load(g.save(tmp_path)).signatures["serving_default"]
    has_mark = save is SAVED_AS["bom"]
    first, other = ("\ufefffirst", "first") if has_mark else ("first", "")
    assert serve([first, "thé", "last", other])["y"].tolist() == [0, 1, 2, -1]
    assert serve([first])["y"].tolist() == [0]
    assert len(caplog.records) == caplog.text.count("byte-order mark") == has_mark


@as_editors_save
def test_a_json_request(tmp_path, save, capsys):
    (request := tmp_path / "request.json").write_bytes(save(b'{\n"instances": [[1, 1]]\n}\n'))
    model = linear_model().save(tmp_path / "model")
    assert cli.main(["run", str(model), "--input", str(request), "--json"]) == 0
    assert "14.0, 26.0" in capsys.readouterr().out


def test_a_read_only_model_with_spaces_and_accents(tmp_path):
    folder = linear_model().save(tmp_path / "mon modèle")

    def state():  # Permissions do not bind root, so look for changes too.
        return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}

    for path in (before := state()):
        path.chmod(0o555)
    model = tfbridge.load(folder)
    model.variables["b"] = [0, 0]
    assert model.signatures["serving_default"]([[1, 1]])["y"].tolist() == [[4, 6]]
    assert state() == before
    for path in before:
        path.chmod(0o755)


def test_a_graph_frozen_by_tensorflow_1_0(tmp_path):
    """An empty shape meant any shape, defaults are left out, and an Assign points at a constant."""
    g = Graph()
    g.proto.versions.producer = 21
    x, w = g.placeholder("x", np.float32, ()), g.constant([[1.0, 2.0], [3.0, 4.0]], name="w")
    g.op("Assign", w, g.constant([[0.0, 0.0], [0.0, 0.0]]), name="w/Assign")
    g.op("MatMul", x, g.op("Identity", w, name="w/read"), name="y")
    (y,) = tfbridge.load(g.write(tmp_path / "frozen.pb")).prune("x:0", "y:0")([[1, 1]])
    assert y.tolist() == [[4, 6]]
