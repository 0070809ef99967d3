"""Whether running a module changes what outlives the call."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf.types import is_reference
from tfbridge.ir import EffectKind, Operation, effects_of

_CALL_LOCAL_STATE = ("stack", "tensor array", "iterator", "memory cache", "seed generator")


def writes_state(module: Operation) -> bool:
    """Whether running it may change a variable or a table."""
    return any(_may_write(op) for op in module.walk() if not op.regions and not op.spec.pure)


def _may_write(op: Operation) -> bool:
    if (effects := effects_of(op)) is None:
        return any(tf.is_resource(each) or is_reference(each) for each in op.operand_types)
    changes = (each for each in effects if each.kind in (EffectKind.WRITE, EffectKind.FREE))
    return any(each.resource not in _CALL_LOCAL_STATE for each in changes)
