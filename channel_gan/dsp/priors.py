"""Least squares that assumes what physics would where the data are silent: responses are short, and so smooth.

An oversampled capture says nothing about the gain outside its band. Plain least squares leaves it wild, and a ridge
pulls it to zero. Here each group of weights has a prior variance that the evidence chooses (MacKay, 1992), so taps that
the data do not ask for vanish; and a penalty that grows with the distance from the main tap bounds what is left.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from channel_gan.dsp.least_squares import ROUNDING

# The penalty on the farthest taps equals that of white dither with this share of the noise's power...
DITHER = 0.5
# ...or of this much noise, if that is less, since more would shrink what the data do show.
MOST_NOISE = 1e-3
UPDATES_PER_GROUPING = 5
FIRST_VARIANCE, LEAST_VARIANCE, MOST_VARIANCE = 1.0, 1e-16, 1e3


def dither(noise_power: float) -> float:
    """The ridge on a distant tap, as a share of its regressor's energy. Signals have about unit power."""
    return DITHER * min(noise_power, MOST_NOISE)


def roughness(distance: np.ndarray, knee: np.ndarray | int) -> np.ndarray:
    """From 0 at the main tap to 1 at `knee` taps from it. Up to there, it measures the slope of the response."""
    return np.minimum(np.abs(distance) / knee, 1) ** 2


def most_probable(
    gram: np.ndarray,
    moments: np.ndarray,
    noise_power: float,
    groupings: Sequence[np.ndarray],
    penalty: np.ndarray,
    distance: np.ndarray | int = 0,
) -> np.ndarray:
    """Weights (k, outputs). Each of `groupings` labels the weights; a weight's variance has a factor for each label.

    Where the evidence has several peaks, the search finds the one nearest to a response that dies away with `distance`.
    """
    labels = [np.unique(grouping, return_inverse=True)[1] for grouping in groupings]
    noise_power, variance = max(noise_power, 1e-12), np.full(len(gram), FIRST_VARIANCE) / (1 + np.abs(distance)) ** 4
    penalty = penalty + 10 * ROUNDING * gram.diagonal().real
    for label in labels * UPDATES_PER_GROUPING + labels[:1]:
        precision = noise_power / variance + penalty
        upper = linalg.cholesky(gram + np.diag(precision), check_finite=False)
        root = linalg.get_lapack_funcs("trtri", [upper])(upper)[0]
        weights = root @ (root.conj().T @ moments)
        determined = np.maximum(1 - precision * np.square(np.abs(root)).sum(axis=1), 1e-12)
        shown = np.square(np.abs(weights)).mean(axis=1) * precision / noise_power
        growth = np.bincount(label, shown) / np.bincount(label, determined)
        variance = np.clip(variance * growth[label], LEAST_VARIANCE, MOST_VARIANCE)
    return weights
