"""`cf`, `scf`, `arith`, `tensor` and `tf_device` ops run in both tiers."""

import itertools

import numpy as np
import pytest
from support.flow import expand
from support.mlir import op_names, opt, transformed
from support.random_programs import random_module

import tfbridge
from tfbridge import ir


@pytest.fixture
def load(tmp_path):
    def opened(text, **options):
        (path := tmp_path / "model.mlir").write_text(expand(text))
        main = tfbridge.load(path, **options).signatures["main"]

        def call(*values):
            outputs = main(**dict(zip(main.inputs, values, strict=True)))
            return [each.tolist() for each in outputs.values()]

        return call

    return opened


def random_graph(seed, size=5):
    """Each block scrambles a number and spends fuel, and its branch tests one or the other."""
    random = np.random.default_rng(seed)
    jumps = [(random.integers(size), random.integers(n + 1, size + 1)) for n in range(size)]
    text = """func.func @main(%in: <i32>) -> <i32> {
      %x = tensor.extract %in[] : <i32>
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %fuel = arith.constant 9 : i32
      cf.br ^b0(%x, %fuel : i32, i32)"""
    for n, (taken, onward) in enumerate(jumps):
        text += f"""
        ^b{n}(%x{n}: i32, %f{n}: i32):
          %k{n} = arith.constant {2 * n + 3} : i32
          %m{n} = arith.muli %x{n}, %k{n} : i32
          %y{n} = arith.addi %m{n}, %f0 : i32
          %g{n} = arith.subi %f{n}, %one : i32
          %bit{n} = arith.andi %y{n}, %k{n} : i32
          %set{n} = arith.cmpi ugt, %bit{n}, %one : i32
          %left{n} = arith.cmpi sgt, %g{n}, %zero : i32
          %go{n} = arith.andi %set{n}, %left{n} : i1
          cf.cond_br %go{n}, ^b{taken}(%y{n}, %g{n} : i32, i32), ^b{onward}(%m{n}, %g{n} : i32, i32)"""
    text += f"""
      ^b{size}(%last: i32, %unused: i32):
        %sum = arith.addi %last, %y0 : i32
        %out = tensor.from_elements %sum : <i32>
        return %out : <i32>
      }}"""

    def expected(x):
        block, fuel = 0, 9
        while block < size:
            first_fuel = fuel if block == 0 else first_fuel  # noqa: F821
            product = x * (2 * block + 3)
            y, fuel = product + first_fuel, fuel - 1
            first_y = y if block == 0 else first_y  # noqa: F821
            goes = y & (2 * block + 3) > 1 and fuel > 0
            x, block = (y, int(jumps[block][0])) if goes else (product, int(jumps[block][1]))
        return (x + first_y + 2**31) % 2**32 - 2**31

    return text, expected


@pytest.mark.parametrize("seed", range(24))
def test_any_graph_of_blocks(load, seed):
    text, expected = random_graph(seed, size=2 + seed % 4)
    assert "cf.cond_br" not in op_names(transformed(expand(text), "tfbridge-raise"))
    main = load(text, tier="general") if seed % 6 else load(text, host_fallback=False)
    assert [main(x) for x in range(8)] == [[expected(x)] for x in range(8)]


@pytest.mark.parametrize(
    "pipeline",
    [
        "tf-functional-control-flow-to-cfg, inline",
        "tf-functional-control-flow-to-regions, convert-tf-control-flow-to-scf, inline",
        "tf-simple-device-assignment, tf-device-cluster-formation, tf-device-launch-outlining",
    ],
)
def test_lowered_programs_regain_their_structure(pipeline):
    for seed in range(3):
        module = transformed(ir.to_text(random_module(seed)), pipeline)
        cases = op_names(module).count("tf.CaseRegion")
        ir.run_pipeline(module, "tfbridge-raise")
        assert {op.spec.dialect for op in module.walk()} == {"tf", "func"}
        assert op_names(module).count("tf.CaseRegion") == cases


def test_a_condition_that_hands_on_other_values(load, each_tier):
    main = load("""func.func @main(%x: <f32>) -> (<f32>, <i64>) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %r:2 = scf.while (%i = %zero, %v = %x) : (index, <f32>) -> (<f32>, index) {
        %next = arith.addi %i, %one : index
        %twice = arith.addf %v, %v : <f32>
        %three = arith.constant 3 : index
        %go = arith.cmpi slt, %next, %three : index
        scf.condition(%go) %twice, %next : <f32>, index
      } do {
      ^bb0(%w: <f32>, %j: index):
        %less = arith.subf %w, %x : <f32>
        %square = arith.mulf %less, %w : <f32>
        scf.yield %j, %square : index, <f32>
      }
      %n = arith.index_cast %r#1 : index to i64
      %count = tensor.from_elements %n : <i64>
      return %r#0, %count : <f32>, <i64>
    }""")
    assert main(1.0) == [24, 3]


@pytest.mark.parametrize(("type", "values"), [("i1", (0, 1)), ("i8", (-128, -1, 0, 100))])
def test_integer_ops_agree_with_their_folders(load, type, values):
    left, right = (list(each) for each in zip(*itertools.product(values, repeat=2), strict=True))
    given, truths = f"<{len(left)}x{type}>", f"<{len(left)}xi1>"
    ops = dict.fromkeys(["addi", "subi", "muli", "andi", "ori", "xori"], given)
    ops |= {
        f"cmpi {each},": truths
        for each in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
    }
    lines = [f"%r{n} = arith.{name} %a, %b : {given}" for n, name in enumerate(ops)]
    returned, types = ", ".join(f"%r{n}" for n in range(len(ops))), ", ".join(ops.values())
    text = f"""func.func @main() -> ({types}) {{
      %a = arith.constant dense<{left}> : {given}
      %b = arith.constant dense<{right}> : {given}
      {" ".join(lines)}
      return {returned} : {types}
    }}"""
    folded = opt(expand(text), "canonicalize")
    assert "cmpi" not in folded
    assert load(text)() == load(folded)()


def test_elements_and_sizes(load, each_tier):
    main = load("""func.func @main(%x: <?x2xf32>, %at: <i32>) -> (<2xf32>, <i32>) {
      %zero = arith.constant 0 : index
      %n = tensor.extract %at[] : <i32>
      %row = arith.index_cast %n : i32 to index
      %a = tensor.extract %x[%row, %zero] : <?x2xf32>
      %b = tensor.extract %x[%zero, %row] : <?x2xf32>
      %both = tensor.from_elements %a, %b : <2xf32>
      %rows = tensor.dim %x, %zero : <?x2xf32>
      %narrow = arith.index_cast %rows : index to i32
      %count = tensor.from_elements %narrow : <i32>
      return %both, %count : <2xf32>, <i32>
    }""")
    assert main([[1, 2], [3, 4], [5, 6]], 1) == [[3, 2], 3]
    with pytest.raises(tfbridge.InvalidInput):
        main([[1, 2], [3, 4], [5, 6]], 2)


def test_for(load, each_tier):
    main = load("""func.func @main(%start: <i32>, %limit: <i32>, %step: <i32>) -> <i32> {
      %sum = "tf.For"(%start, %limit, %step, %start) {body = @add} : (<i32>, <i32>, <i32>, <i32>) -> <i32>
      return %sum : <i32>
    }
    func.func private @add(%i: <i32>, %sum: <i32>) -> <i32> {
      %0 = "tf.AddV2"(%i, %sum) : (<i32>, <i32>) -> <i32>
      return %0 : <i32>
    }""")
    for bounds in [(0, 5, 2), (5, 0, -2), (3, 3, 0)]:
        assert main(*bounds) == [bounds[0] + sum(range(*bounds[:2], bounds[2] or 1))]
    with pytest.raises(tfbridge.InvalidInput, match="does not lead from its start to its limit"):
        main(0, 5, -1)


def test_device_ops(load, each_tier):
    main = load("""func.func @main(%x: <f32>, %y: <f32>) -> (<f32>, <f32>, <f32>, <f32>) {
      %r:4 = tf_device.replicate([%x, %y] as %own: <f32>, %y as %all: <f32>) {n = 2 : i32} {
        %p:2 = "tf_device.parallel_execute"() ({
          %0 = "tf_device.cluster_func"(%own, %all) {func = @times} : (<f32>, <f32>) -> <f32>
          tf_device.return %0 : <f32>
        }, {
          %0 = "tf_device.cluster"() ({
            %1 = "tf_device.launch_func"(%own, %own) {device = "d", func = @times} : (<f32>, <f32>) -> <f32>
            tf_device.return %1 : <f32>
          }) : () -> <f32>
          tf_device.return %0 : <f32>
        }) : () -> (<f32>, <f32>)
        tf_device.return %p#0, %p#1 : <f32>, <f32>
      }
      return %r#0, %r#1, %r#2, %r#3 : <f32>, <f32>, <f32>, <f32>
    }
    func.func private @times(%a: <f32>, %b: <f32>) -> <f32> {
      %0 = "tf.Mul"(%a, %b) : (<f32>, <f32>) -> <f32>
      return %0 : <f32>
    }""")
    assert main(2, 5) == [10, 25, 4, 25]


@pytest.mark.parametrize("pipeline", ["", ", cluster-tf-ops-by-host"])
def test_hosts_that_send_to_each_other(load, pipeline):
    worker = '{device = "/job:worker/replica:0/task:1/device:CPU:0"}'
    text = f"""func.func @main(%x: <f32>) -> <f32> {{
      %0 = "tf.Square"(%x) {worker} : (<f32>) -> <f32>
      %1 = "tf.AddV2"(%0, %x) : (<f32>, <f32>) -> <f32>
      %2 = "tf.Mul"(%1, %0) {worker} : (<f32>, <f32>) -> <f32>
      %3 = "tf.Neg"(%2) : (<f32>) -> <f32>
      return %3 : <f32>
    }}"""
    assert load(opt(expand(text), f"tf-cross-host-transfer{pipeline}"))(2) == [-24]
