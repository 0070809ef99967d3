"""Seeded cases for comparing each op with TensorFlow, in files by family."""

from typing import NamedTuple

GENERATORS = {}


class Variable(NamedTuple):
    """An operand that is a variable with this value. Its value afterwards is compared too."""

    value: object


def cases(*op_types, compare=None, tolerance=1):
    """Registers `generator(op_type, rng)`, which yields keyword arguments for `tf.raw_ops`.

    NumPy arrays, and lists of them, are fed. If TensorFlow rejects a case, we must too.
    `compare(ours, theirs, arguments)` replaces the comparison of the lists of results, for results
    that are not unique; `tolerance` scales the allowed rounding error.
    """

    def register(generator):
        for op_type in op_types:
            GENERATORS.setdefault(op_type, []).append((generator, compare, tolerance))
        return generator

    return register
