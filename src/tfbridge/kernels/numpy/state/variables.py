"""Resource and reference variables. Compound updates have become reads and assignments by now."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation
from tfbridge.kernels.cells import Cell
from tfbridge.kernels.context import HostContext, shared_name
from tfbridge.kernels.numpy_registry import boxed, held, numpy_kernel

_DECLARATION = ("container", "shared_name", "dtype", "shape", "debug_name", "allowed_devices")


def _cell(handle: Array) -> Cell:
    return held(handle, Cell, "a variable")


@numpy_kernel("VarHandleOp", "VariableV2", "Variable", ignores=_DECLARATION)
def variable(context: HostContext, op: Operation) -> Array:
    return boxed(context.variable(shared_name(op)))


@numpy_kernel("MlirLocalVarOp", "TemporaryVariable", ignores=(*_DECLARATION, "var_name"))
def local_variable(op: Operation) -> Array:
    return boxed(Cell(op.location.describe()))


@numpy_kernel("ReadVariableOp", "DestroyTemporaryVariable", ignores=("var_name",))
def read(op: Operation, handle: Array) -> Array:
    value, wanted = _cell(handle).read(), op.results[0].type.dtype
    if value.dtype != wanted:
        raise Invalid(f"reads {wanted} from a variable that holds {value.dtype}")
    return value


@numpy_kernel("VarIsInitializedOp", "IsVariableInitialized")
def is_initialized(handle: Array) -> bool:
    return _cell(handle).peek() is not None


@numpy_kernel("VariableShape")
def variable_shape(handle: Array) -> Array:
    return np.array(_cell(handle).read().shape)


def _require_same_shape(old: Array, new: Array) -> None:
    if old.shape != new.shape:
        raise Invalid(f"gives the shape {list(new.shape)} to a variable of {list(old.shape)}")


@numpy_kernel("AssignVariableOp")
def assign_resource(handle: Array, value: Array, *, validate_shape: bool) -> None:
    cell = _cell(handle)
    if validate_shape and (old := cell.peek()) is not None:
        _require_same_shape(old, value)
    cell.write(value)


@numpy_kernel("Assign")
def assign(reference: Array, value: Array, *, validate_shape: bool) -> Array:
    assign_resource(reference, value, validate_shape=validate_shape)
    return reference


@numpy_kernel("RefIdentity")
def reference_identity(reference: Array) -> Array:
    return reference


@numpy_kernel("CountUpTo")
def count_up_to(reference: Array, *, limit: int) -> Array:
    cell = _cell(reference)
    if (count := cell.read()) >= limit:
        raise Invalid(f"has reached its limit of {limit}")
    cell.write(np.asarray(count + 1, count.dtype))
    return count


def _updating(combine: np.ufunc) -> Callable[[Array, Array], Array]:
    def update(reference: Array, step: Array) -> Array:
        cell = _cell(reference)
        _require_same_shape(cell.read(), step)
        cell.write(np.asarray(combine(cell.read(), step)))
        return reference

    return update


def _scattering(combine_at: Callable[..., Any]) -> Callable[[Array, Array, Array], Array]:
    def scatter(reference: Array, indices: Array, updates: Array) -> Array:
        cell = _cell(reference)
        value = cell.read().copy()
        if updates.ndim and updates.shape != indices.shape + value.shape[1:]:
            raise Invalid("needs a scalar, or a row for each index")
        if (stray := indices[(indices < 0) | (indices >= len(value))]).size:
            raise Invalid(f"has the index {stray[0]}, but the variable has {len(value)} rows")
        combine_at(value, indices, updates)
        cell.write(value)
        return reference

    return scatter


numpy_kernel("AssignAdd")(_updating(np.add))
numpy_kernel("AssignSub")(_updating(np.subtract))
numpy_kernel("ScatterUpdate")(_scattering(np.ndarray.__setitem__))
numpy_kernel("ScatterAdd")(_scattering(np.add.at))
numpy_kernel("ScatterSub")(_scattering(np.subtract.at))
numpy_kernel("ScatterMul")(_scattering(np.multiply.at))
numpy_kernel("ScatterMin")(_scattering(np.minimum.at))
numpy_kernel("ScatterMax")(_scattering(np.maximum.at))
