"""Replaying the requests that a SavedModel comes with, before it takes traffic."""

from pathlib import Path

from tfbridge.errors import Error, InvalidInput
from tfbridge.formats import protos
from tfbridge.formats.record_files import parse_records
from tfbridge.serving import methods
from tfbridge.serving.config import Limits
from tfbridge.serving.versions import Version

_FILE = Path("assets.extra", "tf_serving_warmup_requests")
_MOST_RECORDS = 1000
_METHODS: dict[str, methods.Method] = {
    "predict_log": methods.predict,
    "classify_log": methods.classify,
    "regress_log": methods.regress,
    "multi_inference_log": methods.multi_inference,
}


def replay_warm_up(version: Version, limits: Limits) -> None:
    snapshot = version.model.source.confinement
    if not snapshot.is_file(_FILE) or not (data := bytes(snapshot.read(_FILE))):
        return
    if (records := parse_records(data, str(_FILE))) is None:
        raise Error(f"{_FILE} is not a TFRecord file")
    if len(records) > _MOST_RECORDS:
        raise Error(f"{_FILE} has more than {_MOST_RECORDS} records")
    for number, record in enumerate(records, 1):
        try:
            entry = protos.parse_binary("serving.PredictionLog", record, "it")
            if (kind := entry.WhichOneof("log_type")) is None:
                raise InvalidInput(f"it is none of {', '.join(_METHODS)}")
            work = _METHODS[kind](version, getattr(entry, kind).request, limits)
            work.reply(*[call.run() for call in work.calls])
        except Error as error:
            raise Error(f"record {number} of {_FILE} failed: {error}") from None
