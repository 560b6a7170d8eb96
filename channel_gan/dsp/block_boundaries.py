"""Finds the period of jumps in a gain, as in block fading, from the errors that a smooth track makes at them."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from channel_gan.dsp.spurs import prominence

LEAST_BLOCKS = 16
# In standard errors. Each candidate is then put to the test, so a false one costs only time.
PERIODIC = 6.0
CANDIDATES = 2


def block_candidates(residual: np.ndarray, spacing: int, shortest: int, longest: int) -> Iterator[tuple[int, int]]:
    """Block lengths worth trying, each with about the row on which a block starts. `spacing` is that of the knots."""
    errors = np.square(np.abs(residual)).sum(axis=1)
    time = np.arange(len(errors))
    # The errors also rise and fall between the knots.
    errors = errors / (_fold(errors, spacing)[time % spacing] + 1e-30)
    spectrum = prominence(errors[:, None])[:, 0]
    correlation = fft.irfft(spectrum - spectrum.mean())[: len(errors) // 4]
    lengths = np.arange(shortest, min(longest, len(errors) // LEAST_BLOCKS) + 1)
    combs = (correlation[length::length] for length in lengths)
    scores = np.array([comb.sum() / np.sqrt(len(comb)) for comb in combs]) / (correlation[1:].std() + 1e-30)
    for index in np.argsort(-scores)[:CANDIDATES]:
        if scores[index] > PERIODIC:
            yield int(lengths[index]), int(_fold(errors, lengths[index]).argmax())


def _fold(values: np.ndarray, period: int) -> np.ndarray:
    """The mean at each place in the period."""
    return values[: len(values) // period * period].reshape(-1, period).mean(axis=0)
