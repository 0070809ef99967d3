"""Compiling and running StableHLO through JAX's public interface."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import jax
import jaxlib.version
import numpy as np
from jax.experimental import serialize_executable
from jax.extend.mlir import ir as mlir_ir
from jax.sharding import Sharding

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.custom_calls import host_calls
from tfbridge.errors import Error, Unsupported
from tfbridge.ir import Array, Operation
from tfbridge.kernels.module_call import call_module
from tfbridge.kernels.xla_options import compiler_options
from tfbridge.microkernels.interface import TARGET
from tfbridge.runtime import microkernels
from tfbridge.runtime.cache import processor_features
from tfbridge.runtime.host_memory import aligned_copy
from tfbridge.runtime.threads import xla_pool_of

Device = Any
Executable = Callable[..., Sequence[jax.Array]]

_CUSTOM_CALL = "stablehlo.custom_call"


def find_device(kind: str, threads: int) -> Device:
    try:
        with xla_pool_of(threads):
            return jax.local_devices(backend=kind)[0]
    except RuntimeError:
        hint = f"install tfbridge[{kind}]" if kind != "cpu" else "add cpu to JAX_PLATFORMS"
        raise Unsupported(f"JAX finds no {kind} device; {hint}, or choose another device") from None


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


def compile_module(module: Operation, device: Device) -> Executable:
    sharding = jax.sharding.make_single_device_sharding(device)

    def main(*arguments: jax.Array) -> Any:
        return call_module(module, arguments)

    return compile_call(main, module, itertools.repeat(sharding), sharding)


def compile_call(
    main: Callable[..., Any],
    module: Operation,
    inputs: Iterable[Sharding | None],
    outputs: Sharding,
    from_host: Collection[int] = (),
) -> Executable:
    """`main` calls the module, and takes the same arguments. Some come `from_host`, as NumPy's.

    No buffer is donated: it would be gone even if the call failed, as it does for lack of memory.
    """
    entry = func.main_of(module)
    if any("lapack_" in op.attributes["call_target_name"] for op in module.walk(_CUSTOM_CALL)):
        _load_lapack()
    types, device = entry.body.argument_types, cast(Device, next(iter(outputs.device_set)))
    shardings = list(itertools.islice(inputs, len(types)))
    # A call by `jit` finds this compilation only if its arguments are typed alike.
    specs = [
        jax.ShapeDtypeStruct(type.dims, type.dtype, sharding=None if n in from_host else sharding)
        for n, (type, sharding) in enumerate(zip(types, shardings, strict=True))
    ]
    options = compiler_options(module, device.platform)
    staged = jax.jit(
        main,
        in_shardings=shardings,
        out_shardings=outputs,
        keep_unused=True,
        compiler_options=options,
    )
    with jax.enable_x64(True), jax.disable_jit(False), xla_faults("compiling"):
        compiled = staged.lower(*specs).compile()
    is_jitted = host_calls(module) and None not in shardings
    return cast(Executable, _Jitted(staged, compiled) if is_jitted else compiled)


class _Jitted(NamedTuple):
    """For a program with callbacks, which JAX dispatches in C++ only if it is called by `jit`."""

    function: Executable
    compiled: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compiled, name)

    def __call__(self, *arguments: Any) -> Sequence[jax.Array]:
        with jax.disable_jit(False), jax.core.eval_context():  # Whatever the caller is doing.
            return self.function(*arguments)


def _load_lapack() -> None:
    """A module from jax2tf may call LAPACK, which JAX loads only when it lowers such a call."""
    jax.jit(jax.lax.linalg.cholesky).trace(np.eye(2)).lower(lowering_platforms=("cpu",))


def serialize(executable: Any) -> bytes | None:
    if all(
        map(jax.config.values.get, ("jax_enable_compilation_cache", "jax_compilation_cache_dir"))
    ):
        return None  # An executable that came from JAX's own cache would lose its functions.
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


class Place:
    """A device, or a sharding over several, on which a program takes an argument."""

    def __init__(self, where: Device | Sharding) -> None:
        self._where = where
        self.shares_host_memory = not isinstance(where, Sharding) and where.platform == "cpu"

    def holds(self, array: Any) -> bool:
        if not isinstance(array, jax.Array):
            return False
        if isinstance(self._where, Sharding):
            return array.sharding.is_equivalent_to(self._where, array.ndim)
        return len(array.sharding.device_set) == 1

    def put(self, array: Array) -> jax.Array:
        """It takes `array` over if it shares the host's memory, and else copies it."""
        with jax.enable_x64(True), xla_faults("copying weights"):
            if not isinstance(self._where, Sharding):
                placed: jax.Array = jax.device_put(array, self._where)
                return placed.block_until_ready()
            parts = self._where.addressable_devices_indices_map(array.shape).items()
            shards = [
                Place(each).put(aligned_copy(np.asarray(array[at or ()]))) for each, at in parts
            ]
            return jax.make_array_from_single_device_arrays(array.shape, self._where, shards)
