"""Running StableHLO that has open sizes, as its consumers do: refine, then compile."""

import jax
import numpy as np
from jax.extend.mlir import ir as mlir_ir
from jax.extend.mlir import refine_polymorphic_shapes

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.tf.types import type_of
from tfbridge.formats.real_mlir import from_real, real_context, run_real_passes, to_real
from tfbridge.kernels.module_call import call_module


def run_refined(module, *arrays, fixed=()):
    """The results of `@main`. A failed shape assertion raises.

    The arguments that `fixed` marks become constants first, since they decide shapes.
    """
    types = ",".join(type_of(np.asarray(each)).text for each in arrays)
    module = module.clone()
    body = func.main_of(module).body
    for argument, array, is_fixed in zip(body.arguments, arrays, fixed, strict=False):
        if is_fixed:
            argument.replace_uses(HloBuilder.at_start(body).constant(array, argument.type))
    with real_context():
        real = to_real(module)
        if arrays:
            run_real_passes(real, f"stablehlo-refine-arguments{{types={types}}}")
        refined = refine_polymorphic_shapes(
            real.operation.get_asm(binary=True),
            enable_shape_assertions=True,
            validate_static_shapes=True,
        )
        static = from_real(mlir_ir.Module.parse(refined))
    with jax.enable_x64(True):
        quickly = {"xla_backend_optimization_level": 0}
        run = jax.jit(lambda *given: call_module(static, given), compiler_options=quickly)
        return list(map(np.asarray, run(*arrays)))
