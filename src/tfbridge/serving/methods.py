"""What the inference methods mean: the calls that a request stands for, and the reply to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tfbridge.dialects.tf.spelling import spell_type
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import InvalidInput, Unsupported
from tfbridge.formats import protos
from tfbridge.formats.protos import Message
from tfbridge.ir import Array
from tfbridge.serving import messages
from tfbridge.serving.config import Limits
from tfbridge.serving.endpoints import Endpoint, Outputs
from tfbridge.serving.tensor_protos import expect_within, read_inputs, write_output
from tfbridge.serving.versions import Version

PREDICT, CLASSIFY, REGRESS = (f"tensorflow/serving/{m}" for m in ("predict", "classify", "regress"))

Reply = TypeVar("Reply")


class Call(NamedTuple):
    """One run of a signature."""

    endpoint: Endpoint
    arrays: Sequence[Array]
    fetches: Sequence[str] = ()
    """If any, the only outputs that may be computed."""

    def run(self) -> Outputs:
        if self.fetches:
            return self.endpoint.run_for(self.fetches, self.arrays)
        return self.endpoint(self.arrays)


class Work(NamedTuple, Generic[Reply]):
    """A request that has been checked: its calls, and how their outputs become the reply."""

    calls: Sequence[Call]
    reply: Callable[..., Reply]
    """Takes the outputs of each call."""


Method = Callable[[Version, Message, Limits], Work[Message]]


def endpoint_for(version: Version, signature: str, *methods: str) -> Endpoint:
    endpoint = version.endpoint(signature)
    if version.checks_method_names:
        stated = version.signature_defs.signature_def[endpoint.name].method_name
        if stated not in methods:
            raise InvalidInput(
                f"the signature '{endpoint.name}' is for '{stated}', not {' or '.join(methods)}"
            )
    return endpoint


def predict(version: Version, request: Message, limits: Limits) -> Work[Message]:
    endpoint = endpoint_for(version, request.model_spec.signature_name, PREDICT, CLASSIFY, REGRESS)
    declared, chosen = endpoint.stored.outputs, list(request.output_filter)
    for name in chosen:
        if name not in declared:
            raise InvalidInput(f"there is no output '{name}'; there are {', '.join(declared)}")
    if len(set(chosen)) < len(chosen):
        raise InvalidInput("output_filter names an output twice")
    arrays = endpoint.arrays(read_inputs(request.inputs, endpoint.types, limits.tensor_bytes))

    def reply(outputs: Outputs) -> Message:
        response = messages.PredictResponse()
        version.fill_spec(response.model_spec, endpoint.name)
        for name in chosen or declared:
            write_output(response.outputs[name], outputs[name], declared[name].type)
        return response

    skips_writes = endpoint.writes and len(chosen) < len(declared)
    return Work([Call(endpoint, arrays, chosen if skips_writes else ())], reply)


def classify(version: Version, request: Message, limits: Limits) -> Work[Message]:
    examples = _serialized(request.input, limits)
    return _task(version, CLASSIFY, request.model_spec.signature_name, examples)


def regress(version: Version, request: Message, limits: Limits) -> Work[Message]:
    examples = _serialized(request.input, limits)
    return _task(version, REGRESS, request.model_spec.signature_name, examples)


def multi_inference(version: Version, request: Message, limits: Limits) -> Work[Message]:
    examples, tasks = _serialized(request.input, limits), dict[str, Work[Message]]()
    for task in request.tasks:
        if task.model_spec.name != request.tasks[0].model_spec.name:
            raise InvalidInput("all the tasks of a request must name the same model")
        if task.method_name not in (CLASSIFY, REGRESS):
            raise Unsupported(f"a task is {CLASSIFY} or {REGRESS}, not '{task.method_name}'")
        if (name := version.endpoint(task.model_spec.signature_name).name) in tasks:
            raise InvalidInput(f"two tasks name the signature '{name}'")
        tasks[name] = _task(version, task.method_name, name, examples)

    def reply(*outputs: Outputs) -> Message:
        response = messages.MultiInferenceResponse()
        for task, work, each in zip(request.tasks, tasks.values(), outputs, strict=True):
            part = work.reply(each)
            field = "classification_result" if task.method_name == CLASSIFY else "regression_result"
            response.results.add(model_spec=part.model_spec, **{field: part.result})
        return response

    return Work([call for work in tasks.values() for call in work.calls], reply)


def _serialized(input: Message, limits: Limits) -> Array:
    """Each example with the features of the context, unless it has its own."""
    with_context = input.example_list_with_context
    if not (examples := input.example_list.examples or with_context.examples):
        raise InvalidInput("the request has no examples")
    if with_context.HasField("context"):
        expect_within(len(examples) * with_context.context.ByteSize(), limits.tensor_bytes)
        context = with_context.context.SerializeToString()
        examples = (protos.Example.FromString(context + e.SerializeToString()) for e in examples)
    return np.fromiter((each.SerializeToString() for each in examples), object)


def _task(version: Version, method: str, signature: str, examples: Array) -> Work[Message]:
    endpoint = endpoint_for(version, signature, method)
    allowed = ["classes", "scores"] if method == CLASSIFY else ["outputs"]
    gives = set(endpoint.stored.outputs)
    if list(endpoint.types) != ["inputs"] or not gives or not gives <= set(allowed):
        raise InvalidInput(
            f"the signature '{endpoint.name}' is not for {method}, which needs the one input "
            f"'inputs', and no output but {' and '.join(map(repr, allowed))}"
        )

    def reply(outputs: Outputs) -> Message:
        response = (_classified if method == CLASSIFY else _regressed)(outputs, len(examples))
        version.fill_spec(response.model_spec, endpoint.name)
        return response

    return Work([Call(endpoint, endpoint.arrays({"inputs": examples}))], reply)


def _classified(outputs: Outputs, count: int) -> Message:
    shape = next(iter(outputs.values())).shape
    for name, array in outputs.items():
        dtype = object if name == "classes" else np.float32
        if array.dtype != dtype or array.shape != shape or shape[:-1] != (count,):
            kind = "strings" if name == "classes" else "float32"
            raise _misshapen(name, array, f"{kind} of the shape [{count}, classes]")
    labels = outputs["classes"] if "classes" in outputs else np.full(shape, b"", object)
    scores: Array = outputs["scores"] if "scores" in outputs else np.zeros(shape)
    response = messages.ClassificationResponse(result={})
    for row in zip(labels.tolist(), scores.tolist(), strict=True):
        classes = response.result.classifications.add().classes
        for label, score in zip(*row, strict=True):
            classes.add(label=label.decode(errors="replace"), score=score)
    return response


def _regressed(outputs: Outputs, count: int) -> Message:
    array = outputs["outputs"]
    if array.dtype != np.float32 or array.shape not in ((count,), (count, 1)):
        raise _misshapen("outputs", array, f"float32[{count}] or float32[{count}, 1]")
    regressions = [{"value": each} for each in array.ravel().tolist()]
    return messages.RegressionResponse(result={"regressions": regressions})


def _misshapen(name: str, array: Array, wanted: str) -> InvalidInput:
    return InvalidInput(f"the output '{name}' must be {wanted}, not {spell_type(type_of(array))}")
