"""Noise whose level jumps and then stays, as in the Gilbert-Elliott and Markov-Middleton models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from scipy import special

from channel_gan.layers.base import Tensor, register
from channel_gan.layers.part import Part

# A level is held for at least this many mean lifetimes before it lapses, which one in a thousand reaches.
LIFETIMES = 7


@register
class Bursts(Part):
    """A Markov chain of noise levels. On each row, with probability `renewal`, a level is drawn anew by `shares`.

    The call maps standard-normal values (batch, n, 1) to levels. It looks back only `length` rows for the last
    renewal, so rows are drawn in parallel. The first row always renews, which makes the chain stationary.
    """

    def __init__(self, levels: Sequence[float], shares: Sequence[float], renewal: float, **kwargs: Any) -> None:
        super().__init__({"levels": list(levels), "shares": list(shares), "renewal": renewal}, **kwargs)
        self.levels, self.shares, self.renewal = np.array(levels), np.array(shares), renewal
        self.doublings = int(np.ceil(np.log2(LIFETIMES / renewal)))
        self.length = 1 << self.doublings

    def call(self, noise: Tensor) -> Tensor:
        level = ops.concatenate([self._draw(noise[:, :1], 1.0), self._draw(noise[:, 1:], self.renewal)], axis=1)
        for lag in (1 << doubling for doubling in range(self.doublings)):
            level = ops.where(level > 0, level, ops.pad(level, [[0, 0], [lag, 0], [0, 0]])[:, :-lag])
        return ops.where(level > 0, level, float(self.levels[self.shares.argmax()]))

    def _draw(self, noise: Tensor, renewal: float) -> Tensor:
        """A level, or zero on rows that do not renew."""
        bounds = special.ndtri(np.minimum(renewal * np.cumsum(self.shares), 1 - 1e-12))
        drawn = ops.zeros_like(noise)
        for bound, level in zip(bounds[::-1].tolist(), self.levels[::-1].tolist(), strict=True):
            drawn = ops.where(noise < bound, level, drawn)
        return drawn
