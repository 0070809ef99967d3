"""Variables that a module only reads, as arguments."""

from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote

from tfbridge.analysis.weights import WEIGHT
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf.names import ANONYMOUS
from tfbridge.dialects.tf.variables import HANDLE, READ, fold_containers
from tfbridge.ir import Operation, module_pass
from tfbridge.passes.state.variables.handles import forward_handles
from tfbridge.passes.state.variables.open_shapes import forget_variable_shapes


def escaped(name: str) -> str:
    """A variable's name as the option `unsettled` takes it."""
    return quote(name, errors="surrogateescape")


@module_pass("tfbridge-lift-weights")
def lift_weights(module: Operation, *, unsettled: Sequence[str] = ()) -> None:
    """Makes each variable that only `@main` uses, and only reads, an argument marked as a weight.

    `unsettled` names, percent-encoded, those that lack a value of their declared shape. They and
    all others keep their handles, which no longer promise a shape: an assignment may change it.
    """
    main, handles, excluded = func.main_of(module), defaultdict(list), set(unsettled)
    fold_containers(module)
    for function in func.functions(module):
        forward_handles(function)
    for op in module.walk(HANDLE):
        handles[op.attributes["shared_name"]].append(op)
    marks = list(func.argument_attributes(main))
    for name, ops in handles.items():
        if name != ANONYMOUS and escaped(name) not in excluded and _is_weight(ops, main):
            held = tf.subtype(ops[0].result.type)
            assert held is not None
            weight = main.body.add_argument(held)
            marks.append({WEIGHT: name})
            for op in ops:
                for read in op.users:
                    read.replace([weight])
                op.erase()
    forget_variable_shapes(module)
    func.set_argument_attributes(main, marks)
    func.refresh_type(main)


def _is_weight(handles: Sequence[Operation], main: Operation) -> bool:
    held = tf.subtype(handles[0].result.type)
    return (
        held is not None
        and held.is_static
        and held.dtype != object
        and any(op.users for op in handles)
        and all(
            op.result.type is handles[0].result.type
            and main.contains(op)
            and all(
                each.name == READ and each.result.type.element is held.element for each in op.users
            )
            for op in handles
        )
    )
