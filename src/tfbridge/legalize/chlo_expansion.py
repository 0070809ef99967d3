"""Expanding CHLO ops by jaxlib's own pass, one op at a time so that `tf` ops may lie about."""

from functools import lru_cache

from jax.extend.mlir import ir as mlir_ir

from tfbridge.dialects import builtin, func
from tfbridge.formats.real_mlir import flattened_main, from_real, real_context, run_real_passes
from tfbridge.ir import Builder, Operation, to_text
from tfbridge.kernels.tracing import Traced


def expand_chlo(op: Operation) -> None:
    """Ops on tensors of unknown rank have no expansion, and stay."""
    if any(type.rank is None for type in op.operand_types):
        return
    module = builtin.new_module()
    main = module.body.append(func.new_function("main", op.operand_types, op.result_types))
    b = Builder.at_end(main.body)
    b.create(
        func.RETURN, b.create(op.name, main.body.arguments, op.result_types, op.attributes).results
    )
    op.replace(_expansion(to_text(module, generic=True)).splice(Builder.before(op), op.operands))


@lru_cache(maxsize=256)
def _expansion(text: str) -> Traced:
    with real_context():
        module = mlir_ir.Module.parse(text)
        run_real_passes(module, "func.func(chlo-legalize-to-stablehlo,shape-legalize-to-stablehlo)")
        return Traced(flattened_main(from_real(module)))
