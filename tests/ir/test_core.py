import numpy as np
import pytest
from support.mlir import assert_rejected, op_names, parse

from tfbridge import ir
from tfbridge.dialects import builtin, func


def test_equal_types_are_one_object():
    assert ir.TensorType([np.int64(2), None], ir.f32) is ir.Parser("tensor<2x?xf32>").type()


def test_attribute_keys_tell_apart_what_python_takes_for_equal():
    values = [1, True, 1.0, ir.IntAttr(1, ir.i32), 0.0, -0.0, (1,), ir.DenseArray([1], ir.i64)]
    assert len(set(map(ir.attribute_key, values))) == len(values)


def test_uses_follow_every_change_of_operands():
    block = ir.Block([ir.i32, ir.i32])
    x, y = block.arguments
    op = block.append(ir.Operation("t.a", [x, x, y]))
    x.replace_uses(y)
    assert (x.use_count, sorted(n for _, n in y.uses)) == (0, [0, 1, 2])
    op.set_operands([x])
    assert (x.uses, y.uses) == ([(op, 0)], [])
    op.erase()
    assert (x.uses, block.ops) == ([], [])


def test_remapping_swaps_the_operands_of_one_op_only():
    x, y, z = ir.Block([ir.i32] * 3).arguments
    outer = ir.Operation("t.outer", [x, y], regions=[ir.Region(ir.Block())])
    outer.body.append(ir.Operation("t.inner", [x]))
    outer.remap_operands({x: z})
    assert outer.nested_operands() == [z, y, x]
    assert z.uses == [(outer, 0)]


def test_order_stays_right_under_random_moves():
    rng, block = np.random.default_rng(0), ir.Block()
    expected = [block.append(ir.Operation("t.a")) for _ in range(5)]
    for _ in range(400):
        op = (
            expected.pop(rng.integers(len(expected))) if rng.random() < 0.5 else ir.Operation("t.a")
        )
        at = min(rng.choice([0, 1, 1, 1, 10**6]), len(expected))
        block.insert(op, expected[at] if at < len(expected) else None)
        expected.insert(at, op)
        first, second = rng.integers(len(expected), size=2)
        assert expected[first].is_before(expected[second]) == (first < second)
    assert block.ops == expected


def test_a_clone_shares_nothing_with_the_original():
    module = parse("""%0 = "t.a"(%1) : (i32) -> i32
    %1 = "t.b"() ({ "t.c"(%0) : (i32) -> () }) : () -> i32""")
    copy = module.clone()
    assert ir.to_text(copy) == ir.to_text(module)
    assert all(copy.contains(v.op) for op in copy.walk() for v in op.operands)


def test_symbols_are_found_as_they_come_go_and_change_names():
    module = builtin.new_module()
    functions = [func.new_function("f", []) for _ in range(12)]
    names = [ir.insert_symbol(module, each) for each in functions]
    assert names == ["f", *(f"f_{n}" for n in range(11))]
    ir.rename_symbol(functions[0], "g")
    functions[1].erase()
    assert [ir.lookup_symbol(module, n) for n in ("f", "g", "f_0")] == [None, functions[0], None]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('"t.a"(%0) : (i1) -> ()\n%0 = "t.b"() : () -> i1\nreturn', "may not be defined"),
        (
            'cf.cond_br %p, ^a, ^b\n^a:\n%0 = "t.a"() : () -> i1\ncf.br ^b\n^b:\n"t.b"(%0) : (i1) -> ()\nreturn',
            "'t.b' uses operand 0",
        ),
        ("return\nreturn", "other ops follow it"),
        ("%0 = arith.constant 1 : i32", "not a terminator"),
        ("return %p : i1", "promises ()"),
        ("call @g() : () -> ()\nreturn", "no function has that name"),
    ],
)
def test_the_verifier_refuses(body, words):
    assert_rejected(f"func.func @f(%p: i1) {{\n{body}\n}}", words)


def test_a_definition_in_a_dominating_block_may_come_later_in_the_text():
    module = parse("""func.func @f() {
      cf.br ^define
    ^use:
      "t.use"(%0) : (i1) -> ()
      cf.br ^define
    ^define:
      %0 = "t.define"() : () -> i1
      cf.br ^use
    }""")
    assert next(module.walk("t.use")).operands[0].op.name == "t.define"


def test_rewriting_a_long_chain_needs_no_recursion():
    patterns = ir.pattern_set()
    patterns("t.copy")(lambda op, b: op.operands[0])
    function = func.new_function("f", [ir.i32], [ir.i32])
    b, value = ir.Builder.at_end(function.body), function.body.arguments[0]
    for _ in range(5000):
        value = b.value("t.copy", [value], ir.i32)
    b.create(func.RETURN, [value])
    assert ir.apply_patterns(function, patterns)
    assert op_names(function) == [func.RETURN]


def test_a_replacement_inherits_the_location():
    patterns = ir.pattern_set()
    patterns("t.old")(lambda op, b: b.value("t.new", (), ir.i32))
    module = parse('%0 = "t.old"() : () -> i32 loc("node")')
    ir.apply_patterns(module, patterns)
    assert (module.body.first.name, module.body.first.location) == ("t.new", ir.NameLoc("node"))


def test_a_replacement_takes_the_place_and_the_uses():
    b = ir.Builder.at_end(block := ir.Block([ir.i32]))
    old = b.create("t.old", (), [ir.f32])
    user = b.create("t.user", old.results)
    new = old.replace_with("t.new", block.arguments, {"n": 1})
    assert block.ops == [new, user] and new.result_types == [ir.f32]
    assert new.result.only_user("t.user") is user and new.result.only_user("t.other") is None
    new.erase_if_unused()
    user.erase_if_unused()
    assert block.ops == [new]


def test_a_required_attribute_must_be_of_its_class():
    op = ir.Operation("t.a", attributes={"n": 1})
    assert (op.required("n", int), op.required("flag", bool, False)) == (1, False)
    for name in ("n", "absent"):
        with pytest.raises(ir.CompileError, match=f"needs a string as its attribute {name}"):
            op.required(name, str)
