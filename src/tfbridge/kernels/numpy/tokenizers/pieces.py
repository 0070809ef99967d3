"""The pieces of many words, where each distinct word is cut only once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tfbridge.ir import Array
from tfbridge.kernels.numpy import rows


def cut_each(
    words: Sequence[bytes], cut: Callable[[bytes], Sequence[Any]], *dtypes: DTypeLike
) -> tuple[Array, list[Array]]:
    """How many pieces each word has, and a column for each field of a piece.

    `cut` gives the fields of a word's pieces end to end, and `dtypes` are those of the fields.
    """
    distinct = dict.fromkeys(words)
    numbers = dict(zip(distinct, range(len(distinct)), strict=True))
    which = np.fromiter(map(numbers.__getitem__, words), np.intp, len(words))
    found, width = list(map(cut, distinct)), len(dtypes)
    counts, fields = rows.lengths_of(found) // width, rows.flattened(found)
    places = rows.ranges(rows.splits_of(counts)[which], counts[which])
    return counts[which], [fields[n::width].astype(each)[places] for n, each in enumerate(dtypes)]
