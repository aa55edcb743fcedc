"""Initial values for parameters."""

import math

import numpy as np

from capsules_np._arrays import Array, Params, Shapes


def normal(shape: tuple[int, ...], std: float, rng: np.random.Generator) -> Array:
    return (std * rng.standard_normal(shape)).astype(np.float32)


def he_init(shapes: Shapes, rng: np.random.Generator) -> Params:
    """He initialisation: biases 0, gains 1, and weights of variance 2 / fan-in.

    With that variance, the activations keep the same scale from one ReLU layer to the next.
    """
    return {
        name: normal(shape, math.sqrt(2 / math.prod(shape[:-1])), rng)
        if len(shape) > 1
        else np.full(shape, name.endswith(".gain"), np.float32)
        for name, shape in shapes.items()
    }
