import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfbridge.formats import protos
from tfbridge.kernels.numpy.parsing.features import features_by_key, read_column

KINDS = {
    b"text": ("bytes_list", object, st.binary(max_size=3)),
    b"real": ("float_list", np.float32, st.floats(width=32, allow_nan=False)),
    b"whole": ("int64_list", np.int64, st.integers(-(2**63), 2**63 - 1)),
}


def serialized(entries):
    """Messages laid end to end merge, which keeps the keys' order and any that repeat."""
    parts = (
        protos.Example(features={"feature": {key.decode(): {KINDS[key][0]: {"value": values}}}})
        for key, values in entries
    )
    return b"".join(part.SerializeToString() for part in parts)


@st.composite
def batches(draw):
    """Alike or not in their keys, and in how many values each has."""
    keys = st.lists(st.sampled_from(list(KINDS)), max_size=4)
    keys = st.just(draw(keys)) if draw(st.booleans()) else keys
    least, most = draw(st.sampled_from([(1, 1), (0, 2)]))
    return [
        [(key, draw(st.lists(KINDS[key][2], min_size=least, max_size=most))) for key in draw(keys)]
        for _ in range(draw(st.integers(0, 4)))
    ]


@settings(max_examples=300)
@given(batch=batches())
def test_columns_hold_the_last_entry_of_each_example(batch):
    found = features_by_key([serialized(each) for each in batch], list(KINDS))
    for key, (_, dtype, _) in KINDS.items():
        expected = [dict(each).get(key, []) for each in batch]
        values, lengths = read_column(found[key], np.dtype(dtype), key)
        assert values.dtype == dtype and lengths.tolist() == list(map(len, expected))
        assert values.tolist() == [value for row in expected for value in row]
