"""Least squares that assumes what physics would where the data are silent: responses are short, and so smooth.

An oversampled capture says nothing about the gain outside its band. Plain least squares leaves it wild, and a ridge
pulls it to zero. Here each group of weights has a prior variance that the evidence chooses (MacKay, 1992), so taps that
the data do not ask for vanish; and a penalty that grows with the distance from the main tap bounds what is left.
"""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
from scipy import linalg

from channel_gan.dsp.least_squares import ROUNDING

# The penalty on the farthest taps equals that of white dither with this share of the noise's power...
DITHER = 0.5
# ...or of this much noise, if that is less, since more would shrink what the data do show.
MOST_NOISE = 1e-3
# The penalty is full this many taps from the main one. Nonlinear terms have shorter memories.
LINEAR_KNEE, NONLINEAR_KNEE = 8, 2
# The search for the prior starts as if a tap before the main one were this many times as far: links are causal.
PRECURSOR = 4
# A tap this large is an echo. The ripple that measured filters have is ten times smaller.
ECHO = 0.03
MOST_UPDATES = 20
# After so many updates, a weight that the data set less than this share of, and do not ask for, is dropped.
FULL_UPDATES, DEAD = 3, 1e-3
LEAST_VARIANCE, MOST_VARIANCE = 1e-16, 1e3
# The search ends when an update moves the weights' determined share by less than this, in all.
SETTLED = 0.02


def dither(noise_power: float) -> float:
    """The ridge on a distant tap, as a share of its regressor's energy. Signals have about unit power."""
    return DITHER * min(noise_power, MOST_NOISE)


def roughness(lags: np.ndarray, is_linear: np.ndarray | bool) -> np.ndarray:
    """From 0 at the main tap to 1 far from it. It measures the curvature of a linear response, or another's slope."""
    near = np.where(is_linear, (lags / LINEAR_KNEE) ** 4, (lags / NONLINEAR_KNEE) ** 2)
    return np.minimum(near, 1)


def most_probable(
    gram: np.ndarray,
    moments: np.ndarray,
    noise_power: float,
    groupings: Sequence[np.ndarray],
    penalty: np.ndarray,
    lags: np.ndarray | int = 0,
    is_path: np.ndarray | bool = False,
) -> np.ndarray:
    """Weights (k, outputs). Each of `groupings` labels the weights; a weight's variance has a factor for each label.

    Where the evidence has several peaks, the search finds the one nearest to a response that dies away with `lags`.
    The `penalty` relents on a weight that `is_path` and proves large, or an echo would be smeared over many taps.
    """
    labels = cycle(np.unique(grouping, return_inverse=True)[1] for grouping in groupings)
    noise_power, energy = max(noise_power, 1e-12), gram.diagonal().real
    variance = np.ones(len(gram)) / (1 + np.maximum(lags, -PRECURSOR * np.asarray(lags))) ** 4
    before = np.full(len(gram), np.inf)
    live, weights = np.arange(len(gram)), np.zeros_like(moments, np.result_type(gram, moments))
    for update, label in enumerate(islice(labels, MOST_UPDATES)):
        relief = 1 + is_path * np.square(np.square(np.abs(weights)).mean(axis=1) / ECHO**2)
        precision = noise_power / variance[live] + (penalty / relief + 10 * ROUNDING * energy)[live]
        upper = linalg.cholesky(gram[np.ix_(live, live)] + np.diag(precision), overwrite_a=True, check_finite=False)
        root = linalg.get_lapack_funcs("trtri", [upper])(upper)[0]
        weights[:] = 0
        weights[live] = root @ (root.conj().T @ moments[live])
        # The share of each weight that the data set, and its size against its prior.
        determined = np.maximum(1 - precision * np.square(np.abs(root)).sum(axis=1), 1e-12)
        shown = np.square(np.abs(weights[live])).mean(axis=1) * precision / noise_power
        if np.abs(determined - before[live]).sum() < SETTLED * np.sqrt(determined.sum()):
            break
        growth = np.bincount(label[live], shown) / (np.bincount(label[live], determined) + 1e-300)
        variance[live] = np.clip(variance[live] * growth[label[live]], LEAST_VARIANCE, MOST_VARIANCE)
        before[live], is_dead = determined, (determined < DEAD) & (shown < 2 * determined)
        live = live[~is_dead] if update >= FULL_UPDATES and not is_dead.all() else live
    return weights
