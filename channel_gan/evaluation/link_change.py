"""Gain, carrier phase and timing, which are part of a model but differ from one recording to the next."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, optimize

from channel_gan.dsp.signals import TINY, decibels, power
from channel_gan.evaluation.gaps import Check, gap_over_blocks
from channel_gan.evaluation.noise_checks import POWER_TOLERANCE_DB
from channel_gan.evaluation.outcome import Outcome

MAX_DELAY = 2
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
        length = fft.next_fast_len(len(y))
        cross = fft.fft(y, length, axis=0) * fft.fft(mean, length, axis=0).conj()
        turns = 2j * np.pi * fft.fftfreq(length)

        def gain_at(delay: float) -> np.ndarray:
            gain = np.exp(turns * delay) @ cross / (length * len(y) * (power(mean) + TINY))
            return gain if np.iscomplexobj(y) else gain.real

        def mismatch(delay: float) -> float:
            return -float(np.sum(np.abs(gain_at(delay)) ** 2))

        nearest = min(range(-MAX_DELAY, MAX_DELAY + 1), key=mismatch)
        delay = optimize.minimize_scalar(mismatch, bounds=(nearest - 1, nearest + 1), options={"xatol": 1e-4}).x
        return cls(gain_at(delay), centre - gain_at(delay) * model_centre, float(delay))

    def apply(self, signal: np.ndarray) -> np.ndarray:
        return self.gain * _shifted(signal, self.delay) + self.offset

    def undo(self, y: np.ndarray) -> np.ndarray:
        return (_shifted(y, -self.delay) - self.offset) / np.where(self.gain == 0, 1, self.gain)

    def __str__(self) -> str:
        gain = self.gain[np.argmax(np.abs(self.gain - 1))]
        return (
            f"{decibels(abs(gain) ** 2):+.2f} dB in gain, {np.angle(gain, deg=True):+.1f}° in phase, "
            f"{self.delay:+.2f} rows in timing and {np.abs(self.offset).max():.2g} in DC"
        )


def check_link(measured: Outcome) -> Check:
    """How much of the model's error a change of gain, phase and timing would remove."""
    change = LinkChange.between(measured.signal, measured.y)
    inner = slice(margin := min(SETTLING_ROWS, len(measured.x) // 8), -margin)
    remaining = (measured.y - change.apply(measured.signal))[inner]
    gap = gap_over_blocks(measured.residual[inner], remaining, power, POWER_TOLERANCE_DB, decibels, one_sided=True)
    return gap.check(
        "Gain, phase and timing",
        "dB",
        f"The capture differs from the model by {change}, which adds {gap.size:.1f} dB to the error and may cause the "
        "other findings. If this is another recording of the same link, evaluate with --match-link.",
    )


def _shifted(signal: np.ndarray, delay: float) -> np.ndarray:
    length = fft.next_fast_len(len(signal) + SETTLING_ROWS)
    centre = signal.mean(axis=0)
    ramp = np.exp(-2j * np.pi * fft.fftfreq(length) * delay)[:, None]
    shifted = centre + fft.ifft(fft.fft(signal - centre, length, axis=0) * ramp, axis=0)[: len(signal)]
    return shifted if np.iscomplexobj(signal) else shifted.real
