"""The networks that model what filters and polynomials leave of the mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.net_bank import NetBank, gather_parents
from channel_gan.layers.part import Part

# Keeps amplitude and phase differentiable at the origin.
TINY_POWER = 1e-6


def amplitude(i: Tensor, q: Tensor) -> Tensor:
    return ops.sqrt(i * i + q * q + TINY_POWER)


@register
class Distortion(Part):
    """One network for each column of y, from a window of x, (window, n), to (width of y, n).

    `parents[k]` lists the window's columns that network k reads. For real signals `turning` is None. For complex ones,
    columns are I/Q pairs, and those that `turning` marks are turned back by the phase of the first parent, because
    amplifiers treat every phase alike. The network also reads that phase, so it can learn what breaks the symmetry.
    """

    def __init__(
        self, reach: int, parents: Sequence[Sequence[int]], turning: Sequence[bool] | None, hidden: int, **kwargs: Any
    ) -> None:
        settings = {"reach": reach, "parents": np.array(parents).tolist(), "turning": turning, "hidden": hidden}
        super().__init__(settings, **kwargs)
        self.reach = reach
        self.parents = np.array(parents)
        self.turns = None if turning is None else np.array(turning, "float32")[self.parents][..., None]
        nets, inputs = self.parents.shape
        sizes = [inputs, hidden, hidden, 1] if turning is None else [3 * inputs + 2, hidden, hidden, 6]
        self.bank = NetBank(nets, sizes)

    def call(self, window: Tensor) -> Tensor:
        y = self.respond(self.gather(window))
        return ops.reshape(y, (y.shape[0] * y.shape[1], -1))

    def gather(self, window: Tensor) -> Tensor:
        parts = 1 if self.turns is None else 2
        return gather_parents(ops.reshape(window, (window.shape[0] // parts, parts, -1)), self.parents)

    def respond(self, gathered: Tensor) -> Tensor:
        """(nets, parents, parts, n) to (nets, parts, n), where parts is 2 for I and Q, else 1."""
        if self.turns is None:
            return self.bank(gathered[:, :, 0])
        i, q = gathered[:, :, 0], gathered[:, :, 1]
        radius = amplitude(i, q)
        cos, sin = i[:, :1] / radius[:, :1], q[:, :1] / radius[:, :1]
        turns = ops.convert_to_tensor(self.turns)
        turn_cos, turn_sin = cos * turns + (1 - turns), sin * turns
        features = [i * turn_cos + q * turn_sin, q * turn_cos - i * turn_sin, radius - 1, cos / 4, sin / 4]
        heads = self.bank(ops.concatenate(features, axis=1))
        # Three complex heads: one turns with the input, one against it (an image), and one stays.
        with_i, with_q, against_i, against_q, still_i, still_q = ops.split(heads, 6, axis=1)
        y_i = (with_i + against_i) * cos - (with_q - against_q) * sin + still_i
        y_q = (with_q + against_q) * cos + (with_i - against_i) * sin + still_q
        return ops.concatenate([y_i, y_q], axis=1)
