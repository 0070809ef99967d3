import pytest
from support.graphs import ALIASES, control_edges
from support.mlir import transformed

from tfbridge.dialects import func

FLAG = "tf-executor-convert-control-to-data-outputs"
TO_GRAPHS = "tf-functional-to-executor-conversion,tf-executor-break-up-islands"


def loop(body, arguments=""):
    return f"""{ALIASES}
    func.func @body(%v: !r, %w: !r, %x: !t) -> (!r, !r, !t) {{
      {body}
      return %v, %w, %x : !r, !r, !t
    }}
    func.func @test(%v: !r, %w: !r, %x: !t) -> !t {{ return %x : !t }}
    func.func @f(%v: !r {arguments}, %w: !r, %x: !t) {{
      %r:3 = "tf.While"(%v, %w, %x) {{cond = @test, body = @body, is_stateless = false}}
          : (!r, !r, !t) -> (!r, !r, !t)
      return
    }}"""


def assign(handle, device="", op="AssignVariableOp"):
    return f'"tf.{op}"({handle}, %x) {{device = "{device}"}} : (!r, !t) -> ()\n'


def token_count(text, options=""):
    module = transformed(text, f"{TO_GRAPHS},{FLAG}{options}")
    (count,) = {len(each.body.arguments) - 3 for each in func.functions(module)[:2]}
    assert len(next(module.walk("tf.While")).operands) == 3 + count
    return count


BOTH = '"tf.ResourceApplyAdagrad"(%v, %w, %x, %x) : (!r, !r, !t, !t) -> ()'


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (assign("%v") + assign("%w"), 2),
        (assign("%v") + assign("%w") + BOTH, 1),
        (assign("%v") + '"tf.Unknown"() : () -> ()', 0),
    ],
)
def test_resources_that_no_op_shares_get_their_own_tokens(body, count):
    assert token_count(loop(body)) == count


def test_each_device_has_its_own_copy_of_a_composite_resource():
    text = loop(assign("%v", "a") + assign("%v", "b"), '{tf._composite_device = "c"}')
    assert (token_count(text), token_count(text, "{composite-tpuexecute-side-effects}")) == (1, 2)


def test_a_token_replaces_the_control_output():
    text = loop(assign("%v") + assign("%v", op="AssignAddVariableOp"))
    assert control_edges(transformed(text, f"{TO_GRAPHS},{FLAG}")) == [
        "Identity>AssignVariableOp",
        "AssignVariableOp>AssignAddVariableOp",
        "Identity>AssignAddVariableOp",
        "AssignAddVariableOp>Identity",
    ]


def test_a_body_that_is_also_called_keeps_its_signature():
    call = """func.func @g(%v: !r, %x: !t) {
      %r:3 = func.call @body(%v, %v, %x) : (!r, !r, !t) -> (!r, !r, !t)
      return
    }"""
    assert token_count(loop(assign("%v") + assign("%w")) + call) == 0
