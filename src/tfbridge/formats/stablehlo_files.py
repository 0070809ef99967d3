"""Reading StableHLO as people have it. Only what our own parser cannot read loads jaxlib."""

import contextlib

from tfbridge.errors import Error, Unsupported
from tfbridge.files import decode_text
from tfbridge.ir import Operation, parse_module
from tfbridge.ir.diagnostics import UnknownSyntax

_BYTECODE_MAGIC = b"ML\xefR"


def parse_any_form(
    text: str, filename: str, *, first_line: int = 1, allow_unregistered: bool = False
) -> Operation:
    """As `parse_module`, but all of StableHLO's pretty form is understood."""
    try:
        return parse_module(
            text, filename, first_line=first_line, allow_unregistered=allow_unregistered
        )
    except UnknownSyntax:
        if "stablehlo." in text or "sdy." in text:
            from jax.extend.mlir import ir as mlir_ir

            from tfbridge.formats import real_mlir

            with contextlib.suppress(Error), real_mlir.real_context():
                return real_mlir.from_real(mlir_ir.Module.parse(text), locations=True)
        raise


def as_text(data: bytes, filename: str) -> str:
    """Of a text file, or of a portable artifact such as `Exported.mlir_module_serialized`."""
    if not data.startswith(_BYTECODE_MAGIC):
        return decode_text(data, filename)
    from jax.extend.mlir.dialects import stablehlo

    from tfbridge.formats import real_mlir

    try:
        with real_mlir.real_context() as context:
            module = stablehlo.deserialize_portable_artifact(context, data)
            return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))
    except (Error, ValueError):
        raise Unsupported(
            f"{filename} is MLIR bytecode that jaxlib cannot read: it is damaged, is not "
            "StableHLO, or comes from a newer release"
        ) from None
