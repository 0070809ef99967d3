"""Running passes on text, and checking what comes out."""

import re

import pytest

import tfbridge.compiler.pipelines  # noqa: F401
from tfbridge import Error, ir


def parse(text):
    return ir.parse_module(text, "test.mlir", allow_unregistered=True)


def transformed(text, pipeline=""):
    """The module after the pipeline, verified."""
    module = parse(text)
    ir.run_pipeline(module, pipeline)
    return module


def opt(text, pipeline=""):
    return ir.to_text(transformed(text, pipeline))


def assert_becomes(text, pipeline, expected):
    """The whole output is `expected`, whatever that calls its values."""
    assert opt(text, pipeline) == opt(expected)


def assert_unchanged(text, pipeline):
    assert_becomes(text, pipeline, text)


def assert_rejected(text, words, pipeline=""):
    """Parsing, verifying or the pipeline fails with a message that holds `words`."""
    with pytest.raises(Error, match=re.escape(words)):
        opt(text, pipeline)


def op_names(scope):
    """The names of all the ops inside, in order."""
    return [op.name for op in scope.walk()]
