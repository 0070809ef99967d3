"""Aliases of types, attributes and locations, and the limits on what they stand for."""

import pytest
from support.mlir import assert_rejected, parse

from tfbridge import ir


def chain(first, step, count):
    """Aliases from #a0 to #a{count}, each of which is `step` with the one before as its `$`."""
    rest = (f"#a{n + 1} = {step.replace('$', f'#a{n}')}" for n in range(count))
    return "\n".join([f"#a0 = {first}", *rest, ""])


def located(step, count, defined_first):
    aliases, op = chain('loc("f.py":1:2)', step, count), f'"t.a"() : () -> () loc(#a{count})\n'
    return aliases + op if defined_first else op + aliases


@pytest.mark.parametrize("defined_first", [True, False])
@pytest.mark.parametrize(
    ("step", "count"),
    [
        ("loc(callsite($ at $))", 24),
        ('loc(fused["l"($), "r"($)])', 24),
        ("loc(fused<[$, $]>[])", 24),
        ('loc("name"($))', 2000),
    ],
)
def test_a_location_cannot_grow_without_limit(step, count, defined_first):
    assert_rejected(located(step, count, defined_first), "nest")


@pytest.mark.parametrize("defined_first", [True, False])
def test_a_long_stack_keeps_its_innermost_frame(defined_first):
    text = located('loc(callsite("inner.py":3:4 at $))', 2000, defined_first)
    module = parse(text)
    assert module.body.first.location.describe() == "inner.py:3:4"
    assert "inner.py" in ir.to_text(parse(ir.to_text(module, debug_info=True)), debug_info=True)


@pytest.mark.parametrize("defined_first", [True, False])
def test_a_short_stack_is_kept_whole(defined_first):
    location = parse(located('loc(callsite("g" at $))', 20, defined_first)).body.first.location
    assert sum(isinstance(each, ir.CallSiteLoc) for each in location.walk()) == 20


@pytest.mark.parametrize(
    ("step", "count"),
    [
        ('["%", $, $]', 60),
        ("[{a = $}, {a = $}]", 40),
        ("[" * 90 + "$" + "]" * 90, 50),
    ],
)
def test_nor_can_an_attribute(step, count):
    assert_rejected(chain("1", step, count), "nests other aliases")


def test_the_limit_is_on_each_alias_and_not_on_its_uses():
    text = chain(f'"{"x" * (1 << 20)}"', "[$, $]", 1) + '"t.a"() {a = #a1} : () -> ()\n' * 20
    assert len(parse(text).body.ops) == 20
