"""The post's two networks, and the layer that runs its generator along a sequence."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.layers import Concatenate, Dense, Input, Lambda

from channel_gan.layers.base import Configured, Tensor, register
from channel_gan.layers.windows import window
from channel_gan.post.sampling import sampling, to_uniform


def build_generator(
    inputs: int = 1, outputs: int = 1, sampling_width: int = 32, uniform: bool = False, seed: int = 0
) -> keras.Model:
    """Table 1. The model takes [x, epsilon], where epsilon is standard normal."""
    weights = _initialisers(2 * seed)
    x, epsilon = Input((inputs,), name="x"), Input((sampling_width,), name="epsilon")
    hidden = Dense(20, activation="relu", kernel_initializer=next(weights))(x)
    hidden = Dense(20, activation="relu", kernel_initializer=next(weights))(hidden)
    hidden = Dense(20, activation="relu", kernel_initializer=next(weights))(hidden)
    hidden = Dense(2 * sampling_width, kernel_initializer=next(weights))(hidden)
    z_mean = Dense(sampling_width, kernel_initializer=next(weights), name="z_mean")(hidden)
    z_log_var = Dense(sampling_width, kernel_initializer=next(weights), name="z_log_var")(hidden)
    noise = Lambda(to_uniform, output_shape=(sampling_width,))(epsilon) if uniform else epsilon
    z = Lambda(sampling, output_shape=(sampling_width,), name="z")([z_mean, z_log_var, noise])
    hidden = Dense(80, activation="relu", kernel_initializer=next(weights))(z)
    y = Dense(outputs, kernel_initializer=next(weights))(hidden)
    return keras.Model([x, epsilon], y, name="generator")


def build_discriminator(inputs: int = 1, outputs: int = 1, seed: int = 0) -> keras.Model:
    """Table 2. The model takes [x, y] and gives the logit that the pair was measured."""
    weights = _initialisers(2 * seed + 1)
    x, y = Input((inputs,), name="x"), Input((outputs,), name="y")
    hidden = Dense(80, activation="relu", kernel_initializer=next(weights))(Concatenate()([x, y]))
    hidden = Dense(80, activation="relu", kernel_initializer=next(weights))(hidden)
    hidden = Dense(80, activation="relu", kernel_initializer=next(weights))(hidden)
    logit = Dense(1, kernel_initializer=next(weights))(hidden)
    return keras.Model([x, y], logit, name="discriminator")


def _initialisers(seed: int) -> Iterator[keras.Initializer]:
    """Keras's default, seeded without touching the caller's global random state."""
    rng = np.random.default_rng(seed)
    return (keras.initializers.GlorotUniform(int(rng.integers(1 << 30))) for _ in count())


@register
class PostGenerator(Configured):
    """`network` on each row of x with `memory` neighbours on each side: (batch, n + 2 memory, w) to (batch, n, d)."""

    noise_memory = 0
    time_varying = False

    def __init__(self, network: keras.Model, memory: int, **kwargs: Any) -> None:
        super().__init__({"network": network, "memory": memory}, **kwargs)
        self.network, self.context = network, (memory, memory)
        self.noise_width = network.inputs[1].shape[-1]

    def call(self, x: Tensor, noise: Tensor) -> Tensor:
        near = window(x, sum(self.context) + 1)
        y = self.network([ops.reshape(near, (-1, near.shape[-1])), ops.reshape(noise, (-1, self.noise_width))])
        return ops.reshape(y, (*ops.shape(noise)[:2], y.shape[-1]))

    def stateful_parts(self) -> list:
        return []

    def mean(self, x: Tensor) -> Tensor:
        """The average over fixed points that have a standard normal's first three moments exactly."""
        half = np.linalg.qr(np.random.default_rng(0).normal(size=(4 * max(self.noise_width, 16), self.noise_width)))[0]
        points = ops.convert_to_tensor(np.concatenate([half, -half]) * np.sqrt(len(half)), "float32")
        zero = ops.zeros_like(window(x, sum(self.context) + 1)[..., :1])
        first = self.call(x, zero + points[0])
        total = ops.fori_loop(1, 2 * len(half), lambda index, total: total + self.call(x, zero + points[index]), first)
        return total / (2 * len(half))
