"""Building graphs with TPU computations, as `tf.tpu.replicate` traces them."""

import contextlib

import numpy as np

import tfbridge
from support.graph_defs import Graph
from tfbridge.formats.shardings import sharding_message
from tfbridge.runtime.routing import Strategy


class Replicated(Graph):
    """Ops that are made inside `computation` belong to it."""

    def __init__(self):
        super().__init__()
        self._marks, self._metadata, self.replicas = {}, [], 1

    def op(self, op_type, *inputs, after=(), **attributes):
        after = [*after, *self._metadata]
        return super().op(op_type, *inputs, after=after, **self._marks, **attributes)

    @contextlib.contextmanager
    def computation(self, replicas=1, cores=1, name="cluster"):
        self._marks, self.replicas = {"_tpu_replicate": name}, replicas
        metadata = self.op(
            "TPUReplicateMetadata",
            num_replicas=replicas,
            num_cores_per_replica=cores,
            use_spmd_for_xla_partitioning=cores > 1,
        )
        self._metadata = [metadata]
        yield
        self._marks, self._metadata = {}, []

    def own(self, values, **attributes):
        return Graph.op(self, "TPUReplicatedInput", values, **attributes)

    def share(self, x):
        """Each replica's slice of a batch."""
        axis = Graph.op(self, "Const", value=np.array(0, np.int32), dtype=np.int32)
        parts = Graph.op(self, "Split", axis, x, num_split=self.replicas)
        return self.own(parts if self.replicas > 1 else [parts])

    def each(self, value):
        """Every replica's, stacked."""
        values = self.op("TPUReplicatedOutput", value, num_replicas=self.replicas)
        return self.op("Pack", values if self.replicas > 1 else [values])

    def total(self, x):
        return self.op("CrossReplicaSum", x, self.constant([list(range(self.replicas))]))

    def read(self, variable, **more):
        return self.op("ReadVariableOp", variable, dtype=np.float32, **more)

    def sharded(self, x, text):
        stated = sharding_message(text).SerializeToString().decode("latin-1")
        return self.op("XlaSharding", x, sharding=stated, _XlaSharding=stated)

    def load(self, folder, inputs, outputs, **options):
        self.signature(inputs, outputs)
        model = tfbridge.load(self.save(folder), **options)
        return model, model.signatures["serving_default"]


def loop(nodes, graph, count, start, step, dtype=np.float32):
    """`step(body, value)` gives the next value."""
    test = graph.function("test", i=np.int32, value=dtype)
    test.returns(test.op("Less", "i", test.constant(count)))
    body = graph.function("body", i=np.int32, value=dtype)
    body.returns(body.op("AddV2", "i", body.constant(1)), step(body, "value"))
    return nodes.op("While", [nodes.constant(0), start], cond=test, body=body)[1]


def training_step(folder, replicas, **options):
    """Descends on the squared error of `x @ w`. With no replicas, it has no annotations."""
    g = Replicated()
    x, w = g.placeholder("x", np.float32, (None, 3)), g.variable("w", np.ones((3, 2), np.float32))
    with g.computation(replicas) if replicas else contextlib.nullcontext():
        mine, total = (g.share(x), g.total) if replicas else (x, lambda value: value)
        y = g.op("MatMul", mine, g.read(w))
        gradient = total(g.op("MatMul", mine, y, transpose_a=True))
        update = g.op("AssignSubVariableOp", w, g.op("Mul", gradient, g.constant(0.01)))
        loss = total(g.op("L2Loss", y, after=[update]))
    if replicas:
        loss = g.op("Mean", g.each(loss), g.constant(0))
    return g.load(folder, {"x": x}, {"loss": loss}, **options)


def compiled(signature):
    """XLA's text of the last program, and the number of devices that it spans."""
    function = signature.function
    if bridged := function._divided.get(Strategy.BRIDGED):
        *_, tpu_program = bridged._executor.programs._programs.values()
        *_, function = tpu_program.runnable._functions.values()
    *_, program = function.compiled._programs.values()
    executable = program._executable
    return executable.as_text(), len(executable.output_shardings[0].device_set)
