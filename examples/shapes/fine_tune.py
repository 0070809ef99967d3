"""Fine-tunes the example SavedModel with Optax, on pictures whose colours are inverted.

python fine_tune.py [STEPS [FOLDER]]

With FOLDER, it saves the result there, as a SavedModel that TensorFlow loads too.
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import tfbridge

HERE = Path(__file__).parent


def main(steps=200, folder=None):
    model = tfbridge.load(HERE / "model")
    signature = model.signatures["serving_default"]
    function, params = signature.as_jax()
    images, labels = 1 - np.load(HERE / "images.npy"), np.arange(6) % 3

    # Batch normalization's statistics are variables too, but are not learned by descent.
    trained = {name: each for name, each in params.items() if name in model.variables.trainable}

    def loss(trained):
        probabilities = function(params | trained, image=images)["probabilities"]
        return -jnp.log(probabilities[jnp.arange(len(labels)), labels] + 1e-30).mean()

    optimizer = optax.adam(0.01)

    @jax.jit
    def step(trained, state):
        updates, state = optimizer.update(jax.grad(loss)(trained), state)
        return optax.apply_updates(trained, updates), state

    def report(when):
        right = signature(image=images)["probabilities"].argmax(-1) == labels
        print(f"{when}: {right.sum()} of {len(labels)} right")

    report("before")
    state = optimizer.init(trained)
    for _ in range(int(steps)):
        trained, state = step(trained, state)
    model.variables.update(trained)
    report("after")
    if folder:
        model.save(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
