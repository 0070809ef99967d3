import gc
import io
import shutil
import tarfile
import zipfile
from collections import Counter

import numpy as np
import pytest
from support.graph_defs import Graph, linear_model, write_message

from tfbridge import Error
from tfbridge.formats import archives, protos
from tfbridge.formats.checkpoint import Checkpoint
from tfbridge.formats.stored_model import open_model


@pytest.fixture
def folder(tmp_path):
    return linear_model().save(tmp_path / "modèle d'été")


def op_counts(model):
    return Counter(node.op for node in model.session.graph.node)


def assert_is_linear(model, kind="SavedModel"):
    assert model.kind == kind
    assert model.variables["w"].read().tolist() == [[1, 2], [3, 4]]
    assert str(model.signatures["serving_default"].inputs["x"].type) == "tensor<?x2xf32>"
    assert len(list(model.import_graph(["x:0"], ["y:0"]).walk("tf.MatMul"))) == 1


def test_a_saved_model(folder):
    model = open_model(folder)
    assert_is_linear(model)
    assert (model.folder, op_counts(model)["MatMul"]) == (folder, 1)
    assert model.variables["b"].checkpoint_key == "model/b"
    with pytest.raises(Error, match="did you mean 'MatMul'"):
        model.tensor_type("Matmul:0")


def test_the_digest_covers_the_graph_and_the_tags(folder, tmp_path):
    assert open_model(folder).digest == open_model(folder / "saved_model.pb").digest
    (other := linear_model()).constant(1)
    models = [open_model(folder), open_model(folder, ["serve"]), open_model(other.save(tmp_path))]
    assert len({model.digest for model in models}) == 3


def test_the_highest_numbered_version_is_served(tmp_path):
    (tmp_path / "9").mkdir()
    linear_model().save(tmp_path / "10")
    assert_is_linear(open_model(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_as_editors_save_it(tmp_path, encoding):
    path = linear_model().save(tmp_path, "saved_model.pbtxt") / "saved_model.pbtxt"
    path.write_bytes(
        ("# A note\n" + path.read_text().rstrip()).replace("\n", "\r\n").encode(encoding)
    )
    assert_is_linear(open_model(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_text_in_another_encoding_is_told_so(tmp_path, encoding):
    path = linear_model().save(tmp_path, "saved_model.pbtxt") / "saved_model.pbtxt"
    path.write_bytes(("# Caf\xe9\n" + path.read_text()).encode(encoding))
    with pytest.raises(Error, match=r"UTF-8 text.*encoding"):
        assert_is_linear(open_model(tmp_path))


@pytest.mark.parametrize(
    ("written", "named"),
    [("g.pbtxt", "g.pb"), ("g.pb", "g.pbtxt"), ("g.pb", "saved_model.pb"), ("g.pb", "g")],
)
def test_a_graph_def_whatever_its_name(tmp_path, written, named):
    model = open_model(linear_model().write(tmp_path / written).rename(tmp_path / named))
    assert (model.kind, model.signatures, model.initializers) == ("GraphDef", {}, [])
    assert model.variables["w"].read() is None


@pytest.mark.parametrize("given", ["m.ckpt-7.meta", "m.ckpt-7", "m.ckpt-7.index", "."])
def test_a_meta_graph_with_its_checkpoint(tmp_path, given):
    g = linear_model()
    write_message(tmp_path / "m.ckpt-7.meta", g.meta_graph)
    g.write_checkpoint(tmp_path / "m.ckpt-7")
    (tmp_path / "m.ckpt-3.meta").touch()
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/elsewhere/m.ckpt-7"\n')
    assert_is_linear(open_model(tmp_path / given), "MetaGraph")


def test_tag_sets(folder):
    training = Graph()
    training.placeholder("labels")
    training.meta_graph.meta_info_def.tags[:] = ["train", "gpu"]
    both = protos.SavedModel(meta_graphs=[training.meta_graph, linear_model().meta_graph])
    write_message(folder / "saved_model.pb", both)
    assert_is_linear(open_model(folder))
    assert op_counts(open_model(folder, "gpu,train")) == {"Placeholder": 1}
    with pytest.raises(Error, match="tag sets: train,gpu; serve"):
        op_counts(open_model(folder, ["train"]))


@pytest.mark.parametrize("format", ["gztar", "tar", "zip"])
@pytest.mark.parametrize("nested", [False, True])
def test_an_archive_is_unpacked_for_as_long_as_it_is_used(folder, tmp_path_factory, format, nested):
    base = tmp_path_factory.mktemp("archive") / "model"
    model = open_model(shutil.make_archive(base, format, folder.parent if nested else folder))
    assert_is_linear(model)
    unpacked, variable = model.folder, model.variables["b"]
    del model
    gc.collect()
    assert variable.read().tolist() == [10, 20]
    del variable
    gc.collect()
    assert not unpacked.exists()


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "..\\outside"])
def test_an_archive_stays_in_its_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        archive.writestr(name, "")
    with pytest.raises(Error, match="outside its folder"):
        open_model(tmp_path / "m.zip")


def test_an_archive_may_hold_no_links(tmp_path):
    link = tarfile.TarInfo("saved_model.pb")
    link.type, link.linkname = tarfile.SYMTYPE, "other"
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        archive.addfile(link, io.BytesIO())
    with pytest.raises(Error, match="a link or device"):
        open_model(tmp_path / "m.tar")


def test_expansion_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "m.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("saved_model.pb", bytes(1 << 20))
    with pytest.raises(Error, match="expands over 200 times"):
        open_model(tmp_path / "m.zip")


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("m.keras", b"PK\3\4", r"model\.export"),
        ("m.h5", b"", "Keras HDF5"),
        ("m.pb", b"\x89HDF\r\n", "Keras HDF5"),
        ("m.bin", b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        ("m.onnx", b"\x08\x07", "ONNX"),
        ("saved_model.cpb", b"", "chunked"),
        ("saved_model.pb", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("saved_model.pb", b"", "is empty"),
        ("saved_model.pb", b"\x08\x01\x12\x7f", "damaged"),
        ("m.tar.gz", b"\x1f\x8b\x08", "cannot unpack"),
        ("m.index", b"", "checkpoint with no graph"),
    ],
)
def test_other_files_are_recognised(tmp_path, name, contents, words):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(Error, match=words):
        op_counts(open_model(tmp_path / name))


def test_paths_with_no_model(tmp_path):
    with pytest.raises(Error, match="No such file"):
        open_model(tmp_path / "absent")
    with pytest.raises(Error, match=r"holds no saved_model\.pb"):
        open_model(tmp_path)


def test_missing_variables(folder):
    shutil.rmtree(folder / "variables")
    with pytest.raises(Error, match=r"variables are missing.*variables\.index"):
        open_model(folder).variables["w"].read()


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_variables_left_in_git_lfs(folder, name):
    (folder / "variables" / name).write_text(
        "version https://git-lfs.github.com/spec/v1\n" + "0" * 90
    )
    with pytest.raises(Error, match="git lfs pull"):
        open_model(folder).variables["w"].read()


def test_variables_are_written_under_their_keys(tmp_path):
    g = linear_model()
    g.checkpoint["notes"] = np.array(b"kept", object)
    model = open_model(g.save(tmp_path))
    model.write_checkpoint(tmp_path / "new", {"b": np.float32([5, 6])}, {})
    assert Checkpoint(tmp_path / "new").read("notes").item() == b"kept"
    back = model.read_variables(Checkpoint(tmp_path / "new"))
    assert {name: array.tolist() for name, array in back.items()} == {
        "w": [[1, 2], [3, 4]],
        "b": [5, 6],
    }
    with pytest.raises(Error, match=r"tensor<2xf32>, so it cannot hold float32 of shape \[3\]"):
        model.write_checkpoint(tmp_path / "new", {"b": np.zeros(3, np.float32)}, {})


def test_a_checkpoint_of_another_model_is_refused(tmp_path):
    g = linear_model()
    g.checkpoint["model/b"] = np.zeros(3, np.float32)
    with pytest.raises(Error, match=r"'b' is a tensor<2xf32>, but 'model/b' .* tensor<3xf32>"):
        open_model(g.save(tmp_path)).variables["b"].read()


def test_parts_of_a_partitioned_variable(tmp_path):
    g = Graph()
    g.checkpoint["v"] = np.arange(5, dtype=np.int32)
    for name, start, length in (("v/part_0", 0, 3), ("v/part_1", 3, 2)):
        part = g.op("VariableV2", name=name, dtype=np.int32, shape=(length,))
        g.restore(part, "v", np.int32, slice_spec=f"5 {start},{length}", ref=True)
    model = open_model(g.save(tmp_path))
    assert model.variables["v/part_1"].read().tolist() == [3, 4]
    model.write_checkpoint(tmp_path / "new", {"v/part_1": np.int32([8, 9])}, {})
    assert Checkpoint(tmp_path / "new").read("v").tolist() == [0, 1, 2, 8, 9]


def test_keys_are_followed_through_a_restore_function(tmp_path):
    g = Graph()
    handle = g.op("VarHandleOp", dtype=np.int32, shape=(), shared_name="count")
    table = g.op("MutableHashTableV2", name="table", key_dtype=np.int32, value_dtype=np.int32)
    g.checkpoint = {"c": np.int32(4), "k": np.int32([1]), "v": np.int32([2])}
    f = g.function("restore", v=g.elements[handle], t=g.elements[table])
    keys, values, count = f.op(
        "RestoreV2",
        f.constant(""),
        f.constant(["k", "v", "c"]),
        f.constant([""] * 3),
        dtypes=[np.int32] * 3,
    )
    f.returns(
        after=[
            f.op("AssignVariableOp", "v", f.op("Identity", count)),
            f.op("LookupTableImportV2", "t", keys, values),
        ]
    )
    g.meta_graph.saver_def.restore_op_name = g.op(
        "StatefulPartitionedCall", [handle, table], f=f, Tout=[]
    )
    model = open_model(g.save(tmp_path))
    assert model.variables["count"].read() == 4
    assert model.read_tables() == {"table": ([1], [2])}


def test_with_no_saver_a_variable_is_found_by_name(tmp_path):
    g = Graph()
    for name in ("stored", "local"):
        g.op("VariableV2", name=name, dtype=np.int32, shape=())
    g.checkpoint["stored"] = np.int32(3)
    assert [each.read() for each in open_model(g.save(tmp_path)).variables.values()] == [3, None]


def test_assets_and_initializers(tmp_path):
    g = Graph()
    g.initializer(path := g.asset("words.txt", b"a\n"))
    model = open_model(g.save(tmp_path))
    assert (model.initializers, model.signatures) == (["init"], {})
    assert model.assets[path].read_bytes() == b"a\n"
    g.meta_graph.asset_file_def[0].filename = "../saved_model.pb"
    with pytest.raises(Error, match="outside the model's assets folder"):
        list(open_model(g.save(tmp_path)).assets)


def test_sparse_inputs_and_defaults(tmp_path):
    g = Graph()
    parts = {
        "indices": g.placeholder("i", np.int64),
        "values": g.placeholder("v"),
        "dense_shape": g.placeholder("s", np.int64),
    }
    signature = g.signature({"k": g.placeholder("k", np.int32, ())}, {})
    signature.defaults["k"].MergeFrom(protos.TensorProto(dtype="DT_INT32", int_val=[5]))
    for part, tensor in parts.items():
        setattr(signature.inputs["x"].coo_sparse, f"{part}_tensor_name", tensor)
    read = open_model(g.save(tmp_path)).signatures["serving_default"]
    assert {key: info.tensor for key, info in read.inputs.items()} == {"k": "k:0"} | {
        f"x.{p}": t for p, t in parts.items()
    }
    assert read.defaults == {"k": 5}


@pytest.mark.parametrize("begun", [".", "variables"])
def test_a_newest_version_that_is_still_being_written(tmp_path, begun):
    linear_model().save(tmp_path / "1")
    (tmp_path / "2" / begun).mkdir(parents=True)
    with pytest.raises(Error, match=r"newest version, .*2, holds no saved_model.pb yet.*give .*1$"):
        open_model(tmp_path)
