"""The post's sampling layer, in two parts: a pure Lambda, and the layer that draws its epsilon."""

from typing import Any

import keras
from keras import ops

from channel_gan.layers.base import Tensor, register


@register
def sampling(args: list[Tensor]) -> Tensor:
    """The reparameterisation trick."""
    z_mean, z_log_var, epsilon = args
    return z_mean + ops.exp(0.5 * z_log_var) * epsilon


@register
def to_uniform(epsilon: Tensor) -> Tensor:
    """Standard-normal noise as uniform noise of unit variance."""
    return 3**0.5 * ops.erf(epsilon / 2**0.5)


class Epsilon(keras.layers.Layer):
    """Fresh standard-normal noise, `width` values for each row of its input, in training and in inference alike."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, x: Tensor, seed: int | None = None) -> Tensor:
        shape = (*ops.shape(x)[:-1], self.width)
        return keras.random.normal(shape, seed=self.seed_generator if seed is None else seed)
