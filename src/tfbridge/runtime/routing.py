"""The one decision of how a call runs."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from tfbridge import forks
from tfbridge.compiler.options import Options
from tfbridge.compiler.plans import Compilability, Declined
from tfbridge.errors import Error, InvalidInput, Unsupported


class Strategy(Enum):
    """A way to run a call. The value is how reports name it."""

    GENERAL = "the general tier"
    COMPILED = "one XLA program"
    STAGED = "two XLA programs"
    PARTITIONED = "XLA clusters between host ops"
    OPENED = "XLA clusters, with control flow on the host"
    BRIDGED = "TPU programs that host ops compile and execute"
    REFUSED = "no way"


class Route(NamedTuple):
    """A strategy, and why it was chosen."""

    strategy: Strategy
    reason: str
    error: Error | None = None
    """What a refused call raises."""

    def __str__(self) -> str:
        return f"{self.strategy.value}, as {self.reason}"


class History(Enum):
    """What earlier calls with the same shapes have shown."""

    COLD = auto()
    HOT = auto()
    """They have cost enough to repay compiling, or `warm_up` asks for it."""
    NO_GAIN = auto()
    """They were no faster when compiled."""


class Scope(Enum):
    """What part of a model's function is being routed, and so what is left to fall back on."""

    WHOLE = auto()
    CLUSTER = auto()
    LEAF = auto()
    """A cluster of a function whose control flow is on the host already."""


class Call(Protocol):
    """The questions that routing asks. Answers take work, so it asks as few as it can."""

    def general_obstacle(self) -> str:
        """Why the executor cannot run the function; empty if it can."""

    def compilability(self) -> Compilability: ...

    def varying_sizes(self) -> str:
        """Why a program for each value that decides a shape would be too many; else empty."""

    def compile(self) -> Declined | None:
        """Builds the program for the call's shapes."""


def choose_route(
    call: Call, options: Options, scope: Scope, history: History, failed_assumption: str = ""
) -> Route:
    """`failed_assumption` says what the compiled program has just found to be untrue."""
    if failed_assumption:
        obstacle = call.general_obstacle() if options.host_fallback else "host fallback is off"
        if not obstacle:
            return Route(Strategy.GENERAL, failed_assumption)
        note = f"the general tier could run this call, but {obstacle}"
        return _refused(Unsupported(f"{failed_assumption}\n  note: {note}"))
    needs_xla = options.xla_alone or ("the tier is pinned" if options.tier == "compiled" else "")
    needs_xla = needs_xla or call.general_obstacle()
    if not needs_xla and (reason := _reason_to_stay(options, history)):
        return Route(Strategy.GENERAL, reason)
    if forks.xla_is_lost():
        return _refused(forks.lost_xla_error(f"the call needs XLA, as {needs_xla}"))
    route = _through_xla(call, options, scope, needs_xla or "its shapes are hot")
    if needs_xla or route.strategy is Strategy.COMPILED or isinstance(route.error, InvalidInput):
        return route
    if route.strategy is Strategy.PARTITIONED:
        return route
    return Route(Strategy.GENERAL, route.reason)


def _reason_to_stay(options: Options, history: History) -> str:
    if options.tier == "general":
        return "the tier is pinned"
    if forks.xla_is_lost():
        return "XLA does not survive a fork"
    if history is History.NO_GAIN:
        return "XLA's program was no faster"
    return "its shapes have not yet earned a compilation" if history is History.COLD else ""


def _through_xla(call: Call, options: Options, scope: Scope, reason: str) -> Route:
    facts = call.compilability()
    may_split = options.host_fallback and scope is not Scope.LEAF
    if may_split and facts.has_tpu_programs and (obstacle := _reason_not_to_link(facts, options)):
        return Route(Strategy.BRIDGED, obstacle)
    if may_split and scope is Scope.WHOLE and (obstacle := facts.obstacle or call.varying_sizes()):
        return Route(Strategy.PARTITIONED, obstacle)
    # A cluster has no host op, so dividing it again is of use only if that opens its control flow.
    if may_split and facts.has_structure and (obstacle := call.varying_sizes()):
        return Route(Strategy.OPENED, obstacle)
    if (declined := call.compile()) is None:
        return Route(Strategy.COMPILED, reason)
    if may_split and facts.has_structure:
        return Route(Strategy.OPENED, declined.reason)
    if not options.host_fallback and facts.has_deciding_loop and not facts.obstacle:
        return Route(Strategy.STAGED, "the result of a loop decides a shape")
    return _refused(declined.error)


def _reason_not_to_link(facts: Compilability, options: Options) -> str:
    if options.tier == "general":
        return "the tier is pinned"
    return facts.obstacle if facts.interface is None else ""


def _refused(error: Error) -> Route:
    return Route(Strategy.REFUSED, Declined(error).reason, error)
