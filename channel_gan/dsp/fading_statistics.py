"""Statistics of a channel's gain along time. Signals are (n,), real or complex."""

from collections.abc import Sequence

import numpy as np
from scipy import signal

# The one fixed estimator: flat up to a Doppler of about 0.02 cycles a row.
LOW_PASS = signal.firwin(81, 0.08, window=("kaiser", 4.0))


def estimate_gain(x: np.ndarray, y: np.ndarray, delay: int = 0) -> np.ndarray:
    """The slowly varying g in y[t] = g[t] x[t - delay]. It is shorter than y, since the filter's edges are dropped."""
    sent, received = x[: len(x) - delay], y[delay:]
    power = signal.oaconvolve(np.abs(sent) ** 2, LOW_PASS, "valid")
    return signal.oaconvolve(received * sent.conj(), LOW_PASS, "valid") / np.maximum(power, 0.05 * power.mean())


def fades(gain: np.ndarray, level_db: float = -10.0) -> tuple[float, float]:
    """The level-crossing rate, in fades a row, and the mean fade duration in rows. The level is against mean power."""
    power = np.abs(gain) ** 2
    below = power < power.mean() * 10 ** (level_db / 10)
    count = np.count_nonzero(below[1:] & ~below[:-1])
    return count / len(gain), below.sum() / count if count else 0.0


def k_factor_db(gain: np.ndarray) -> float:
    """Rician K: the power of the steady part over that of the scattered part."""
    return float(10 * np.log10(np.abs(gain.mean()) ** 2 / gain.var()))


def phase_increment_variance(gain: np.ndarray, lags: Sequence[int]) -> np.ndarray:
    phase = np.unwrap(np.angle(gain))
    return np.array([np.var(phase[lag:] - phase[:-lag]) for lag in lags])
