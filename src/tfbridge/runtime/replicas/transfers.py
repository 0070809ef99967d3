"""The device's side of outside compilation: callbacks that send to the host and wait for it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.stablehlo.custom_calls import KEY, RECEIVED, RECV_KEY, SEND_KEY
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.errors import Unsupported
from tfbridge.executor import Rendezvous
from tfbridge.executor.programs import ELSEWHERE, Channel
from tfbridge.ir import Array, Operation


class Hosts(NamedTuple):
    """Where one run of a program meets the host of each replica."""

    rendezvous: Rendezvous
    addresses: Sequence[Hashable]


current_hosts = contextvars.ContextVar[Hosts]("hosts")


class Transfers:
    """Those of one executable, which has one run at a time."""

    def __init__(self, calls: Sequence[Operation], cores: int, local: Collection[int]) -> None:
        """`local` has the replicas whose first cores belong to this process."""
        self.callbacks: dict[str, Callable[..., list[Array]]] = {
            call.attributes[KEY]: partial(self._answer, call) for call in calls
        }
        self._keys = [call.attributes[SEND_KEY] for call in calls]
        self._cores, self._local = cores, local
        self._hosts: Hosts

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """For one run."""
        if (hosts := current_hosts.get(None)) is None:
            raise Unsupported("a program that calls its host can be run only by a TPUExecute")
        rendezvous, addresses = self._hosts = hosts
        for replica, address in enumerate(addresses):
            for key in self._keys if replica not in self._local else ():
                rendezvous.put(Channel(address, key, to_host=True), ELSEWHERE)
        with rendezvous.standing_for(max(len(self._local), 1)):
            yield

    def _answer(self, call: Operation, device: Array, token: Array, *sent: Array) -> list[Array]:
        """An exception cannot pass through a program, where other replicas would wait for ever.

        The token says that there was one, and ends the program as a failed check does.
        """
        replica, core = divmod(int(device), self._cores)
        has_failed = bool(token)
        if not core and not has_failed:
            try:
                received = self._exchange(call, self._hosts.addresses[replica], sent)
                return [_as_bytes(each) for each in (np.zeros((), np.int32), *received)]
            except Exception as fault:
                has_failed = True
                self._hosts.rendezvous.fail(fault.at(call) if isinstance(fault, Invalid) else fault)
        zeros = (np.zeros(type.size, np.uint8) for type in call.result_types[1:])
        return [_as_bytes(np.array(has_failed, np.int32)), *zeros]

    def _exchange(
        self, call: Operation, address: Hashable, sent: Sequence[Array]
    ) -> Sequence[Array]:
        rendezvous, types = self._hosts.rendezvous, call.attributes[RECEIVED]
        if rendezvous.failure is not None:
            raise rendezvous.failure
        if sent:
            copies = [np.array(each) for each in sent]
            rendezvous.put(Channel(address, call.attributes[SEND_KEY], to_host=True), copies)
        if not types:
            return ()
        key = call.attributes[RECV_KEY]
        received: Sequence[Array] = rendezvous.take(Channel(address, key, to_host=False))
        if [(x.dtype, x.shape) for x in received] != [(t.dtype, t.shape) for t in types]:
            given = ", ".join(f"{each.dtype}{list(each.shape)}" for each in received)
            raise Invalid(f"expects {', '.join(map(str, types))} as '{key}', but gets {given}")
        return received


def _as_bytes(array: Array) -> Array:
    return np.frombuffer(array.tobytes(), np.uint8)
