"""Gain, carrier phase and timing, which are part of a model but differ from one recording to the next."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, optimize

from channel_gan.dsp.signals import TINY, decibels, power
from channel_gan.evaluation.units import Units

SETTLING_ROWS = 32  # Rows at each end that a fractional delay spoils.


@dataclass(frozen=True)
class LinkChange:
    """The capture is `gain` times the model's mean, `delay` rows later, plus `offset`. Arrays have a value a column."""

    gain: np.ndarray
    offset: np.ndarray
    delay: float

    @classmethod
    def between(cls, mean: np.ndarray, y: np.ndarray) -> LinkChange:
        model_centre, centre = mean.mean(axis=0), y.mean(axis=0)
        mean, y = mean - model_centre, y - centre
        length = fft.next_fast_len(2 * len(y))
        cross = fft.fft(y, length, axis=0) * fft.fft(mean, length, axis=0).conj()
        turns = 2j * np.pi * fft.fftfreq(length)
        delays = np.arange(-(len(y) // 4), len(y) // 4 + 1)
        nearest = delays[power(fft.ifft(cross, axis=0)[delays].T).argmax()]

        def sums_at(delay: float) -> np.ndarray:
            sums = np.exp(turns * delay) @ cross / length
            return sums if np.iscomplexobj(y) else sums.real

        delay = optimize.minimize_scalar(
            lambda delay: -power(sums_at(delay)), bounds=(nearest - 1, nearest + 1), options={"xatol": 1e-4}
        ).x
        gain = sums_at(delay) / (len(y) * power(shifted(mean, delay)) + TINY)
        return cls(gain, centre - gain * model_centre, float(delay))

    def undo(self, y: np.ndarray) -> np.ndarray:
        return (shifted(y, -self.delay) - self.offset) / np.where(self.gain == 0, 1, self.gain)

    def in_words(self, units: Units) -> str:
        gain = self.gain[np.argmax(np.abs(self.gain - 1))]
        return (
            f"{decibels(abs(gain) ** 2):+z.2f} dB in gain, {np.angle(gain, deg=True):+z.1f}° in phase, "
            f"a lag of {units.time(round(self.delay, 2) + 0)} and {np.abs(self.offset).max():.2g} in DC"
        )


def shifted(signal: np.ndarray, delay: float) -> np.ndarray:
    """`signal` (n, d), later by `delay` rows, which need not be whole."""
    centre = signal.mean(axis=0)
    spectrum = fft.fft(signal - centre, fft.next_fast_len(len(signal) + SETTLING_ROWS + int(abs(delay))), axis=0)
    later = centre + fft.ifft(ndimage.fourier_shift(spectrum, (delay, 0)), axis=0)[: len(signal)]
    return later if np.iscomplexobj(signal) else later.real
