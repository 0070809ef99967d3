"""Seeded programs that write reference variables in TF1 loops and branches, against a Session."""

import os
import random

import numpy as np
import pytest
import tensorflow as tf

import tfbridge

v1 = tf.compat.v1
PROGRAMS = int(os.environ.get("TFBRIDGE_PROGRAMS", "8"))


class Program:
    """Each statement waits for the one before it, so that TensorFlow has one answer."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.variables = [v1.Variable(np.int64(n + 2), use_resource=False) for n in range(2)]

    def operand(self):
        variable = self.rng.choice(self.variables)
        return self.rng.choice([lambda v: v, tf.identity, lambda v: v.read_value()])(variable)

    def block(self, total, depth):
        for _ in range(self.rng.randint(1, 3)):
            kinds = [self.write, self.write, self.read, *[self.branch, self.loop] * (depth > 0)]
            with tf.control_dependencies([total]):
                total = self.rng.choice(kinds)(total, depth - 1)
        return total

    def read(self, total, depth):
        return (total * 3 + self.operand()) % 1009

    def write(self, total, depth):
        write = self.rng.choice([v1.assign, v1.assign_add])
        value = (self.operand() * self.operand() + total) % 101
        with tf.control_dependencies([write(self.rng.choice(self.variables), value)]):
            return (total + self.operand()) % 1009

    def branch(self, total, depth):
        def side():
            after = self.block(tf.identity(total), depth)
            with tf.control_dependencies([after]):
                return after, tf.identity(self.operand())

        total, chosen = tf.cond(tf.equal((total + self.operand()) % 2, 0), side, side)
        return (total + chosen) % 1009

    def loop(self, total, depth):
        def body(i, total, carried):
            after = self.block(total, depth)
            with tf.control_dependencies([after]):
                return i + 1, (after + carried) % 1009, carried

        start = 0, total, self.operand()
        return tf.while_loop(lambda i, *_: i < 3, body, start, parallel_iterations=1)[1]


@pytest.fixture(autouse=True)
def control_flow_v1():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_program_follows_tensorflow(tmp_path, seed):
    with tf.Graph().as_default() as graph:
        program, x = Program(seed), v1.placeholder(tf.int64, [])
        outputs = [program.block(x, 2), *(each.value() for each in program.variables)]
        init = v1.global_variables_initializer()
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    model = tfbridge.load(tmp_path / "graph.pb", host_fallback=False)
    model.prune([], [], [init.name])()
    ours = model.prune([x.name], [each.name for each in outputs])
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with v1.Session(graph=graph, config=config) as session:
        session.run(init)
        for value in np.int64([5, 8]):
            assert list(map(int, ours(value))) == list(map(int, session.run(outputs, {x: value})))
