"""A received signal, measured or drawn, split into what x explains and what is left."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from channel_gan.dsp.signals import power
from channel_gan.evaluation.units import Units


@dataclass(frozen=True)
class Outcome:
    """`signal + residual` is what was received for `x`. All are `(n, d)`, real or complex.

    The signal is a model's mean or, with `gains`, `(n, paths)` for each output, follows one trajectory of the link.
    Tracking them takes the share `absorbed` of the noise.
    """

    x: np.ndarray
    signal: np.ndarray
    residual: np.ndarray
    units: Units = Units()
    gains: tuple[np.ndarray, ...] = ()
    absorbed: float = 0.0

    @property
    def y(self) -> np.ndarray:
        return self.signal + self.residual

    @property
    def tracked(self) -> bool:
        return bool(self.gains)

    @cached_property
    def aligned(self) -> np.ndarray:
        """The residual turned by the signal's phase or sign: the real part is radial, the imaginary part tangential."""
        return self.residual * phasor(self.signal).conj()

    def __getitem__(self, rows: np.ndarray | slice) -> Outcome:
        gains = tuple(each[rows] for each in self.gains)
        return replace(self, x=self.x[rows], signal=self.signal[rows], residual=self.residual[rows], gains=gains)

    def loudest(self, rows: int) -> slice:
        """A run of at most `rows` with about the most residual power."""
        starts = np.unique(np.linspace(0, max(len(self.x) - rows, 0), 20).astype(int))
        return max((slice(start, start + rows) for start in starts), key=lambda run: power(self.residual[run]).sum())

    def in_column(self, column: int) -> str:
        """Words that name an output column, or none if there is only one."""
        return f" in column {column}" if self.residual.shape[1] > 1 else ""


def phasor(signal: np.ndarray) -> np.ndarray:
    return np.where(signal == 0, 1, np.sign(signal))
