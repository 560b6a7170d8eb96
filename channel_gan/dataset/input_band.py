"""The frequencies that a capture's input covered, and so those at which its model is known."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

BINS = 128
WINDOW = signal.windows.blackmanharris(BINS, sym=False).astype(np.float32)
# A bin is empty below this share of the mean density. Dither 30 dB down fills it.
EMPTY = 5e-4
# An input leaves the band if this share of its power lies in empty bins. A predistorter's skirts hold less.
MOST_OUTSIDE = 0.02
MEASURED_SEGMENTS, CHECKED_SEGMENTS = 2048, 16


@dataclass(frozen=True)
class InputBand:
    """`empty` numbers the bins, of BINS round the circle of frequencies, in which x had next to no power."""

    empty: tuple[int, ...] = ()

    @classmethod
    def measure(cls, x: np.ndarray, clearance: np.ndarray) -> InputBand:
        """x is standardised, (n, d), real or complex. `clearance` counts the rows from each to the nearest break."""
        middles = np.flatnonzero(clearance >= BINS // 2)[:: BINS // 2]
        if not middles.size:
            return cls()
        power = _spectrum(x, middles[:: -(-len(middles) // MEASURED_SEGMENTS)] - BINS // 2)
        return cls(tuple(np.flatnonzero(power < EMPTY * power.mean()).tolist()))

    def is_left_by(self, x: np.ndarray) -> bool:
        """Judged on a few segments from all along x, which is standardised too."""
        if not self.empty or len(x) < BINS:
            return False
        power = _spectrum(x, np.unique(np.linspace(0, len(x) - BINS, CHECKED_SEGMENTS).astype(int)))
        return bool(power[list(self.empty)].sum() > MOST_OUTSIDE * power.sum())


def _spectrum(x: np.ndarray, starts: np.ndarray) -> np.ndarray:
    segments = x[starts[:, None] + np.arange(BINS)] * WINDOW[:, None]
    return np.square(np.abs(fft.fft(segments, axis=1))).sum(axis=(0, 2))
