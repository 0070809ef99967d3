"""Which values stay the same from call to call."""

from tfbridge.dialects import func
from tfbridge.dialects.tf import has_trait, traits
from tfbridge.dialects.tf.evaluation import can_evaluate
from tfbridge.ir import Operation, Value

PREPARE = "prepare"
"""The function that works out the derived weights."""
WEIGHT = "tfbridge.weight"
"""Marks an argument that the function only reads, and that seldom changes. It holds its name."""
CONSTANT = "tfbridge/constant/"
"""Followed by a digest, it names a weight that a frozen graph holds as a constant."""
DERIVED = "tfbridge.derived"
"""On a result of `@prepare` and the argument of `@main` that takes it: a digest of its formula."""


class FixedValues:
    """The values that NumPy can work out from constants and weights alone, ahead of any call."""

    def __init__(self, function: Operation) -> None:
        marked = zip(function.body.arguments, func.argument_attributes(function), strict=True)
        self._fixed: dict[Value, bool] = {value: WEIGHT in each for value, each in marked}

    def __contains__(self, value: Value) -> bool:
        pending = [value]
        while pending:
            current = pending[-1]
            op = current.op
            if current in self._fixed:
                pending.pop()
            elif op is None or not op.spec.pure:
                self._fixed[current] = False
            elif unknown := [each for each in op.operands if each not in self._fixed]:
                pending += unknown
            else:
                is_ready = all(self._fixed[each] for each in op.operands)
                self._fixed[current] = is_ready and (op.spec.constant or _can_prepare(op))
        return self._fixed[value]


def _can_prepare(op: Operation) -> bool:
    """What must not fold must stay in the program too, as a weight's `XlaSharding` does."""
    must_stay = has_trait(op.name, "NoConstantFold") and op.name not in traits.IDENTITY
    return not must_stay and can_evaluate(op)
