"""Choosing the devices for a program, and joining the processes that hold them."""

from __future__ import annotations

import contextlib
import ipaddress
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from tfbridge.errors import Error, InvalidInput, plural

if TYPE_CHECKING:
    from tfbridge.runtime.xla import Device

DEFAULT_TIMEOUT = 100
_TOO_LATE = "before JAX is first used"


def use_cpu_devices(count: int) -> None:
    """Has XLA treat the CPU as several devices, in all of this process."""
    import jax

    if count < 1:
        raise InvalidInput(f"there must be 1 CPU device or more, not {count}")
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        raise Error(f"the number of CPU devices must be set {_TOO_LATE}") from None


def choose_devices(kind: str, count: int) -> list[Device]:
    """An equal share from each process if that is possible, and else this process's own."""
    import jax

    local, processes = jax.local_devices(backend=kind), jax.process_count(kind)
    if not count % processes:
        shares = [jax.local_devices(each, kind)[: count // processes] for each in range(processes)]
        if len(chosen := [device for share in shares for device in share]) == count:
            return chosen
    if len(local) >= count:
        return list(local[:count])
    each = count if count % processes else count // processes
    advice = (
        f"pass --cpu-devices {each}, or set JAX_NUM_CPU_DEVICES={each} {_TOO_LATE}"
        if kind == "cpu"
        else f"join more machines with --coordinator, or use --device cpu --cpu-devices {count}"
    )
    raise Error(
        f"the model needs {count} devices, but this process has "
        f"{plural(len(local), f'{kind} device')}; {advice}"
    )


def join(
    coordinator: str, num_processes: int, process_id: int, *, timeout: int = DEFAULT_TIMEOUT
) -> None:
    """Joins the processes that run a model together. Call it first, before JAX is used.

    Process 0 listens at `coordinator`, a `host:port`, and nowhere else. `timeout` is the number of
    seconds to wait for a peer: at the start, once it has gone silent, and at the end.
    """
    import jax

    host, _, port = coordinator.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 1 << 16:
        raise InvalidInput(f"give the coordinator as HOST:PORT, not '{coordinator}'")
    if not 0 <= process_id < num_processes:
        raise InvalidInput(
            f"there is no process {process_id} among {num_processes}; they count from 0"
        )
    if timeout < 1:
        raise InvalidInput(f"the timeout must be 1 second or more, not {timeout}")
    try:
        with _collectives_near(host.strip("[]")):
            jax.distributed.initialize(
                coordinator,
                num_processes,
                process_id,
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator,
                initialization_timeout=timeout,
                heartbeat_timeout_seconds=timeout,
                shutdown_timeout_seconds=timeout,
            )
            jax.devices()
    except RuntimeError as fault:
        raise Error(f"cannot join the processes at {coordinator}: {fault}") from None


@contextlib.contextmanager
def _collectives_near(host: str) -> Iterator[None]:
    """Processes that meet on loopback stay there.

    Gloo listens on the address of the machine's name, and only jaxlib's private factory takes
    another. From jax 0.10 to 0.12, no option names a host, and jaxlib's Gloo does not read
    `GLOO_SOCKET_IFNAME`. A backend for `register_backend_factory` would need this factory too, and
    the private client of `jax.distributed` besides.
    """
    if not _is_loopback(host):
        yield
        return
    from jaxlib import _jax

    make = _jax.make_gloo_tcp_collectives
    _jax.make_gloo_tcp_collectives = partial(make, hostname=host)
    try:
        yield
    finally:
        _jax.make_gloo_tcp_collectives = make


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
