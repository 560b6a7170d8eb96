"""A gain that follows the input's recent power, as an amplifier's heat, bias and charge traps make it do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.part import Part
from channel_gan.layers.windows import correlate


def excess_power(x: Tensor, limit: np.ndarray) -> Tensor:
    """About zero on average, since x is standardised. Past ±`limit` it grows no further."""
    return ops.square(ops.clip(x, -limit, limit)) - 1


@register
class Envelope(Part):
    """Scales y, (batch, n, outputs), by one plus a causal filter on the power of x, (batch, n + 2 reach, len(limit)).

    If y is complex, so is the gain.
    """

    def __init__(self, limit: Sequence[float], is_complex: bool, outputs: int, reach: int, **kwargs: Any) -> None:
        super().__init__({"limit": list(limit), "is_complex": is_complex, "outputs": outputs, "reach": reach}, **kwargs)
        self.limit, self.is_complex, self.reach = np.array(limit, "float32"), is_complex, reach
        self.bias = self.add_weight(shape=(outputs,), initializer="zeros", name="bias")
        self.taps = self.add_weight(shape=(reach + 1, len(limit), outputs), initializer="zeros", name="taps")

    def call(self, x: Tensor, y: Tensor) -> Tensor:
        change = self.change(x)
        if not self.is_complex:
            return y + y * change
        i, q, real, imaginary = y[..., 0::2], y[..., 1::2], change[..., 0::2], change[..., 1::2]
        product = ops.stack([i * real - q * imaginary, q * real + i * imaginary], axis=-1)
        return y + ops.reshape(product, ops.shape(y))

    def change(self, x: Tensor) -> Tensor:
        """The gain less one."""
        return correlate(excess_power(x[:, : -self.reach], self.limit), self.taps) + self.bias
