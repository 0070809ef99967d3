"""Seeded cases for comparing each host kernel with TensorFlow, in files by family."""

GENERATORS = {}


def cases(*op_types):
    """As `oracle.cases.cases`, for ops that run on the host."""

    def register(generator):
        for op_type in op_types:
            GENERATORS.setdefault(op_type, []).append(generator)
        return generator

    return register
