import copy
import pickle
import shutil

import numpy as np
import pytest
from support.saved_state import add_vocabulary, answer, mutable_table, read

import tfbridge


def stateful():
    g = mutable_table()
    v = g.op("VarHandleOp", name="v", dtype=np.float32, shape=())
    step = g.op("AssignAddVariableOp", v, g.constant(1.0))
    fill = add_vocabulary(g, g.asset("words.txt", b"a\nb\n"))
    g.initializer(fill, g.op("AssignVariableOp", v, g.constant(10.0)))
    g.signature({}, {"y": g.op("ReadVariableOp", v, dtype=np.float32, after=[step])}, "count")
    draw = g.op("RandomUniform", g.constant([3]), dtype=np.float32, seed=1, seed2=2)
    g.signature({}, {"y": draw}, "draw")
    g.signature({}, {"y": read(g, v)}, "v")
    return g


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_from_where_the_model_was(tmp_path, duplicate):
    model = tfbridge.load(stateful().save(tmp_path / "model"))
    answer(model, "put", words=["new"])
    assert answer(model, "count") == 11
    first_draw = answer(model, "draw")
    shutil.rmtree(tmp_path / "model")
    twin = duplicate(model)
    assert answer(twin, "draw") == answer(model, "draw") != first_draw
    assert answer(twin, "lookup", words=["b"]) == [1]
    answer(twin, "put", words=["twin"])
    assert answer(twin, words=["a", "new", "twin"]) == [1, 7, 7]
    assert (answer(twin, "count"), answer(model, "v")) == (12, 11)
    assert answer(model, words=["twin"]) == [-1]


def test_a_signature_takes_its_model_along(tmp_path):
    model = tfbridge.load(stateful().save(tmp_path))
    count, twin = pickle.loads(pickle.dumps((model.signatures["count"], model)))
    assert (count()["y"], twin.variables["v"], model.variables["v"]) == (11, 11, 10)


def test_a_model_of_mlir_text(tmp_path):
    (path := tmp_path / "m.mlir").write_text("""func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
      return %y : tensor<f32>
    }""")
    model = tfbridge.load(path)
    path.unlink()
    assert pickle.loads(pickle.dumps(model)).signatures["main"](2.0) == {"output0": -2}
