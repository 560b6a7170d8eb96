"""Distortion that arises between two filters, as when an amplifier follows pulse shaping and precedes multipath."""

from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.distortion import amplitude
from channel_gan.layers.part import Part
from channel_gan.layers.windows import correlate, to_columns, to_sequences

STEPS = 16


def steps(u: Tensor) -> Tensor:
    """Smooth steps along the level of u, up to about 1: (branches, parts, n) to (branches, STEPS, n).

    The level of an I/Q pair is its amplitude, and that of a real column its value.
    """
    is_complex = u.shape[1] == 2
    level = amplitude(u[:, :1], u[:, 1:]) if is_complex else u
    knots, width = np.linspace(-0.1 if is_complex else -1.0, 1.0, STEPS, retstep=True, dtype="float32")
    return ops.tanh((level - ops.convert_to_tensor(knots[:, None])) / float(width))


def bend(u: Tensor, curves: Tensor) -> Tensor:
    """Each branch of u through its curve, (branches, parts, STEPS). For I/Q pairs the curve is a complex gain."""
    curve = ops.matmul(curves, steps(u))
    if u.shape[1] == 1:
        return curve
    i, q, real, imaginary = u[:, :1], u[:, 1:], curve[:, :1], curve[:, 1:]
    return ops.concatenate([i * real - q * imaginary, q * real + i * imaginary], axis=1)


@register
class Cascade(Part):
    """A parallel Wiener-Hammerstein model: the sum of branches that are each a filter, a curve and another filter.

    The call maps (batch, n + 2 reach, inputs) to (batch, n, outputs). A branch has 2 `parts` for I and Q, else 1.
    """

    def __init__(
        self, inputs: int, outputs: int, branches: int, parts: int, reach_before: int, reach_after: int, **kwargs: Any
    ) -> None:
        sizes = {"inputs": inputs, "outputs": outputs, "branches": branches, "parts": parts}
        super().__init__({**sizes, "reach_before": reach_before, "reach_after": reach_after}, **kwargs)
        self.reach, inner = reach_before + reach_after, branches * parts
        self.before = self.add_weight(shape=(2 * reach_before + 1, inputs, inner), initializer="zeros", name="before")
        self.curves = self.add_weight(shape=(branches, parts, STEPS), initializer="zeros", name="curves")
        self.after = self.add_weight(shape=(2 * reach_after + 1, inner, outputs), initializer="zeros", name="after")

    def call(self, x: Tensor) -> Tensor:
        u = correlate(x, self.before)
        branches, parts, _ = self.curves.shape
        bent = bend(ops.reshape(to_columns(u), (branches, parts, -1)), self.curves)
        return correlate(to_sequences(ops.reshape(bent, (branches * parts, -1)), u), self.after)
