"""Running graphs that hold state, with no host fallback."""

import itertools

import numpy as np

import tfbridge
from support.graph_defs import Graph


class Program(Graph):
    def __init__(self, folder):
        super().__init__()
        self._path, self._numbers, self._model = folder / "graph.pb", itertools.count(), None

    def run(self, *fetches, targets=(), **feeds):
        """The graph must be complete before the first run. Gives lists, not arrays."""
        if self._model is None:
            self.write(self._path)
            self._model = tfbridge.load(self._path, host_fallback=False)
        nodes = [each.partition(":")[0] for each in targets]
        function = self._model.prune([f"{name}:0" for name in feeds], list(fetches), nodes)
        return [each.tolist() for each in function(*feeds.values())]

    def body(self, build, inputs):
        """A function of `inputs`. `build` gives its results, and the ops that must also run."""
        arguments = {f"a{n}": self.elements[each] for n, each in enumerate(inputs)}
        function = self.function(f"f{next(self._numbers)}", **arguments)
        results, effects = build(function, *function.arguments)
        return function.returns(*results, after=effects)

    def loop(self, count, step, *state, after=()):
        """Runs `step(f, i, *state)` for i below `count`, and gives the last state."""

        def turn(f, i, limit, *values):
            results, effects = step(f, i, *values)
            return [f.op("AddV2", i, f.constant(1)), limit, *results], effects

        inputs = [self.constant(0), count, *state]
        test = self.body(lambda f, i, limit, *_: ([f.op("Less", i, limit)], ()), inputs)
        return self.op("While", inputs, cond=test, body=self.body(turn, inputs), after=after)[2:]

    def choose(self, predicate, then, otherwise, *inputs, results=(np.float32,), after=()):
        first, second = (self.body(build, inputs) for build in (then, otherwise))
        branches = {"then_branch": first, "else_branch": second}
        return self.op("If", predicate, list(inputs), Tout=results, after=after, **branches)
