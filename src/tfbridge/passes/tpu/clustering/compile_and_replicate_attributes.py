"""Conversion between the legacy marks of a computation and the bridge's, both ways."""

from tfbridge.analysis.tpu.markers import (
    COMPILE_DEVICE_TYPE,
    LEGACY_REPLICATE,
    MUST_COMPILE,
    REPLICATION_INFO,
    check_markers,
)
from tfbridge.dialects.tf.devices import device_of, parse_device
from tfbridge.ir import Operation, function_pass


@function_pass("tf-canonicalize-compile-and-replicate-attributes")
def canonicalize_compile_and_replicate_attributes(function: Operation) -> None:
    """Restates `_tpu_replicate` and `_XlaMustCompile` in the two attributes that the bridge reads.

    `_replication_info` names the computation, and `_xla_compile_device_type` says what it is
    compiled for: empty if the op is on no particular type of device.
    """
    for op in (function, *function.walk()):
        if op.attributes.pop(MUST_COMPILE, False) is True:
            if (device := parse_device(device_of(op))) is None:
                raise op.error(f"must be compiled for '{device_of(op)}', which is no device name")
            op.attributes[COMPILE_DEVICE_TYPE] = device.type or ""
        if LEGACY_REPLICATE in op.attributes:
            op.attributes[REPLICATION_INFO] = op.attributes.pop(LEGACY_REPLICATE)
            op.attributes[COMPILE_DEVICE_TYPE] = "TPU"


@function_pass("tf-convert-to-legacy-compile-and-replicate-attributes")
def convert_to_legacy_compile_and_replicate_attributes(function: Operation) -> None:
    """Restates `_replication_info` and `_xla_compile_device_type` as `_tpu_replicate`."""
    for op in function.walk():
        check_markers(op)
        if REPLICATION_INFO in op.attributes:
            op.attributes[LEGACY_REPLICATE] = op.attributes.pop(REPLICATION_INFO)
            del op.attributes[COMPILE_DEVICE_TYPE]
