"""Channels whose rows are independent, written once for NumPy and for `keras.ops`."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from channel_gan.dsp.signals import complex_columns, real_columns


class Memoryless(ABC):
    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One draw of y, in the layout of x."""
        table = real_columns(x)
        y = self.apply(table, rng.standard_normal((len(table), self.noise_width(table.shape[1]))), np)
        return (complex_columns(y) if np.iscomplexobj(x) else y).reshape(x.shape)

    def noise_width(self, width: int) -> int:
        """Standard-normal values needed for each row of `width` real columns."""
        return width

    @abstractmethod
    def apply(self, x: Any, noise: Any, xp: Any) -> Any:
        """y from x (n, width) and noise (n, noise_width). With `xp=keras.ops` it is differentiable."""


def interleave(i: Any, q: Any, xp: Any) -> Any:
    """(n, d) and (n, d) as (n, 2d), I then Q."""
    return xp.reshape(xp.stack([i, q], axis=-1), (-1, 2 * i.shape[1]))
