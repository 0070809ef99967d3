"""Compiling and running StableHLO through JAX's public interface."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jaxlib.version
import numpy as np
from jax.experimental import serialize_executable
from jax.extend.mlir import ir as mlir_ir
from jax.sharding import Sharding

from tfbridge.dialects import func
from tfbridge.errors import Error
from tfbridge.ir import Array, Operation
from tfbridge.kernels.module_call import call_module
from tfbridge.microkernels.interface import TARGET
from tfbridge.runtime import microkernels
from tfbridge.runtime.cache import processor_features
from tfbridge.runtime.xla_options import compiler_options

Device = Any
Executable = Callable[..., Sequence[jax.Array]]

# XLA takes over a host buffer with this alignment, where it would copy any other.
_ALIGNMENT = 64
_CUSTOM_CALL = "stablehlo.custom_call"


def find_device(kind: str) -> Device:
    try:
        return jax.local_devices(backend=kind)[0]
    except RuntimeError:
        hint = f"install tfbridge[{kind}]" if kind != "cpu" else "add cpu to JAX_PLATFORMS"
        raise Error(f"JAX finds no {kind} device; {hint}, or choose another device") from None


def describe(device: Device) -> tuple[object, ...]:
    """All that decides which machine code XLA makes for the device."""
    versions = jax.__version__, jaxlib.version.__version__, device.client.platform_version
    host = processor_features(), os.cpu_count(), os.environ.get("XLA_FLAGS")
    counts = device.client.device_count(), device.client.local_device_count()
    return device.platform, device.device_kind, counts, versions, host, microkernels.vector_bits()


@contextlib.contextmanager
def xla_faults(doing: str) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, mlir_ir.MLIRError) as error:
        raise Error(f"XLA failed while {doing}: {str(error)[:1000]}") from error


def compile_module(module: Operation, donated: Sequence[int], device: Device) -> Executable:
    """The buffers of the `donated` arguments may be reused for results."""
    sharding = jax.sharding.make_single_device_sharding(device)

    def main(*arguments: jax.Array) -> Any:
        return call_module(module, arguments)

    return compile_call(main, module, donated, itertools.repeat(sharding), sharding)


def compile_call(
    main: Callable[..., Any],
    module: Operation,
    donated: Sequence[int],
    inputs: Iterable[Sharding | None],
    outputs: Sharding,
) -> Executable:
    """`main` calls the module, and takes the same arguments."""
    entry = func.main_of(module)
    if any("lapack_" in op.attributes["call_target_name"] for op in module.walk(_CUSTOM_CALL)):
        _load_lapack()
    pairs = zip(entry.body.argument_types, inputs, strict=False)
    specs = [jax.ShapeDtypeStruct(t.dims, t.dtype, sharding=sharding) for t, sharding in pairs]
    staged = jax.jit(main, donate_argnums=donated, keep_unused=True, out_shardings=outputs)
    with jax.enable_x64(True), xla_faults("compiling"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some donated buffers")
        device: Device = next(iter(outputs.device_set))
        return staged.lower(*specs).compile({**compiler_options(module, device.platform)})


def _load_lapack() -> None:
    """A module from jax2tf may call LAPACK, which JAX loads only when it lowers such a call."""
    jax.jit(jax.lax.linalg.cholesky).trace(np.eye(2)).lower(lowering_platforms=("cpu",))


def serialize(executable: Any) -> bytes | None:
    try:
        return pickle.dumps(serialize_executable.serialize(executable))
    except (ValueError, jax.errors.JaxRuntimeError):  # Not every backend or program allows it.
        return None


def deserialize(data: bytes, devices: Sequence[Device]) -> Executable | None:
    payload, in_tree, out_tree = pickle.loads(data)
    if b"lapack_" in payload:
        _load_lapack()
    if TARGET.encode() in payload and not microkernels.register():
        return None
    try:
        with jax.enable_x64(True):
            loaded: Executable = serialize_executable.deserialize_and_load(
                payload, in_tree, out_tree, backend=devices[0].client, execution_devices=devices
            )
    except jax.errors.JaxRuntimeError:
        return None
    return loaded


def lies_on(array: jax.Array, place: Device | Sharding) -> bool:
    if isinstance(place, Sharding):
        return array.sharding.is_equivalent_to(place, array.ndim)
    return len(array.sharding.device_set) == 1


def to_device(array: Array, device: Device | Sharding) -> jax.Array:
    """A copy that shares nothing with `array`, which may be mapped from a file."""
    if isinstance(device, Sharding):
        with jax.enable_x64(True), xla_faults("copying weights"):
            parts = device.addressable_devices_indices_map(array.shape).items()
            shards = [to_device(np.asarray(array[index or ()]), each) for each, index in parts]
            return jax.make_array_from_single_device_arrays(array.shape, device, shards)
    if device.platform == "cpu":
        room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
        start = -room.ctypes.data % _ALIGNMENT
        copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        copy[...] = array
        array = copy
    with jax.enable_x64(True), xla_faults("copying weights"):
        placed: jax.Array = jax.device_put(array, device)
        if device.platform != "cpu":
            placed.block_until_ready()
    return placed
