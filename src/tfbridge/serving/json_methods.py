"""The inference methods in their JSON forms."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfbridge.errors import InvalidInput
from tfbridge.formats.protos import Message
from tfbridge.serving import json_tensors, messages, methods
from tfbridge.serving.config import Limits
from tfbridge.serving.endpoints import Outputs
from tfbridge.serving.methods import CLASSIFY, PREDICT, REGRESS, Call, Work
from tfbridge.serving.versions import Version

MAX_DEPTH = 32

_BODY = "the request"
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def predict(version: Version, body: bytes, limits: Limits) -> Work[bytes]:
    members = _members(body)
    request = json_tensors.Request(_BODY, members)
    endpoint = methods.endpoint_for(version, _signature(members), PREDICT, CLASSIFY, REGRESS)
    if request.is_by_row and members["instances"] == []:
        raise InvalidInput('"instances" is empty')
    values = request.values(list(endpoint.types))
    for name, value in values.items():
        composite = endpoint.stored.composite_inputs.get(name)
        type = endpoint.types.get(composite.parts[0] if composite else name)
        if type is not None and not type.dtype.hasobject:
            _expect_no_strings(value, name)

    def reply(outputs: Outputs) -> bytes:
        if request.is_by_row and json_tensors.shared_rows(outputs.values()) is None:
            raise InvalidInput(
                'the outputs do not all have the same rows, so ask with "inputs", not "instances"'
            )
        return json_tensors.response(outputs, request.is_by_row).encode()

    return Work([Call(endpoint, endpoint.arrays(values))], reply)


def classify(version: Version, body: bytes, limits: Limits) -> Work[bytes]:
    request = _with_examples(messages.ClassificationRequest(), _members(body))
    calls, answer = methods.classify(version, request, limits)

    def reply(outputs: Outputs) -> bytes:
        rows = answer(outputs).result.classifications
        return _results([[[c.label, _shortest(c.score)] for c in row.classes] for row in rows])

    return Work(calls, reply)


def regress(version: Version, body: bytes, limits: Limits) -> Work[bytes]:
    request = _with_examples(messages.RegressionRequest(), _members(body))
    calls, answer = methods.regress(version, request, limits)

    def reply(outputs: Outputs) -> bytes:
        return _results([_shortest(each.value) for each in answer(outputs).result.regressions])

    return Work(calls, reply)


def _members(body: bytes) -> dict[str, Any]:
    if b"\0" in body:
        raise InvalidInput(f"{_BODY} is not JSON in UTF-8")
    if body.count(b"[") + body.count(b"{") > MAX_DEPTH:
        steps = np.frombuffer(_STRING.sub(b"", body).translate(_STEPS, _NOT_BRACKETS), np.int8)
        # The sum may wrap around, but not before it has passed the limit.
        if steps.cumsum(dtype=np.int8).max(initial=0) > MAX_DEPTH:
            raise InvalidInput(f"{_BODY} nests more than {MAX_DEPTH} levels deep")
    if not isinstance(members := json_tensors.parse_json(body, _BODY), dict):
        raise InvalidInput(f"{_BODY} must be a JSON object")
    return members


def _signature(members: Mapping[str, Any]) -> str:
    if not isinstance(name := members.get("signature_name", ""), str):
        raise InvalidInput('"signature_name" must be a string')
    return name


def _expect_no_strings(value: Any, name: str) -> None:
    """NumPy would first widen every element to the longest string."""
    level = [value]
    while level:
        kinds = set(map(type, level))
        if kinds & {str, bytes}:
            raise InvalidInput(f"the input '{name}' takes numbers, but has a string")
        level = [x for each in level if type(each) is list for x in each] if list in kinds else []


def _with_examples(request: Message, members: Mapping[str, Any]) -> Message:
    if not isinstance(examples := members.get("examples"), list):
        raise InvalidInput(f'{_BODY} must have a list of "examples"')
    listed = request.input.example_list_with_context
    try:
        request.model_spec.signature_name = _signature(members)
        if "context" in members:
            _fill_example(listed.context, members["context"])
        for each in examples:
            _fill_example(listed.examples.add(), each)
    except (ValueError, OverflowError) as error:
        raise InvalidInput(f"{_BODY} has a value that an Example cannot hold: {error}") from None
    return request


def _fill_example(example: Message, features: Any) -> None:
    if not isinstance(features, dict):
        raise InvalidInput("an example or a context must be a JSON object")
    for name, value in features.items():
        feature = example.features.feature[name]
        values = value if isinstance(value, list) else [value]
        if not (kinds := set(map(type, values))):
            continue
        if kinds <= {str, bytes}:
            feature.bytes_list.value.extend(v.encode() if isinstance(v, str) else v for v in values)
        elif kinds == {int}:
            feature.int64_list.value.extend(values)
        elif kinds <= {int, float}:
            feature.float_list.value.extend(map(float, values))
        else:
            raise InvalidInput(f"the feature '{name}' must hold only numbers or only strings")


def _shortest(value: float) -> float:
    """The fewest digits that give the same float32."""
    return float(str(np.float32(value)))


def _results(results: list[Any]) -> bytes:
    return json.dumps({"results": results}).encode() + b"\n"
