"""A received signal, measured or drawn, split into what x explains and what is left."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from channel_gan.dsp.correlation import lagged_products
from channel_gan.dsp.signals import TINY, delayed, power, standardised

MAX_PATHS = 8
MAX_PATH_DELAY = 16
MAX_SEARCH_ROWS = 100_000


@dataclass(frozen=True)
class Outcome:
    """`signal + residual` is what was received for `x`. All are `(n, d)`, real or complex.

    If `tracked`, the signal follows one trajectory of a fading gain; otherwise it is a model's mean.
    """

    x: np.ndarray
    signal: np.ndarray
    residual: np.ndarray
    tracked: bool = False

    @property
    def y(self) -> np.ndarray:
        return self.signal + self.residual

    @cached_property
    def aligned(self) -> np.ndarray:
        """The residual turned by the signal's phase or sign: the real part is radial, the imaginary part tangential."""
        return self.residual * np.where(self.signal == 0, 1, np.sign(self.signal)).conj()


@dataclass(frozen=True)
class Path:
    """A way from x to y: `y[n, output] += gain[n] · x[n − delay, column]`, or its conjugate if `inverted`."""

    output: int
    column: int
    delay: int
    inverted: bool

    def sent(self, x: np.ndarray) -> np.ndarray:
        sent = delayed(x[:, self.column], self.delay)
        return sent.conj() if self.inverted else sent

    def power(self, x: np.ndarray, y: np.ndarray) -> float:
        """The power that arrives this way. Noise and, for a white x, the other paths do not outlast one row."""
        gain = y[:, self.output] * self.sent(x).conj()
        return float(lagged_products(gain[:, None], [1]).real.item() / (power(x[:, self.column]) + TINY))


def possible_paths(x: np.ndarray, y: np.ndarray) -> list[Path]:
    """Every path worth trying, the plainest first. Wide rows are blocks of symbols, so they are tried with no delay."""
    reach = MAX_PATH_DELAY if x.shape[1] * y.shape[1] <= 16 else 0
    return [
        Path(output, column, delay, inverted)
        for inverted in ((False, True) if np.iscomplexobj(x) else (False,))
        for delay in sorted(range(-reach, reach + 1), key=abs)
        for output, column in np.ndindex(y.shape[1], x.shape[1])
    ]


def find_paths(x: np.ndarray, y: np.ndarray) -> list[Path]:
    """The slowly changing paths with at least 1% of an output's power, strongest first. The list is never empty."""
    x, y = standardised(x[:MAX_SEARCH_ROWS]), y[:MAX_SEARCH_ROWS] / np.sqrt(power(y) + TINY)
    shares = {path: path.power(x, y) for path in possible_paths(x, y)}
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    floor = max(0.01, 4 / np.sqrt(len(x)))
    return [ranked[0], *(path for path in ranked[1 : MAX_PATHS * y.shape[1]] if shares[path] > floor)]
