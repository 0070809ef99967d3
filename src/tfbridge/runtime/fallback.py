"""A function that XLA compiles whole if it can, and that otherwise turns to the host."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tfbridge.analysis.constant_arguments import may_be_sizes
from tfbridge.dialects import func
from tfbridge.dialects.tf.calls import REGION_CONTROL_FLOW
from tfbridge.errors import Error, Unsupported
from tfbridge.ir import Array, CompileError, Operation
from tfbridge.runtime.cache import Entry, digest
from tfbridge.runtime.function import Context, Function

if TYPE_CHECKING:
    from tfbridge.runtime.host_function import HostFunction
    from tfbridge.runtime.program import Program
    from tfbridge.runtime.two_stages import Staged

# So many values of the inputs that decide shapes get a program each. Others go to the host.
_MOST_VALUES = 32
_REFUSALS_KEPT = 1024


class _Outlook(NamedTuple):
    """What can be told of a function before any shapes are known."""

    has_host_ops: bool
    has_structure: bool
    """Control flow or lists, which may need more freedom of shape than XLA gives."""
    has_slices: bool = False
    """With a start that varies, and turned into gathers."""


class _Diverted(Exception):
    """There is no one program for this call. It goes to `_always` if set, and else to the host."""

    def __init__(self, open_control_flow: bool) -> None:
        self.open_control_flow = open_control_flow


class FallingBack(Function):
    def __init__(
        self,
        context: Context,
        identity: object,
        import_module: Callable[[], Operation],
        *,
        is_cluster: bool = False,
    ) -> None:
        """Partitioning a cluster again is of use only if that opens its control flow."""
        super().__init__(context, identity, import_module)
        self._is_cluster = is_cluster
        self._always: Callable[[Sequence[Array]], list[Array]] | None = None
        """What takes every call, once it is clear that no shapes will compile whole."""
        self._on_host: dict[bool, HostFunction] = {}
        self._refused_shapes: set[Hashable] = set()
        self._compiled_values: set[Hashable] = set()

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if self._always:
            return self._always(arrays)
        try:
            return super().__call__(arrays)
        except _Diverted as diverted:
            open_control_flow = diverted.open_control_flow
        except Unsupported as fault:
            if isinstance(fault, CompileError) or not self.context.options.host_fallback:
                raise
            open_control_flow = True  # A program that fails leaves the variables as they were.
        return (self._always or self._hosted(open_control_flow))(arrays)

    def warm_up(self, arrays: Sequence[Array]) -> None:
        """What follows a host op has no shapes until that has run, so it waits for a call."""
        with contextlib.suppress(_Diverted):
            if not self._always:
                super().warm_up(arrays)

    @property
    def has_host_ops(self) -> bool:
        return self._outlook.has_host_ops

    def _hosted(self, open_control_flow: bool) -> HostFunction:
        from tfbridge.runtime.host_function import HostFunction

        with self._store.lock:
            if open_control_flow not in self._on_host:
                self._on_host[open_control_flow] = HostFunction(
                    self.context, self._identity, self.import_module, open_control_flow
                )
        return self._on_host[open_control_flow]

    def _program(self, arrays: Sequence[Array], shapes: Hashable) -> Program:
        if not self.context.options.host_fallback:
            try:
                return super()._program(arrays, shapes)
            except CompileError as fault:
                self._always = self._in_stages(fault)
                raise _Diverted(open_control_flow=False) from None
        outlook = self._outlook
        if outlook.has_host_ops:
            self._always = self._hosted(self._is_cluster)
            raise _Diverted(open_control_flow=self._is_cluster)
        if shapes in self._refused_shapes:
            raise _Diverted(open_control_flow=True)
        if (outlook.has_structure or not self._is_cluster) and self._shapes_follow_data(arrays):
            raise _Diverted(open_control_flow=self._is_cluster)
        try:
            return super()._program(arrays, shapes)
        except Error:
            if not outlook.has_structure:
                raise
        if len(self._refused_shapes) > _REFUSALS_KEPT:
            self._refused_shapes.clear()
        self._refused_shapes.add(shapes)
        raise _Diverted(open_control_flow=True)

    def _in_stages(self, fault: CompileError) -> Staged:
        """The last resort of a function that must do without the host."""
        from tfbridge.compiler.splitting import refusal_of_host_ops
        from tfbridge.runtime.two_stages import Staged, deciding_results

        refusal = refusal_of_host_ops(self.import_module) if self.has_host_ops else None
        if refusal or not deciding_results(func.main_of(self.flattened.module)):
            raise refusal or fault from None
        return Staged(self)

    def _shapes_follow_data(self, arrays: Sequence[Array]) -> bool:
        """Whether compiling for the values that decide shapes would never come to an end."""
        static = [each for each in self.interface.arguments if each.is_static]
        if any(each.kind == "state" for each in static):
            return True
        given = [arrays[int(each.name)] for each in static if each.kind == "input"]
        if not all(may_be_sizes(each.shape, each.dtype.kind) for each in given):
            return True
        values = tuple(each.tobytes() for each in given)
        if len(self._compiled_values) < _MOST_VALUES:
            self._compiled_values.add(values)
        return values not in self._compiled_values

    @cached_property
    def _outlook(self) -> _Outlook:
        key = digest(self._key, "outlook")
        if entry := self._stored(key):
            return _Outlook(*entry.manifest)
        outlook = self._look()
        self._keep(key, Entry(outlook, ()))
        return outlook

    def _look(self) -> _Outlook:
        from tfbridge.compiler.splitting import needs_host
        from tfbridge.partition.host_ops import is_container_op

        try:
            main = func.main_of(self.flattened.module)
        except CompileError:
            return _Outlook(has_host_ops=True, has_structure=True)
        has_structure = any(
            op.name in REGION_CONTROL_FLOW or is_container_op(op) for op in main.walk()
        )
        has_slices = any(
            user.name == "tf.StridedSlice" and user.location is gather.location
            for gather in main.walk("tf.GatherV2")
            for user in gather.users
        )
        return _Outlook(not self._is_cluster and needs_host(main), has_structure, has_slices)
