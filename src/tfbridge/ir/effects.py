"""What an op does besides computing its results. Every pass that drops or moves ops asks here."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from tfbridge.ir.core import Operation, Value
from tfbridge.ir.registry import Hook


class EffectKind(Enum):
    """What an effect does to its resource."""

    READ = "read"
    WRITE = "write"
    ALLOCATE = "allocate"
    FREE = "free"
    MUST_EXECUTE = "must-execute"
    """Never pruned. By itself it orders the op against nothing."""


class Effect(NamedTuple):
    """One side effect of an op, on one resource."""

    kind: EffectKind
    resource: str
    """The kind of resource: "variable", "stack", "send", ..."""
    handle: Value | None = None
    """The operand or result that says which one, if there is such a value."""
    instance: str | None = None
    """Otherwise its name. With neither, all effects on the kind concern one resource."""


effect_rule = Hook[Callable[[Operation], Sequence[Effect] | None]]()
"""The effects of an op that is not pure; None if they are unknown."""


def effects_of(op: Operation) -> Sequence[Effect] | None:
    """All effects, those of the ops inside included. None means that it may do anything."""
    if op.spec.pure:
        return ()
    if not op.spec.recursive_effects:
        rule = effect_rule.get(op.name)
        return rule(op) if rule else None
    return effects_inside(op)


def effects_inside(op: Operation) -> Sequence[Effect] | None:
    """Those of the ops in its regions."""
    found: list[Effect] = []
    for inner in (inner for r in op.regions for block in r.blocks for inner in block):
        if (effects := effects_of(inner)) is None:
            return None
        found += effects
    return found


def is_effect_free(op: Operation) -> bool:
    effects = effects_of(op)
    return effects is not None and not effects


def is_removable(op: Operation) -> bool:
    """Whether nothing is lost by dropping it, once its results are unused."""
    if op.spec.terminator or "sym_name" in op.attributes:
        return False
    effects = effects_of(op)
    return effects is not None and all(
        effect.kind is EffectKind.READ
        or (effect.kind is EffectKind.ALLOCATE and effect.handle in op.results)
        for effect in effects
    )


def is_dead(op: Operation) -> bool:
    return not op.is_used and is_removable(op)


def erase_dead_ops(scope: Operation) -> None:
    """One backward sweep, which removes whole dead chains."""
    for op in reversed(list(scope.walk())):
        if op.parent is not None and is_dead(op):
            op.erase()
