"""Two programs for a function in which a loop's result decides a shape.

The first computes just those results. The second is specialised on them, as on a fed shape.
"""

from tfbridge.compiler.driver import Flattened
from tfbridge.compiler.plans import Argument, Interface
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func


def first_stage(whole: Flattened) -> Flattened:
    """It changes no variable, so the second program sees the state that it saw."""
    module = whole.module.clone()
    run_passes(module, "tfbridge-return-deciding-results")
    arguments = [
        each._replace(kind="weight") if each.kind == "state" else each
        for each in whole.interface.arguments
    ]
    return Flattened(module, Interface(arguments, []))


def second_stage(whole: Flattened) -> Flattened:
    module, arguments = whole.module.clone(), whole.interface.arguments
    run_passes(module, "tfbridge-feed-deciding-results")
    inputs = sum(each.kind == "input" for each in arguments)
    added = len(func.main_of(module).body.arguments) - len(arguments)
    fed = [Argument("input", str(inputs + number), is_static=True) for number in range(added)]
    return Flattened(module, Interface([*arguments, *fed], whole.interface.updates))
