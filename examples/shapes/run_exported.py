"""Runs what `tfbridge compile` wrote, with no tfbridge and no TensorFlow.

python run_exported.py PROGRAM INPUT.npy [EXPECTED.npy]
"""

import sys
from pathlib import Path

import jax
import jax.extend
import numpy as np
import safetensors.numpy
from jax.extend.mlir import ir, passmanager, refine_polymorphic_shapes
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir


def with_sizes(program, arguments):
    """XLA compiles only fixed sizes, so open ones take those of the arguments."""
    with mlir.make_ir_context() as context, ir.Location.unknown():
        if program.startswith(b"ML\xefR"):
            module = stablehlo.deserialize_portable_artifact(context, program)
        else:
            module = ir.Module.parse(program)
        types = ",".join(
            str(ir.RankedTensorType.get(each.shape, mlir.dtype_to_ir_type(each.dtype)))
            for each in arguments
        )
        stablehlo.register_stablehlo_passes()
        refine = f"builtin.module(stablehlo-refine-arguments{{types='{types}'}})"
        passmanager.PassManager.parse(refine).run(module.operation)
        code = mlir.module_to_bytecode(module)
    return refine_polymorphic_shapes(code, validate_static_shapes=True)


def run(path, inputs):
    """`inputs` are arrays, in the order of the program's arguments."""
    weights_path = path.with_suffix(".safetensors")
    weights = safetensors.numpy.load_file(weights_path) if weights_path.exists() else {}
    # Inputs come first; the keys of the weights sort in the order of their arguments.
    arguments = [*inputs, *(weights[key] for key in sorted(weights))]
    backend = jax.extend.backend.get_backend()
    program = with_sizes(path.read_bytes(), arguments)
    executable = backend.compile_and_load(program, backend.local_devices()[:1])
    with jax.enable_x64(True):
        results = executable.execute([jax.device_put(each) for each in arguments])
    return [np.asarray(each) for each in results]


def main(program, inputs, expected=None):
    output = run(Path(program), [np.load(inputs)])[0]
    print("classes:", output.argmax(-1))
    if expected:
        np.testing.assert_allclose(output, np.load(expected), rtol=1e-3, atol=1e-5)
        print("This is TensorFlow's answer.")


if __name__ == "__main__":
    main(*sys.argv[1:])
