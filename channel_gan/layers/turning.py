"""Noise as the signal sees it: radial and tangential, in place of I and Q. Tensors are (width, n), I then Q."""

from keras import ops

from channel_gan.layers.base import Tensor

# Gives a signal of exactly zero a phase.
NUDGE = 1e-9


def polar(signal: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each pair's amplitude, and the cosine and sine of its phase."""
    i, q = _pairs(signal)
    i = i + NUDGE
    radius = ops.sqrt(i * i + q * q + NUDGE**4)
    return radius, i / radius, q / radius


def turn(noise: Tensor, signal: Tensor, back: bool = False) -> Tensor:
    """`noise` turned by the phase of `signal`. A turn keeps volumes, so it adds nothing to a log-density."""
    (_, cos, sin), (i, q) = polar(signal), _pairs(noise)
    sin = -sin if back else sin
    return ops.reshape(ops.stack([i * cos - q * sin, q * cos + i * sin], axis=1), (noise.shape[0], -1))


def _pairs(columns: Tensor) -> list[Tensor]:
    return ops.unstack(ops.reshape(columns, (columns.shape[0] // 2, 2, -1)), axis=1)
