"""Versions, labels, policies and warm-up."""

import shutil
import weakref

import numpy as np
import pytest
from support.serving import code_of, eventually, predict_request, publish, scaling, serving

from tfbridge import Error
from tfbridge.formats.checkpoint.checksum import checksum_bytes
from tfbridge.serving import messages
from tfbridge.serving.config import ModelConfig, Policy

DATA = "variables/variables.data-00000-of-00001"


def factor(client, path="m"):
    status, reply = client.rest(f"{path}:predict", {"inputs": [[1]]})
    assert status == 200
    return reply["outputs"][0][0]


def write_warm_up(folder, request):
    record = messages.PredictionLog(predict_log={"request": request}).SerializeToString()
    length = len(record).to_bytes(8, "little")
    (folder / "assets.extra").mkdir()
    framed = length + checksum_bytes(length) + record + checksum_bytes(record)
    (folder / "assets.extra/tf_serving_warmup_requests").write_bytes(framed)


def test_a_new_version_takes_over_and_the_old_one_is_freed(tmp_path):
    publish(scaling(1), tmp_path, 1)
    with serving(tmp_path) as client:
        model = client.server.manager.find(messages.ModelSpec(name="m")).model
        references = [weakref.ref(each) for each in (model, model.source, model.context.store)]
        del model
        assert factor(client) == 1
        assert client.rest("m:predict", {"inputs": [[None]]})[0] == 400
        publish(scaling(2), tmp_path, 2)
        eventually(lambda: factor(client) == 2)
        eventually(lambda: not any(each() for each in references))
        assert client.states() == {2: "AVAILABLE", 1: "END"}
        shutil.rmtree(tmp_path / "2")
        eventually(lambda: factor(client) == 1)


DAMAGES = {
    "no graph": lambda folder: (folder / "saved_model.pb").unlink(),
    "half a graph": lambda folder: (folder / "saved_model.pb").write_bytes(b"\x12\x7f"),
    "no variables": lambda folder: shutil.rmtree(folder / "variables"),
    "short weights": lambda folder: (folder / DATA).write_bytes(b"a"),
    "other weights": lambda folder: (folder / DATA).write_bytes(b"abcd"),
    "no asset": lambda folder: (folder / "assets/words").unlink(),
    "failing warm-up": lambda folder: write_warm_up(folder, predict_request("none")),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_version_displaces_nothing_and_is_tried_again(tmp_path, damage):
    publish(scaling(1), base := tmp_path / "base", 1)
    (g := scaling(2)).asset("words", b"a")
    DAMAGES[damage](g.save(tmp_path / "new"))
    with serving(base) as client:
        (tmp_path / "new").rename(base / "2")
        eventually(lambda: client.states().get(2) == "END")
        assert factor(client) == 1
        assert client.rest("m/versions/2")[1]["model_version_status"][0]["status"]["error_message"]
        shutil.rmtree(base / "2/assets.extra", ignore_errors=True)
        g.save(base / "2")
        eventually(lambda: factor(client) == 2)


def test_it_does_not_start_without_a_good_version(tmp_path):
    DAMAGES["short weights"](publish(scaling(1), tmp_path, 1))
    with pytest.raises(Error, match="no version of 'm' could be loaded"), serving(tmp_path):
        pass


def test_warm_up_runs_before_traffic(tmp_path):
    g = scaling(1)
    count = g.variable("count", np.float32(0))
    add = g.op("AssignAddVariableOp", count, g.constant(1.0))
    g.signature({}, {"n": g.op("ReadVariableOp", count, after=[add], dtype=np.float32)}, "next")
    write_warm_up(publish(g, tmp_path, 1), predict_request("next"))
    with serving(tmp_path) as client:
        assert client.predict("next") == {"n": 2}


def test_policies_and_labels(tmp_path):
    for number in (1, 2, 10):
        publish(scaling(number), tmp_path, number)
    models = [
        ModelConfig("two", tmp_path, Policy(2), {"stable": 2}),
        ModelConfig("one", tmp_path, Policy(None, frozenset([1]))),
    ]
    with serving(models) as client:
        assert (list(client.states("two")), list(client.states("one"))) == ([10, 2], [1])
        assert [factor(client, p) for p in ("two", "two/labels/stable", "one")] == [10, 2, 1]


def test_reloading(tmp_path):
    publish(scaling(3), tmp_path, 1)
    with serving(tmp_path, allows_reload=True) as client:

        def reload(**fields):
            listed = {"config": [{"base_path": str(tmp_path), **fields}]}
            request = messages.ReloadConfigRequest(config={"model_config_list": listed})
            reply = messages.ReloadConfigResponse
            return code_of(client.call, "HandleReloadConfigRequest", request, reply)

        assert reload(name="m", version_labels={"new": 2}) == "FAILED_PRECONDITION"
        assert reload(name="n", base_path=str(tmp_path / "none")) == "INVALID_ARGUMENT"
        assert factor(client) == 3
        assert reload(name="n") == "OK"
        assert (factor(client, "n"), client.rest("m")[0]) == (3, 404)
