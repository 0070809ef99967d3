"""An interprocedural analysis of where each resource lives, recorded as attributes."""

from collections.abc import Iterable

from tfbridge.analysis.callees import functions_run
from tfbridge.analysis.resource_aliases import ResourceAliasAnalysis
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.devices import device_of
from tfbridge.dialects.tf.names import DEVICE
from tfbridge.ir import Operation, Value, module_pass, while_blocks


@module_pass("tf-resource-device-inference")
def resource_device_inference(module: Operation) -> None:
    """Carries each resource's device into callees, and onto the identities that hand it on."""
    inference = _Inference(module)
    pending = dict.fromkeys(reversed(func.functions(module)))
    while pending:
        pending |= dict.fromkeys(inference.visit(pending.popitem()[0]))


class _Inference:
    """The devices found so far for the resources of each function."""

    def __init__(self, module: Operation) -> None:
        self._aliases = ResourceAliasAnalysis(module)
        self._devices: dict[tuple[Operation, int], str] = {}

    def visit(self, function: Operation) -> Iterable[Operation]:
        """Gives the callees that have learnt something."""
        self._mark_arguments(function)
        for op in function.walk("tf.VarHandleOp"):
            self._record(function, op.result, op.attributes.get("device"), op)
        for op in function.walk():
            is_unplaced_copy = op.name == "tf.Identity" and not device_of(op)
            if is_unplaced_copy and (device := self._device(function, op.result)):
                op.attributes["device"] = device
            for block in while_blocks(op) or ():
                for operand, argument in zip(op.operands, block.arguments, strict=True):
                    self._record(function, argument, self._device(function, operand), op)
            for callee in filter(func.has_body, functions_run(op)):
                pairs = zip(calls.passed_operands(op), callee.body.arguments, strict=False)
                if sum(self._record(callee, a, self._device(function, v), op) for v, a in pairs):
                    yield callee

    def _mark_arguments(self, function: Operation) -> None:
        devices = []
        attributes = func.argument_attributes(function)
        for argument, stated in zip(function.body.arguments, attributes, strict=True):
            self._record(function, argument, stated.get(DEVICE), function)
            devices.append(self._device(function, argument))
        func.mark_arguments(function, DEVICE, devices)

    def _keys(self, function: Operation, value: Value) -> list[tuple[Operation, int]]:
        if not tf.is_resource(value.type) or self._aliases.is_unknown(value):
            return []
        return [(function, each) for each in self._aliases.ids(value)]

    def _device(self, function: Operation, value: Value) -> str | None:
        """The device of every resource that `value` may be."""
        found = {self._devices.get(key) for key in self._keys(function, value)} - {None}
        return found.pop() if len(found) == 1 else None

    def _record(self, function: Operation, value: Value, device: str | None, op: Operation) -> bool:
        """Returns whether that was news."""
        if not device:
            return False
        count = len(self._devices)
        for key in self._keys(function, value):
            if (earlier := self._devices.setdefault(key, device)) != device:
                raise op.error(f"puts a resource on {device} that is also on {earlier}")
        return len(self._devices) > count
