"""Taking clusters and launches apart. The verifier, like TensorFlow's, checks little of them."""

from collections.abc import Sequence

from tfbridge.errors import plural
from tfbridge.ir import Builder, Operation, Value


def returned_values(wrapper: Operation) -> Sequence[Value]:
    """What its body gives for each of its results."""
    values = wrapper.body.terminator.operands
    if len(values) != len(wrapper.results):
        count = plural(len(wrapper.results), "result")
        raise wrapper.error(f"has {count}, but returns {len(values)}")
    return values


def inline_wrapper(wrapper: Operation) -> None:
    """Replaces it by the ops of its body."""
    values = list(returned_values(wrapper))
    Builder.before(wrapper).inline_block(wrapper.body)
    wrapper.replace(values)
