"""Regions, replicas and islands that wait for one another."""

import threading

import numpy as np
import pytest
from support.flow import expand
from support.mlir import transformed

import tfbridge
from tfbridge.dialects import func
from tfbridge.dialects.tf import traits
from tfbridge.executor import Executor, coroutine_planner, current_task, op_planner
from tfbridge.files import Confinement
from tfbridge.kernels.context import HostContext


@pytest.fixture(autouse=True)
def taking_waits(monkeypatch):
    monkeypatch.setattr(traits, "WAITING", {"test.take"})


def _key(op):
    """In a replicate, `to` counts from the replica's own number."""
    replica = current_task().replica
    return op.attributes["key"], replica and (replica.number + op.attributes.get("to", 0)) % 2


@op_planner("test.put")
def _put(planner, op):
    read = planner.reader(op.operands)
    return lambda registers: current_task().rendezvous.put(_key(op), *read(registers)) or ()


@coroutine_planner("test.take")
def _take(planner, op):
    def take(registers):
        assert threading.current_thread() is threading.main_thread()
        return [(yield _key(op))]

    return take


def put(value, key, to=0):
    return f'"test.put"({value}) {{key = "{key}", to = {to}}} : (<f32>) -> ()'


def take(value, key):
    return f'{value} = "test.take"() {{key = "{key}"}} : () -> <f32>'


def run(body, pipeline=""):
    text = f"""func.func @main(%x: <f32>, %y: <f32>) -> (<f32>, <f32>) {{
      {body}
      return %r#0, %r#1 : <f32>, <f32>
    }}"""
    main = func.main_of(transformed(expand(text), pipeline))
    executor = Executor(HostContext(Confinement(".")))
    results = executor.run(main, [np.array(2, "f"), np.array(3, "f")])
    return [each.item() for each in results]


def side_by_side(first, second):
    return f"""%r:2 = "tf_device.parallel_execute"() ({{
      {first}
      tf_device.return %a : <f32>
    }}, {{
      {second}
      tf_device.return %b : <f32>
    }}) : () -> (<f32>, <f32>)"""


PING = f"{put('%x', 'ping')}\n{take('%a', 'pong')}"
PONG = f"""{take("%b", "ping")}
  %sum = "tf.AddV2"(%b, %y) : (<f32>, <f32>) -> <f32>
  {put("%sum", "pong")}"""
FAIL = """%no = "tf.Less"(%y, %x) : (<f32>, <f32>) -> <i1>
  "tf.Assert"(%no, %x) : (<i1>, <f32>) -> ()"""
ISLANDS = (
    "tf-functional-to-executor-conversion, tf-executor-break-up-islands, "
    "tf-parallel-execute-to-islands"
)


@pytest.mark.parametrize("pipeline", ["", ISLANDS])
class TestRegions:
    def test_they_run_at_once(self, pipeline):
        assert run(side_by_side(PING, PONG), pipeline) == [5, 2]

    def test_a_failure_ends_the_others(self, pipeline):
        with pytest.raises(tfbridge.InvalidInput, match=r"'tf.Assert'"):
            run(side_by_side(PING, f"{FAIL}\n{PONG}"), pipeline)

    def test_a_deadlock_is_an_error(self, pipeline):
        with pytest.raises(tfbridge.Error, match=r"'test.take' waits for a value that nothing"):
            run(side_by_side(take("%a", "pong"), PONG), pipeline)

    def test_a_sender_that_ends_early_is_an_error(self, pipeline):
        silent = '%b = "tf.Neg"(%y) : (<f32>) -> <f32>'
        with pytest.raises(tfbridge.Error, match="waits for a value that nothing"):
            run(side_by_side(PING, silent), pipeline)


@pytest.mark.parametrize("pipeline", ["", "tf-region-control-flow-to-functional"])
def test_a_task_waits_inside_a_loop_and_a_branch(pipeline):
    asking = f"""%a = "tf.WhileRegion"(%x) ({{
      ^bb0(%sum: <f32>):
        %less = "tf.Less"(%sum, %y) : (<f32>, <f32>) -> <i1>
        "tf.Yield"(%less) : (<i1>) -> ()
      }}, {{
      ^bb0(%sum: <f32>):
        {put("%sum", "ping")}
        %less = "tf.Less"(%sum, %y) : (<f32>, <f32>) -> <i1>
        %next = "tf.IfRegion"(%less) ({{
          {take("%got", "pong")}
          "tf.Yield"(%got) : (<f32>) -> ()
        }}, {{
          "tf.Yield"(%y) : (<f32>) -> ()
        }}) {{is_stateless = false}} : (<i1>) -> <f32>
        "tf.Yield"(%next) : (<f32>) -> ()
      }}) {{is_stateless = false}} : (<f32>) -> <f32>"""
    assert run(side_by_side(asking, PONG), pipeline) == [5, 2]


def replicated(body):
    return f"""%r:2 = tf_device.replicate([%x, %y] as %own: <f32>) {{n = 2 : i32}} {{
      {body}
      tf_device.return %got : <f32>
    }}"""


def test_replicas_know_their_numbers_and_meet():
    assert run(replicated(f"{put('%own', 'swap', to=1)}\n{take('%got', 'swap')}")) == [3, 2]


def test_replicas_that_never_wait_run():
    assert run(replicated('%got = "tf.Mul"(%own, %y) : (<f32>, <f32>) -> <f32>')) == [6, 9]
