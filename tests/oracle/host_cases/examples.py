"""tf.Example and tf.SequenceExample, in each version of their ops."""

import numpy as np
import tensorflow as tf
from oracle.cases.drawing import f32, operands, values
from oracle.host_cases import cases
from oracle.host_cases.sparse import i64
from oracle.host_cases.text import texts
from support.host import strings

_TYPES = [tf.string, tf.int64, tf.float32]


def _fill(feature, array):
    kind = {"O": "bytes_list", "i": "int64_list", "f": "float_list"}[array.dtype.kind]
    getattr(feature, kind).value.extend(array.tolist())


def _serialized(rng):
    """A SequenceExample, which also reads as an Example."""
    example = tf.train.SequenceExample()
    features = {
        "words": texts(rng, (rng.integers(3),)),
        "ids": values(rng, (rng.integers(4),), np.int64) << 40,
        "weights": values(rng, (2 * rng.integers(3),)),
        "pair": values(rng, (2,)),
    }
    for key, array in features.items():
        if rng.random() < 0.7:
            _fill(example.context.feature[key], array)
            for _ in range(rng.integers(3)):
                _fill(example.feature_lists.feature_list[key].feature.add(), array)
    _fill(example.context.feature["always"], i64([rng.integers(9)]))
    return example.SerializeToString()


def _batches(rng, single):
    good = [_serialized(rng) for _ in range(12)]
    if single:
        return map(strings, [*good, good[0][:4], good[0] + good[1], b""])
    damaged = [[good[0], each, good[1]] for each in (good[2][:4], b"\x0a", b"", b"\x7f")]
    return map(strings, [good, good[:1], [], [good[0] + good[1], good[2]], *damaged])


@cases("ParseExample", "ParseExampleV2", "ParseSingleExample")
def examples(op, rng):
    layouts = [
        (["words", "ids"], _TYPES[:2], ["always", "pair", "weights"], [[], [2, 1], [None, 2]]),
        (["ids"], [tf.float32], [], []),
        ([], [], ["always", "weights"], [[1], [2, 1]]),
    ]
    for sparse_keys, types, dense_keys, shapes in layouts:
        for serialized in _batches(rng, "Single" in op):
            defaults = [i64([]), f32([[7], [8]]), f32(9)][: len(dense_keys)]
            arguments = {
                "serialized": serialized,
                "dense_defaults": defaults,
                "dense_shapes": shapes,
            }
            arguments |= {
                "sparse_keys": sparse_keys,
                "dense_keys": dense_keys,
                "sparse_types": types,
            }
            if op != "ParseExample":
                arguments["num_sparse"] = len(types)
            if op != "ParseSingleExample":
                arguments["names"] = strings([])
            if op == "ParseExampleV2":
                arguments |= {"ragged_keys": ["absent"], "ragged_value_types": [tf.float32]}
                arguments["ragged_split_types"] = [tf.int32]
            yield arguments


@cases("ParseSequenceExample", "ParseSequenceExampleV2", "ParseSingleSequenceExample")
def sequence_examples(op, rng):
    for serialized in list(_batches(rng, "Single" in op))[:4]:
        for optional in True, False:
            arguments = {
                "serialized": serialized,
                "debug_name": strings("" if "Single" in op else []),
                "context_sparse_keys": ["words"],
                "context_sparse_types": [tf.string],
                "context_dense_keys": ["pair"],
                "context_dense_shapes": [[2]],
                "context_dense_defaults": [f32([7, 8])],
                "feature_list_sparse_keys": ["ids"],
                "feature_list_sparse_types": [tf.int64],
                "feature_list_dense_keys": ["pair"],
                "feature_list_dense_types": [tf.float32],
                "feature_list_dense_shapes": [[1, 2]],
                "feature_list_dense_missing_assumed_empty": ["pair"] * optional,
            }
            if "Single" not in op:
                arguments |= {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1}
                arguments["Nfeature_list_dense"] = 1
            if op == "ParseSequenceExample":
                arguments["Ncontext_dense"] = 1
            if op.endswith("V2"):
                arguments["feature_list_dense_missing_assumed_empty"] = [optional]
                for part in "context", "feature_list":
                    arguments[f"{part}_ragged_keys"] = ["weights"]
                    arguments[f"{part}_ragged_value_types"] = [tf.float32]
                    arguments[f"{part}_ragged_split_types"] = [tf.int64]
            yield arguments


@cases("DecodeJSONExample")
def json_examples(op, rng):
    feature = '{"features": {"feature": {"a": %s}}}'
    lists = '{"int64List": {"value": ["1", 2]}}', '{"bytes_list": {"value": ["YQ=="]}}', "{}"
    lists += ('{"floatList": {"value": [1.5, -2]}}, "z": {"int64List": {"value": [-1]}}, "b": {}',)
    yield operands(op, strings([feature % each for each in lists]))
    yield operands(op, strings(["{}", '{"features": {}}']))
    yield operands(op, strings("{]"))
