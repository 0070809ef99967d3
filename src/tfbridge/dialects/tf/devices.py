"""Device names such as `/job:worker/replica:0/task:1/device:TPU:0`, and a module's `tf.devices`."""

from __future__ import annotations

import re
from typing import NamedTuple

from tfbridge.dialects import func
from tfbridge.dialects.tf.attributes import GpuDeviceMetadata
from tfbridge.dialects.tf.names import DEVICE
from tfbridge.ir import Attribute, Operation, Value

DEVICES = "tf.devices"

_NUMBER = r"(?:\d{1,9}|\*)"
_PART = re.compile(
    rf"/job:(?P<job>[A-Za-z][A-Za-z0-9_]*|\*)|/replica:(?P<replica>{_NUMBER})"
    rf"|/task:(?P<task>{_NUMBER})"
    rf"|/device:(?P<type>[A-Za-z][A-Za-z0-9_]*|\*)(?::(?P<id>{_NUMBER}))?"
    rf"|/(?P<short_type>cpu|CPU|gpu|GPU):(?P<short_id>{_NUMBER})"
)


class DeviceName(NamedTuple):
    """A parsed device name. None stands for a part that the name leaves open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    type: str | None = None
    id: int | None = None

    def __str__(self) -> str:
        parts = {"job": self.job, "replica": self.replica, "task": self.task}
        host = "".join(f"/{name}:{part}" for name, part in parts.items() if part is not None)
        if self.type is None:
            return host
        return f"{host}/device:{self.type}:{'*' if self.id is None else self.id}"

    def completed_by(self, other: DeviceName) -> DeviceName:
        """With the parts that it leaves open taken from `other`."""
        own = {name: part for name, part in self._asdict().items() if part is not None}
        return other._replace(**own)


def parse_device(text: str) -> DeviceName | None:
    """None for what is not a device name, such as the alias `TPU_REPLICATED_CORE_0`."""
    parts: dict[str, str] = {}
    position = len(text) if text == "/" else 0
    while position < len(text):
        if (match := _PART.match(text, position)) is None:
            return None
        for name, part in match.groupdict().items():
            if part is not None and part != "*":
                parts[name.removeprefix("short_")] = part.upper() if name == "short_type" else part
        position = match.end()
    replica, task, id = (int(parts[n]) if n in parts else None for n in ("replica", "task", "id"))
    return DeviceName(parts.get("job"), replica, task, parts.get("type"), id)


def device_of(op: Operation) -> str:
    """Its `device` attribute; empty if it has none."""
    device = op.attributes.get("device")
    return device if isinstance(device, str) else ""


def device_of_value(value: Value) -> str:
    """The device of the op or the function argument that gives it; empty if unknown."""
    if value.op is not None:
        return device_of(value.op)
    function = value.block.parent_op
    if function is None or function.name != func.FUNC or value.block is not function.body:
        return ""
    return str(func.argument_attributes(function)[value.index].get(DEVICE, ""))


def device_type(device: Attribute) -> str | None:
    """Such as "TPU"; None if it is left open, or this is no device name."""
    name = parse_device(device) if isinstance(device, str) else None
    return None if name is None else name.type


def module_devices(module: Operation) -> list[DeviceName]:
    """What `tf.devices` lists, as an array of names or as the keys of a dictionary."""
    listed = module.attributes.get(DEVICES, ())
    if not isinstance(listed, (tuple, dict)):
        raise module.error(f"needs an array or a dictionary of device names as its {DEVICES}")
    names = []
    for entry in listed:
        if not isinstance(entry, str) or (name := parse_device(entry)) is None:
            raise module.error(f"lists {entry!r} in {DEVICES}, which is not a device name")
        names.append(name)
    return names


def gpu_generations(module: Operation) -> list[int]:
    """The major compute capability of each GPU in `tf.devices`; 0 where it is not given."""
    listed = module.attributes.get(DEVICES, ())
    details = listed.values() if isinstance(listed, dict) else listed
    return [
        detail.cc_major if isinstance(detail, GpuDeviceMetadata) else 0
        for name, detail in zip(module_devices(module), details, strict=True)
        if name.type == "GPU"
    ]


def may_use_gpu(op: Operation) -> bool:
    """Whether its device is a GPU, or leaves the type open."""
    name = parse_device(device_of(op))
    return name is not None and name.type in (None, "GPU")
