"""The options of `load`."""

from dataclasses import dataclass, field

from tfbridge.errors import InvalidInput

DEVICES = ("cpu", "gpu", "tpu")
TIERS = ("auto", "general", "compiled")


@dataclass(frozen=True)
class Options:
    """The choices of `load`. Those in its `repr` decide what a program is, and so key the cache."""

    host_fallback: bool = True
    device: str = "cpu"
    checks: bool = True
    prefer_tf2xla: bool = False
    spread_batch: bool = False
    tier: str = field(default="auto", repr=False)
    threads: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name, value, choices in (("device", self.device, DEVICES), ("tier", self.tier, TIERS)):
            if value not in choices:
                raise InvalidInput(f"{name} is one of {', '.join(choices)}, not {value!r}")
        if self.threads is not None and not (isinstance(self.threads, int) and self.threads > 0):
            raise InvalidInput(f"threads is a whole number of 1 or more, not {self.threads!r}")
        if self.tier == "general" and self.xla_alone:
            raise InvalidInput(f"the general tier cannot be chosen, as {self.xla_alone}")

    @property
    def xla_alone(self) -> str:
        """Why the other options leave no room for the general tier; empty if they do."""
        if not self.host_fallback:
            return "host fallback is off"
        if self.device != "cpu":
            return f"the device is a {self.device.upper()}"
        return "the batch is spread over devices" if self.spread_batch else ""
