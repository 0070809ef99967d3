import pytest
from support.mlir import assert_becomes, assert_rejected, op_names, opt, parse

from tfbridge import ir
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf_device import Replicate

T, S = "tensor<f32>", "tensor<!tf_type.string>"


def function(body):
    return f"func.func @f(%a: {T}, %b: {T}, %s: {S}) {{\n{body}\nreturn\n}}"


def test_syntax_round_trips_with_replicated_arguments_first():
    text = function(f"""
        %r:2 = tf_device.replicate(%s as %p: {S}, [%a, %b] as %x: {T}) {{n = 2 : i32}} {{
          tf_device.return %x : {T}
        }}
        tf_device.send %r#1 "k" "there" : {T}
        %v = tf_device.receive "k" "here" {{device = "d"}} : {T}
        tf_device.remote_run "there" @g(%v) : ({T}) -> ()""")
    printed = opt(text)
    assert f"([%arg0, %arg1] as %arg3: {T}, %arg2 as %arg4: {S}) {{n = 2 : i32}}" in printed
    assert opt(printed) == opt(ir.to_text(parse(text), generic=True)) == printed


def test_a_replicate_maps_arguments_to_operands():
    module = parse(function(""))
    body = module.body.first.body
    a, b, s = body.arguments
    builder = ir.Builder.at_start(body)
    replicate = Replicate.build(builder, 2, [([a, b], a.type)], [s], [a.type], {"C": ["x", "y"]})
    spread, packed = replicate.op.body.arguments
    ir.Builder.at_end(replicate.op.body).create(tf_device.RETURN, [spread])
    added = replicate.add_replicated([b, a], a.type)
    ir.verify(module)

    assert Replicate.owning(packed) == replicate and Replicate.owning(a) is None
    assert replicate.replicated_arguments == [spread, added]
    assert [replicate.operands(v) for v in (spread, added, packed)] == [[a, b], [b, a], [s]]
    assert [replicate.operand(v, 1) for v in (spread, added, packed)] == [b, a, s]
    assert replicate.results(0) == replicate.op.results
    assert replicate.devices == {"C": ("x", "y")}


def test_wrapping_returns_what_is_used_outside():
    module = parse(
        function(f"""%x = "tf.First"() : () -> {T}
            %y = "tf.Second"(%x) : ({T}) -> {T}
            "tf.Third"(%y) : ({T}) -> ()""")
    )
    first, second, third = module.body.first.body.without_terminator
    cluster = tf_device.wrap(ir.Builder.before(third), tf_device.CLUSTER, [first, second])
    launch = tf_device.wrap_in_launch(first, "cpu")
    regions = [tf_device.returning([], values, ir.UNKNOWN) for values in ([], cluster.results)]
    parallel = tf_device.build_parallel_execute(ir.Builder.after(third), regions)
    ir.verify(module)

    assert third.operands == [cluster.result] and second.operands == [launch.result]
    assert launch.body.sole_op is first and cluster.body.sole_op is None
    assert tf_device.region_results(parallel) == [(), parallel.results]


def test_strings_bypass_a_cluster_and_empty_launches_go():
    text = function(f"""
        %l = "tf_device.launch"() ({{tf_device.return %a : {T}}}) {{device = "d"}} : () -> {T}
        %c:2 = "tf_device.cluster"() ({{tf_device.return %s, %l : {S}, {T}}}) : () -> ({S}, {T})
        "tf.Use"(%c#0, %c#1) : ({S}, {T}) -> ()""")
    expected = function(f"""
        %c = "tf_device.cluster"() ({{tf_device.return %a : {T}}}) : () -> {T}
        "tf.Use"(%s, %c) : ({S}, {T}) -> ()""")
    assert_becomes(text, "canonicalize", expected)


def test_a_replicate_gets_its_terminator():
    assert tf_device.RETURN in op_names(parse(function("tf_device.replicate {n = 3 : i32} {}")))


def generic_replicate(sizes, arguments, results=""):
    return f""""tf_device.replicate"(%a, %b) ({{^bb0({arguments}): tf_device.return}})
        {{n = 2 : i32, operandSegmentSizes = array<i32: {sizes}>}} : ({T}, {T}) -> ({results})"""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("tf_device.replicate {}", "number of replicas"),
        (f"tf_device.replicate([%a] as %x: {T}) {{n = 2 : i32}} {{}}", "1 value for 2 replicas"),
        ('tf_device.replicate {n = 2 : i32, devices = {C = ["x"]}} {}', "1 device for C"),
        ("tf_device.replicate {n = 2 : i32, devices = {C = [1, 2]}} {}", "list of device names"),
        (generic_replicate("4, 0", ""), "operandSegmentSizes"),
        (generic_replicate("1, 1", ""), "cannot share 1"),
        (generic_replicate("0, 2", f"%x: {T}"), "operands for 2 block arguments"),
        (generic_replicate("2, 0", f"%x: {S}"), "to block argument 0"),
        (generic_replicate("2, 0", f"%x: {T}", T), "has 1 result"),
        ('"tf_device.launch"() ({tf_device.return}) : () -> ()', "attribute device"),
        ('"tf_device.cluster"() ({}) : () -> ()', "needs one block in region 0"),
        (f'"tf_device.parallel_execute"() ({{tf_device.return}}) : () -> {T}', "together return"),
        ('"tf_device.cluster_func"() {func = @absent} : () -> ()', "no function has that name"),
    ],
)
def test_faults_are_reported(body, words):
    assert_rejected(function(body), words)
