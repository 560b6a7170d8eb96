"""Complex arithmetic on real tensors whose last axis holds I, Q, I, Q, ..."""

from keras import ops

from channel_gan.layers.base import Tensor

# Gives a signal of exactly zero a phase.
NUDGE = 1e-9


def times(y: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
    """y times a complex gain, whose parts have one value for each I/Q pair or one for all."""
    i, q = y[..., 0::2], y[..., 1::2]
    product = ops.stack([i * real - q * imaginary, q * real + i * imaginary], axis=-1)
    return ops.reshape(product, (*ops.shape(product)[:-2], y.shape[-1]))


def polar(y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each pair's amplitude, and the cosine and sine of its phase."""
    i, q = y[..., 0::2] + NUDGE, y[..., 1::2]
    radius = ops.sqrt(i * i + q * q + NUDGE**4)
    return radius, i / radius, q / radius
