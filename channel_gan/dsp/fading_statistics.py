"""Statistics of a channel's gain along time. Signals are (n,), real or complex."""

from collections.abc import Sequence

import numpy as np

from channel_gan.dsp.signals import TINY, decibels, delayed
from channel_gan.dsp.tracking import fit_splines

KNOT_SPACING = 12  # Splines this fine are flat up to a Doppler of about 0.02 cycles a row.


def estimate_gain(x: np.ndarray, y: np.ndarray, delay: int = 0) -> np.ndarray:
    """The slowly varying g in y[t] = g[t] x[t - delay]. The knots are fixed, so that all links are measured alike."""
    return fit_splines(delayed(x, delay)[:, None, None], y[:, None], KNOT_SPACING).gains[:, 0]


def fades(gain: np.ndarray, level_db: float = -10.0) -> tuple[float, float]:
    """The level-crossing rate, in fades a row, and the mean fade duration in rows. The level is against mean power."""
    power = np.abs(gain) ** 2
    below = power < power.mean() * 10 ** (level_db / 10)
    count = np.count_nonzero(below[1:] & ~below[:-1])
    return count / len(gain), below.sum() / count if count else 0.0


def k_factor_db(gain: np.ndarray) -> float:
    """Rician K: the power of the steady part over that of the scattered part."""
    return float(decibels(np.abs(gain.mean()) ** 2 / (gain.var() + TINY)))


def phase_increments(gain: np.ndarray, lags: Sequence[int]) -> list[np.ndarray]:
    phase = np.unwrap(np.angle(gain))
    return [phase[lag:] - phase[:-lag] for lag in lags]


def phase_increment_variance(gain: np.ndarray, lags: Sequence[int]) -> np.ndarray:
    return np.array([np.var(increments) for increments in phase_increments(gain, lags)])
