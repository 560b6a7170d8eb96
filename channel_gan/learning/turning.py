"""Decides whether the noise is easier to learn as radial and tangential parts than as I and Q."""

import numpy as np
from scipy import stats

from channel_gan.dsp.signals import complex_columns

HARMONICS = np.arange(1, 5)[:, None, None]
# Smaller effects than these are learned as well without a turn.
LEAST_DIRECTION, LEAST_DISTANCE = 0.01, 0.01


def follows_phase(z: np.ndarray, signal: np.ndarray) -> bool:
    """Whether z, (n, I/Q pairs), prefers some directions more when they are measured from the signal's phase."""
    own, signals = (np.angle(complex_columns(table)) for table in (z, signal))

    def direction(angles: np.ndarray) -> float:
        return np.square(np.abs(np.exp(1j * HARMONICS * angles).mean(axis=1))).sum(axis=0).mean()

    return bool(direction(own - signals) > direction(own) + LEAST_DIRECTION + 20 / len(z))


def is_standard_normal(z: np.ndarray) -> bool:
    """Judged by the size of each I/Q pair, which is the same however the pair is turned."""
    sizes = np.abs(complex_columns(z)).ravel()
    return bool(stats.kstest(sizes, "rayleigh", method="asymp").statistic < LEAST_DISTANCE + 2 / np.sqrt(len(sizes)))
