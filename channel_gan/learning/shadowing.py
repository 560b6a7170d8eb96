"""Finds shadowing: a slow, log-normal gain on top of faster fading."""

import numpy as np

from channel_gan.dsp.tracking import Track
from channel_gan.learning.sinusoids import SINUSOIDS, surrogates, wander_lines

# The local power is averaged over this many knots, which is about ten fades.
KNOTS = 24
LEAST_AVERAGES = 32
# The local power must vary this many times as much as fading alone makes it.
EXCESS = 2.5


def shadowing_lines(tracked: Track, hold: int, rng: np.random.Generator) -> np.ndarray | None:
    """The lines of a common gain that changes in amplitude alone, (3, 2, SINUSOIDS), or None if there is none."""
    gains = tracked.seen[:: tracked.spacing]
    if (count := len(gains) // KNOTS) < LEAST_AVERAGES:
        return None

    def log_amplitude(gains: np.ndarray) -> np.ndarray:
        return np.log(np.square(np.abs(gains[: count * KNOTS])).reshape(count, -1).mean(axis=1) + 1e-12) / 2

    measured, by_chance = log_amplitude(gains), np.mean([log_amplitude(each).var() for each in surrogates(gains, rng)])
    if measured.var() < EXCESS * by_chance:
        return None
    lines = np.zeros((3, 2, SINUSOIDS))
    lines[0] = wander_lines(measured, lambda frequencies: np.full_like(frequencies, by_chance))
    lines[0, 0] *= hold * (1 - tracked.is_blind.mean()) / (KNOTS * tracked.spacing)
    return lines
