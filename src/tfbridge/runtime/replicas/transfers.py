"""The device's side of outside compilation: callbacks that send to the host and run it."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextvars
import ctypes
import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from tfbridge.dialects.stablehlo.custom_calls import KEY, RECEIVED, RECV_KEY, SEND_KEY, TURN_KEY
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.errors import Unsupported
from tfbridge.executor import Rendezvous
from tfbridge.executor.programs import ELSEWHERE, Channel, type_key
from tfbridge.ir import Array, Operation


class Hosts(NamedTuple):
    """Where one run of a program meets the host of each replica."""

    rendezvous: Rendezvous
    addresses: Sequence[Hashable]


current_hosts = contextvars.ContextVar[Hosts]("hosts")

T = TypeVar("T")
Message = tuple[Channel, Sequence[Array]]

_thread = threading.local()
_TRUE = np.broadcast_to(True, ())
_GOES_ON, _HAS_FAILED = (np.array([each], np.int32).view(np.uint8) for each in (0, 1))


class Transfers:
    """Those of one executable, which has one run at a time."""

    def __init__(self, calls: Sequence[Operation], cores: int, local: Collection[int]) -> None:
        """`local` has the replicas whose first cores belong to this process."""
        self.callbacks = {call.attributes[KEY]: self._answerer(call) for call in calls}
        self._keys = [call.attributes[SEND_KEY] for call in calls]
        self._cores, self._local = cores, local
        self._hosts: Hosts

    def run(self, program: Callable[[], T]) -> T:
        """With the hosts of the current execution."""
        if (hosts := current_hosts.get(None)) is None:
            raise Unsupported("a program that calls its host can be run only by a TPUExecute")
        rendezvous, addresses = self._hosts = hosts
        for replica, address in enumerate(addresses):
            for key in self._keys if replica not in self._local else ():
                rendezvous.put(Channel(address, key, to_host=True), ELSEWHERE)
        rendezvous.threads = max(len(self._local), 1)
        try:
            return _failing_on_signals(rendezvous, program)
        finally:
            rendezvous.threads = 0

    def _answerer(self, call: Operation) -> Callable[..., tuple[Array, ...]]:
        """An exception cannot pass through a program, where other replicas would wait for ever.

        The token says that there was one, and ends the program as a failed check does.
        """
        send_key, key = call.attributes[SEND_KEY], call.attributes[RECV_KEY]
        turn_key = call.attributes.get(TURN_KEY)
        types = [(type.dtype, type.shape) for type in call.attributes[RECEIVED]]

        @lru_cache(maxsize=1024)
        def channels(address: Hashable) -> tuple[Sequence[Message], Channel, Channel | None]:
            turn = [(Channel(address, turn_key, True), [_TRUE])] if turn_key else []
            awaited = Channel(address, key, False) if types else None
            return turn, Channel(address, send_key, True), awaited

        def answer(device: Array, token: Array, *sent: Array) -> tuple[Array, ...]:
            _keep_thread_state()
            (replica, core), has_failed = divmod(device.item(), self._cores), token.item()
            rendezvous, addresses = self._hosts
            if not core and not has_failed:
                try:
                    turn, outward, awaited = channels(addresses[replica])
                    messages = [*turn, (outward, [*map(np.array, sent)])] if sent else turn
                    received = rendezvous.exchange(messages, awaited) or ()
                    if [*map(type_key, received)] != types:
                        raise _mismatch(call, received)
                    return _GOES_ON, *map(_as_bytes, received)
                except BaseException as fault:
                    has_failed = True
                    rendezvous.fail(fault.at(call) if isinstance(fault, Invalid) else fault)
            zeros = (np.zeros(type.size, np.uint8) for type in call.result_types[1:])
            return _HAS_FAILED if has_failed else _GOES_ON, *zeros

        return answer


def _keep_thread_state() -> None:
    """Python would make one for each callback on a thread of XLA's, and map a new stack for it."""
    if not hasattr(_thread, "is_kept"):
        _thread.is_kept = True
        ctypes.pythonapi.PyGILState_Ensure()  # Never released, as in cffi's callbacks.


def _mismatch(call: Operation, received: Sequence[Array]) -> Invalid:
    given = ", ".join(f"{each.dtype}{list(each.shape)}" for each in received)
    wanted = ", ".join(map(str, call.attributes[RECEIVED]))
    return Invalid(f"expects {wanted} as '{call.attributes[RECV_KEY]}', but gets {given}")


def _failing_on_signals(rendezvous: Rendezvous, program: Callable[[], T]) -> T:
    """XLA would turn Ctrl-C in a callback into an error of its own. A second one is let through."""
    # The wrappers in `signal` would take as long as a small program does.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (_signal.SIGINT, _signal.SIGTERM) if is_main else ()
    handlers = {n: each for n in numbers if callable(each := _signal.getsignal(n))}

    def handle(number: int, frame: object) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as interruption:
            if rendezvous.failure is not None:
                raise
            rendezvous.fail(interruption)

    try:
        for number in handlers:
            _signal.signal(number, handle)
        return program()
    finally:
        for number, handler in handlers.items():
            if _signal.getsignal(number) is handle:
                _signal.signal(number, handler)


def _as_bytes(array: Array) -> Array:
    return np.frombuffer(array.tobytes(), np.uint8)
