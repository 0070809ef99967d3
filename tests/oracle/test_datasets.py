"""`tf.data` pipelines within a call give TensorFlow's elements and cardinalities, in both tiers."""

import numpy as np
import pytest
import tensorflow as tf

import tfbridge
from tfbridge.ir import CompileError

Dataset, AUTOTUNE = tf.data.Dataset, tf.data.AUTOTUNE
NUMBERS = np.int64([3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5])


def slices(x):
    return Dataset.from_tensor_slices(x)


def ranges(x):
    return slices(x).map(tf.range)


def short(n):
    return Dataset.range(n % 4).map(lambda i: 10 * n + i)


def no_prefetch():
    options = tf.data.Options()
    options.autotune.enabled = options.experimental_optimization.inject_prefetch = False
    return options


def twice(dataset):
    return dataset.concatenate(dataset)


SUMS = tf.data.experimental.Reducer(lambda _: np.int64(0), tf.add, lambda total: total)
PIPELINES = {
    "tensors": lambda x: Dataset.from_tensors(x).repeat(2).unbatch(),
    "range": lambda x: Dataset.range(x[0] + 9, -4, -3, output_type=tf.int32),
    "list": lambda x: tf.data.experimental.from_list([(1, 2), (3, 4)]).map(tf.multiply),
    "counter": lambda x: Dataset.counter(x[0], 2).take(4),
    "map": lambda x: slices(x).map(lambda n: n * x[1]).map(tf.square, AUTOTUNE).prefetch(2),
    "filter": lambda x: slices(x).filter(lambda n: n > x[0]).with_options(no_prefetch()),
    "take_and_skip": lambda x: slices(x).repeat().skip(3).take(20).skip(2).take(-1),
    "skip_all": lambda x: twice(slices(x).skip(-1).repeat()).concatenate(slices(x).repeat(2)),
    "take_while": lambda x: slices(x).repeat().take_while(lambda n: n < 9),
    "shard": lambda x: slices(x).shard(3, 1),
    "zip": lambda x: Dataset.zip(slices(x).enumerate(), slices(x[2:])).map(lambda a, b: a[0] * b),
    "batch": lambda x: slices(x).batch(4).map(tf.reduce_sum),
    "whole_batches": lambda x: slices(x).batch(3, True, num_parallel_calls=2).unbatch(),
    "padded": lambda x: ranges(x).padded_batch(3, padding_values=np.int64(-1)),
    "padded_to": lambda x: ranges(x).padded_batch(4, [10], drop_remainder=True),
    "strings": lambda x: slices(tf.as_string(x)).padded_batch(2).map(tf.strings.reduce_join),
    "ragged": lambda x: ranges(x).ragged_batch(3).map(lambda rows: rows.to_tensor()),
    "flat_map": lambda x: slices(x).flat_map(short),
    "interleave": lambda x: slices(x).interleave(short, 3, 2),
    "parallel_interleave": lambda x: slices(x).interleave(short, 4, 1, num_parallel_calls=2),
    "window": lambda x: slices(x).window(3, 2, 2).flat_map(lambda w: w.batch(3)),
    "windows": lambda x: slices(x).window(2, 3, drop_remainder=True),
    "scan": lambda x: slices(x).scan(x[0], lambda total, n: (total + n, total * x[1])),
    "unique": lambda x: slices(x).unique(),
    "cache": lambda x: slices(x).shuffle(5, seed=1).cache().repeat(2),
    "shuffle": lambda x: slices(x).shuffle(4, seed=7).repeat(3),
    "shuffle_all": lambda x: twice(slices(x).shuffle(tf.data.UNKNOWN_CARDINALITY, seed=-7)),
    "same_shuffle": lambda x: slices(x).shuffle(99, 2, reshuffle_each_iteration=False).repeat(2),
    "repeats_twice": lambda x: twice(slices(x).shuffle(4, seed=7).map(tf.square).repeat(2)),
    "fused_twice": lambda x: twice(slices(x).shuffle(4, seed=7).repeat(2)),
    "random": lambda x: twice(Dataset.random(4, rerandomize_each_iteration=True).take(3)),
    "same_random": lambda x: twice(Dataset.random(4).take(3)),
    "choose": lambda x: Dataset.choose_from_datasets(
        [slices(x), Dataset.range(2)], slices(x % 2), stop_on_empty_dataset=False
    ),
    "sample": lambda x: Dataset.sample_from_datasets([slices(x), short(x[0])], [0.6, 0.4], seed=5),
    "counted": lambda x: slices(x).take(2).apply(tf.data.experimental.assert_cardinality(2)),
    "sparse": lambda x: (
        slices(tf.sparse.from_dense(x[:, None] % tf.range(2, 5, dtype=tf.int64)))
        .batch(3)
        .map(tf.sparse.to_dense)
    ),
    "rebatch": lambda x: slices(x).batch(4).rebatch(3),
    "rebatch_in_turn": lambda x: slices(x[:, None] * x[:2]).batch(5).rebatch([2, 0, 1], True),
    "rebatch_none_first": lambda x: slices(x).batch(2).rebatch([0, 4]),
    "sparse_batch": lambda x: ranges(x).sparse_batch(3, [9]).map(tf.sparse.to_dense),
    "sparse_batch_to": lambda x: (
        ranges(x).sparse_batch(4, [11]).map(lambda s: s.indices + s.dense_shape)
    ),
    "buckets": lambda x: ranges(x).bucket_by_sequence_length(tf.size, [3, 6], [2, 3, 2]),
    "reducer": lambda x: slices(x).apply(
        tf.data.experimental.group_by_reducer(lambda n: n % 3, SUMS)
    ),
    "map_and_batch": lambda x: slices(x).apply(tf.data.experimental.map_and_batch(tf.square, 4)),
}


def everything(dataset):
    """The cardinality, and the shape and the values of each element, as text."""

    def spelled(element):
        if isinstance(element, Dataset):
            element = element.batch(99).get_single_element()
        values = element if element.dtype == tf.string else tf.as_string(element)
        return tf.strings.reduce_join(
            tf.concat([tf.as_string(tf.shape(element)), tf.reshape(values, [-1])], 0), separator=" "
        )

    text = dataset.reduce("", lambda text, element: text + "|" + spelled(element))
    return {"text": text, "cardinality": dataset.cardinality()}


def by_iterator(x, state):
    iterator = iter(slices(x).batch(2))
    total = tf.reduce_sum(next(iterator))
    for batch in iterator:
        total = total * 2 + tf.reduce_sum(batch)
    return {"total": total, "more": iterator.get_next_as_optional().has_value()}


def with_state(x, state):
    """The function reads and writes a variable when an element is asked for, and not before."""
    state.assign(1)
    iterator = iter(slices(x).map(lambda n: state.assign_add(n) * 2).with_options(no_prefetch()))
    matrix = tf.cast(x[:, None] * x, tf.float32)
    state.assign(tf.cast(tf.reduce_sum(matrix @ matrix), tf.int64))
    first = next(iterator)
    return {"first": first, "between": state + 0, "second": next(iterator), "after": state + 0}


FUNCTIONS = {
    **{name: lambda x, _, make=make: everything(make(x)) for name, make in PIPELINES.items()},
    "noise": lambda x, _: everything(
        slices(x).map(lambda n: n + tf.random.uniform([], 0, 99, tf.int64, seed=3)).repeat(2)
    ),
    "iterator": by_iterator,
    "state": with_state,
}
FAULTY = {
    "uneven": lambda x, _: everything(ranges(x).batch(2)),
    "too_long": lambda x, _: everything(ranges(x).padded_batch(2, [4])),
    "not_single": lambda x, _: {"y": slices(x).get_single_element()},
    "exhausted": lambda x, _: {"y": next(iter(slices(x).skip(99)))},
    "no_size": lambda x, _: everything(slices(x).batch(x[0] - 3)),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path, module = tmp_path_factory.mktemp("datasets"), tf.Module()
    module.state = tf.Variable(np.int64(0))

    def traced(function):
        serve = tf.function(lambda x: function(x, module.state))
        return serve.get_concrete_function(tf.TensorSpec([None], tf.int64))

    signatures = {name: traced(each) for name, each in (FUNCTIONS | FAULTY).items()}
    tf.saved_model.save(module, path, signatures=signatures)
    return path


@pytest.fixture(scope="module", params=["general", "compiled"])
def models(request, saved):
    """Both are fresh, as random ops have state."""
    return tfbridge.load(saved, tier=request.param), tf.saved_model.load(saved)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_pipeline_matches_tensorflow(models, name):
    ours, theirs = (each.signatures[name] for each in models)
    for x in (NUMBERS, NUMBERS[3:]):
        expected = {key: np.asarray(each.numpy()).item() for key, each in theirs(x=x).items()}
        assert {key: each.item() for key, each in ours(x=x).items()} == expected


@pytest.mark.parametrize("name", FAULTY)
def test_what_tensorflow_rejects_is_an_error(models, name):
    ours, theirs = (each.signatures[name] for each in models)
    with pytest.raises(tf.errors.OpError):
        theirs(x=NUMBERS)
    with pytest.raises(CompileError, match=r"Dataset|Iterator"):
        ours(x=NUMBERS)
