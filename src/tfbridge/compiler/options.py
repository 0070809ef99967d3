from dataclasses import dataclass

from tfbridge.errors import InvalidInput

DEVICES = ("cpu", "gpu", "tpu")


@dataclass(frozen=True)
class Options:
    """The choices of `load` that decide what a program is."""

    host_fallback: bool = True
    device: str = "cpu"
    checks: bool = True
    prefer_tf2xla: bool = False
    spread_batch: bool = False

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise InvalidInput(f"device is one of {', '.join(DEVICES)}, not {self.device!r}")
