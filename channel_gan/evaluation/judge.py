"""A freshly trained discriminator that tries to tell the capture from the model's draws for the same inputs."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from channel_gan.dsp.signals import TINY, delayed, power, real_columns
from channel_gan.evaluation.gaps import BLOCKS, Check
from channel_gan.evaluation.outcome import Outcome

ACCURACY_LIMIT = 0.55
PAST_ROWS = 3
MAX_ROWS = 30_000
MAX_FEATURE_VALUES = 800_000


@dataclass(frozen=True)
class Accuracy:
    """The share of rows labelled rightly, where 0.5 is guessing, with its 95% interval."""

    value: float
    low: float
    high: float

    def check(self) -> Check:
        limit = ACCURACY_LIMIT + self.value - self.low
        finding = f"A discriminator tells its draws from the capture {self.value:.1%} of the time; 50% is guessing."
        return Check("Discriminator", "", self.value - 0.5, limit - 0.5, finding if self.value > limit else None)


def discriminator_accuracy(measured: Outcome, drawn: Outcome, seed: int = 0) -> Accuracy:
    """Train boosted trees on alternate blocks of rows and score them on the others, both ways round.

    Whole blocks are held out because neighbouring rows, and the two versions of one row, are not independent.
    """
    scale = np.sqrt(power(measured.residual) + TINY)
    width = _describe(measured, scale, np.arange(1))[0].shape[1]
    count = min(len(measured.x), MAX_ROWS, MAX_FEATURE_VALUES // width)
    rows = np.linspace(0, len(measured.x) - 1, count).astype(int)
    described = [_describe(outcome, scale, rows) for outcome in (measured, drawn)]
    features, windows = (np.vstack(both) for both in zip(*described, strict=True))
    is_measured = np.arange(2 * count) < count
    block = np.tile(np.arange(count) * BLOCKS // count, 2)

    correct = np.empty(2 * count, bool)
    for training in (block % 2 == 0, block % 2 == 1):
        # Trees are poor at sums over many columns, so the best Gaussian test is handed to them as one more feature.
        real, fake = (_gaussian_log_density(windows, training & side) for side in (is_measured, ~is_measured))
        inputs = np.column_stack([features, real - fake])
        trees = HistGradientBoostingClassifier(
            learning_rate=0.15, max_iter=60, max_leaf_nodes=16, min_samples_leaf=30, max_bins=63,
            early_stopping=False, random_state=seed,
        )  # fmt: skip
        # On a busy machine, OpenMP threads that wait for each other make this many times slower than one thread.
        with threadpool_limits(1, "openmp"):
            trees.fit(inputs[training], is_measured[training])
            correct[~training] = trees.predict(inputs[~training]) == is_measured[~training]

    by_block = np.bincount(block, correct) / np.bincount(block)
    value, margin = float(correct.mean()), float(stats.t.isf(0.025, BLOCKS - 1) * stats.sem(by_block))
    return Accuracy(value, max(value - margin, 0.0), min(value + margin, 1.0))


def _describe(outcome: Outcome, scale: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the judge sees of `rows`: features for the trees, and the residual with the rows before it."""
    residual, aligned = outcome.residual / scale, outcome.aligned / scale
    past = range(1, min(PAST_ROWS, 16 // real_columns(residual).shape[1]) + 1)
    x, amplitude, now, turned = outcome.x[rows], np.abs(outcome.signal[rows]), residual[rows], aligned[rows]
    window = [now, *(delayed(residual, lag)[rows] for lag in past)]
    features = [x, turned, *(np.linalg.norm(part, axis=1, keepdims=True) for part in window)]
    features += [np.vecdot(delayed(aligned, lag)[rows], turned)[:, None] for lag in past]
    if x.shape[1] > 1:
        features.append(np.linalg.norm(x, axis=1, keepdims=True))
    # Beside x and `turned`, these would give away a tracked gain, which tells trajectories apart, not models.
    if not outcome.tracked:
        features += [amplitude, now]
    if not outcome.tracked and x.shape[1] == now.shape[1]:
        # The residual's part along x, which is what a gain common to the whole row moves.
        along = np.vecdot(x, now)[:, None] / (np.linalg.norm(x, axis=1, keepdims=True) + TINY)
        features += [along, np.abs(along) / (np.linalg.norm(now, axis=1, keepdims=True) + TINY)]
    return np.hstack([real_columns(part) for part in features]), real_columns(np.hstack(window))


def _gaussian_log_density(windows: np.ndarray, fitted_on: np.ndarray) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(windows[fitted_on], rowvar=False)) + 1e-6 * np.eye(windows.shape[1])
    return stats.multivariate_normal(windows[fitted_on].mean(axis=0), covariance, allow_singular=True).logpdf(windows)
