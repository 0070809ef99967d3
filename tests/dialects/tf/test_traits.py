"""The traits agree with the op table, and no code goes round them by reading an op's name."""

import ast
from pathlib import Path

import pytest

import tfbridge
from tfbridge.dialects.tf import op_def, traits

SOURCE = Path(tfbridge.__file__).parent
# In these packages, whatever has a `name` is an op or a dtype.
IR_PACKAGES = ("dialects", "analysis", "passes", "legalize", "partition", "compiler")


def test_a_word_that_names_no_op_is_an_error():
    assert traits.family("Add Bitwise*r") == {"tf.Add", "tf.BitwiseOr", "tf.BitwiseXor"}
    with pytest.raises(LookupError, match="AddV3"):
        traits.family("AddV3")


def test_elementwise_ops_have_one_result_and_no_state():
    definitions = list(map(op_def, traits.ELEMENTWISE))
    assert [each.name for each in definitions if len(each.outputs) != 1 or each.stateful] == []
    assert {len(op_def(name).inputs) for name in traits.UNARY} == {1}


def test_a_word_within_a_name_gives_no_trait():
    assert "tf.ConvertToCooTensor" not in traits.PRODUCT
    assert "tf.UniqueDataset" not in traits.DATA_DEPENDENT_SHAPE
    assert "tf.StatelessWhile" not in traits.STATELESS_RANDOM


def searched_names(tree):
    """The `x` of each `x.name.startswith(...)`, `x.name.endswith(...)` and `... in x.name`."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Attribute(owner, "name"), "startswith" | "endswith" | "find"):
                yield owner
            case ast.Compare(_, [ast.In() | ast.NotIn()], [ast.Attribute(owner, "name")]):
                yield owner


def test_no_code_searches_the_name_of_an_op():
    found = []
    for path in SOURCE.rglob("*.py"):
        place = path.relative_to(SOURCE)
        for owner in searched_names(ast.parse(path.read_text("utf-8"))):
            text = ast.unparse(owner)
            if text in ("op", "user") or (place.parts[0] in IR_PACKAGES and "dtype" not in text):
                found.append(f"{place}:{owner.lineno}")
    assert found == [], "declare a trait in dialects/tf/traits.py, or list the names"
