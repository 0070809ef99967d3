"""The functions that an op runs in its place, for the analyses that look into them."""

from collections.abc import Iterable

from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.ir import Block, Operation, Region
from tfbridge.ir.ordering import post_order, reachable

_RUNS_ITS_FUNCTIONS = frozenset(
    {*calls.CALLS, *calls.FUNCTIONAL_CONTROL_FLOW} | {tf_device.CLUSTER_FUNC, "tf.XlaCallModule"}
)


def is_call(op: Operation) -> bool:
    """Whether it runs one function, once."""
    return op.name in calls.CALLS or op.name == tf_device.CLUSTER_FUNC


def functions_run(op: Operation) -> list[Operation]:
    """For calls, conditionals and loops; for other ops, none."""
    return calls.called_functions(op) if op.name in _RUNS_ITS_FUNCTIONS else []


def functions_in(scope: Operation) -> list[Operation]:
    """A function itself, or those of a module."""
    return [scope] if scope.name == func.FUNC else func.functions(scope)


def functions_reached(scopes: Iterable[Operation]) -> dict[Operation, None]:
    """The functions that the scopes lead to through any attribute, nearest first."""

    def called(scope: Operation) -> list[Operation]:
        return [each for op in (scope, *scope.walk()) for each in calls.called_functions(op)]

    return dict.fromkeys(reachable((each for scope in scopes for each in called(scope)), called))


def callees_first(roots: Iterable[Operation]) -> list[Operation]:
    """`roots` and all that they run, each after its callees as far as recursion allows."""
    return post_order(roots, lambda f: (each for op in f.walk() for each in functions_run(op)))


def module_of(function: Operation) -> Operation:
    """A new module whose `@main` is a copy of an outlined function."""
    parent = function.parent_op
    assert parent is not None
    module = Operation(parent.name, regions=[Region(Block())], location=parent.location)
    main = function.clone()
    main.attributes["sym_name"] = "main"
    main.attributes.pop("sym_visibility", None)
    module.body.append(main)
    for callee in functions_reached([function]):
        if callee is not function:
            module.body.append(callee.clone())
    return module
