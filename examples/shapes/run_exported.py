"""Runs what `tfbridge compile --weights safetensors` wrote, with no tfbridge and no TensorFlow.

python run_exported.py PROGRAM.mlir INPUT.npy [EXPECTED.npy]
"""

import sys
from pathlib import Path

import jax
import jax.extend
import numpy as np
import safetensors.numpy


def main(program, inputs, expected=None):
    weights = safetensors.numpy.load_file(Path(program).with_suffix(".safetensors"))
    # Inputs come first; the keys of the weights sort in the order of their arguments.
    arguments = [np.load(inputs), *(weights[key] for key in sorted(weights))]
    backend = jax.extend.backend.get_backend()
    executable = backend.compile_and_load(Path(program).read_text(), backend.local_devices()[:1])
    output = np.asarray(executable.execute([jax.device_put(each) for each in arguments])[0])
    print("classes:", output.argmax(-1))
    if expected:
        np.testing.assert_allclose(output, np.load(expected), rtol=1e-3, atol=1e-5)
        print("This is TensorFlow's answer.")


if __name__ == "__main__":
    main(*sys.argv[1:])
