"""Hashes of strings, with TensorFlow's exact bits: models index their embeddings by them."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tfbridge.dialects.tf.dimensions import check_least_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy.operands import expect_one_of, mapped, scalar
from tfbridge.kernels.numpy_registry import numpy_kernel, object_array

_MULTIPLIER = 0xC6A4A7935BD1E995
_MASK = (1 << 64) - 1
_MURMUR_SEED = 0xDECAFCAFFE


def fingerprints(texts: Array) -> Array:
    import farmhash

    return mapped(farmhash.fingerprint64, texts, np.uint64)


def keyed_hashes(texts: Array, key: Sequence[int]) -> Array:
    """SipHash-2-4."""
    import siphashc

    expect(len(key) == 2, f"needs a key of 2 numbers, not {len(key)}")
    packed = struct.pack("<2Q", *(part & _MASK for part in key))
    function: Callable[[bytes], int] = partial(siphashc.siphash, packed)
    return mapped(function, texts, np.uint64)


def combined(first: Array, second: Array) -> Array:
    """One fingerprint for each pair of fingerprints."""
    multiplier = np.uint64(_MULTIPLIER)

    def mixed(bits: Array) -> Array:
        return np.asarray(bits ^ (bits >> np.uint64(47)))

    state = first ^ multiplier ^ (mixed(second * multiplier) * multiplier)
    return mixed(mixed(state * multiplier) * multiplier)


def murmur(text: bytes) -> int:
    """MurmurHash64A."""
    state = _MURMUR_SEED ^ (len(text) * _MULTIPLIER & _MASK)
    whole = len(text) // 8
    for word in struct.unpack_from(f"<{whole}Q", text):
        word = word * _MULTIPLIER & _MASK
        state = (state ^ (word ^ word >> 47) * _MULTIPLIER) * _MULTIPLIER & _MASK
    if tail := text[8 * whole :]:
        state = (state ^ int.from_bytes(tail, "little")) * _MULTIPLIER & _MASK
    state = (state ^ state >> 47) * _MULTIPLIER & _MASK
    return state ^ state >> 47


def buckets(hashes: Array, number: int) -> Array:
    expect(number > 0, f"needs 1 bucket or more, not {number}")
    return np.asarray(hashes % np.uint64(number)).view(np.int64)


@numpy_kernel("StringToHashBucket")
def hash_bucket(texts: Array, *, num_buckets: int) -> Array:
    return buckets(mapped(murmur, texts, np.uint64), num_buckets)


@numpy_kernel("StringToHashBucketFast")
def fast_hash_bucket(texts: Array, *, num_buckets: int) -> Array:
    return buckets(fingerprints(texts), num_buckets)


@numpy_kernel("StringToHashBucketStrong")
def strong_hash_bucket(texts: Array, *, num_buckets: int, key: Sequence[int]) -> Array:
    return buckets(keyed_hashes(texts, key), num_buckets)


@numpy_kernel("Fingerprint")
def fingerprint(data: Array, method: Array) -> Array:
    """Of each row's bytes. A row of several strings stands for their fingerprints."""
    expect_one_of(scalar(method, "a method"), "method", b"farmhash64")
    check_least_rank(data.shape, "data", 1)
    table = data.reshape(len(data), math.prod(data.shape[1:]))
    if data.dtype != object or table.shape[1] != 1:
        numbers = fingerprints(table) if data.dtype == object else table
        table = object_array([row.tobytes() for row in numbers])
    return fingerprints(table).reshape(-1, 1).view(np.uint8)
