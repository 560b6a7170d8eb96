"""The predistorter that is linear in its coefficients: choose its terms, then tune them through the model."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from keras import ops
from scipy import linalg

from channel_gan.dsp.signals import real_columns
from channel_gan.predistortion.layers import SPANS, Term, TermSum, as_tensor, series_of
from channel_gan.predistortion.objective import Objective, minimise

LINEAR_MEMORY, MEMORY = 24, 10
OFFSETS, KNEES = (-6, -4, -3, -2, -1, 1, 2, 3, 4, 6), np.arange(1, 10) / 10
# On each squared coefficient, as a share of the signal's energy. It keeps them from growing to cancel each other.
RIDGE = 1e-9
# A term must take at least this share of the signal's energy off the error.
LEAST_GAIN = 1e-12
STEPS = 60


def candidates() -> list[tuple[Term, int]]:
    """Each term at each of its lags."""
    memories = {Term(): LINEAR_MEMORY, Term(-1): MEMORY, Term(0): 0, Term(0, 2): 1, Term(-1, 2): 1}
    memories |= {Term(order=order): 2 * MEMORY if order <= 4 else MEMORY for order in range(1, 7)}
    memories |= {Term(order=2, knee=float(knee)): MEMORY for knee in KNEES}
    memories |= {Term(1, order, offset): MEMORY for order, offset in product((1, 2, 4), OFFSETS)}
    memories |= {Term(1, 2, offset, knee): 4 for knee, offset in product((0.3, 0.5, 0.7, 0.85), (-2, -1, 1, 2))}
    memories |= {Term(order=order, span=span): 3 for order, span in product((0, 2, 4), SPANS)}
    return [(term, lag) for term, memory in memories.items() for lag in range(-memory, memory + 1)]


CANDIDATES = candidates()


def design_polynomial(
    objective: Objective,
    ideal: np.ndarray,
    parameters: int,
    used: Sequence[tuple[Term, int]] = CANDIDATES,
    ridge: float = RIDGE,
    steps: int = STEPS,
) -> TermSum:
    """`ideal` is the waveform that gives the wanted signal. Of those `used`, the terms that best explain it stay."""
    terms = list(dict.fromkeys(term for term, _ in used))
    numbers, lags = np.array([(terms.index(term), lag) for term, lag in used]).T
    i, q = np.split(ops.convert_to_numpy(series_of(as_tensor(objective.wanted), terms))[0], 2)
    series = i + 1j * q
    weighted, energy = objective.weighted(series), np.vdot(objective.wanted, objective.wanted).real
    gram = _gram(weighted, numbers, lags) / energy + ridge * np.eye(len(used))
    moments = _correlations(weighted, objective.weighted(ideal), numbers, lags) / energy
    kept = np.sort(_choose(gram, moments, parameters // 2))
    numbers, lags, upper = numbers[kept], lags[kept], linalg.cholesky(gram[np.ix_(kept, kept)])

    # In these coordinates the terms are orthonormal, so a few steps are enough.
    def error(whitened: np.ndarray) -> tuple[float, np.ndarray]:
        weights = linalg.solve_triangular(upper, whitened)
        value, gradient = objective(_weighted_sum(series, weights, numbers, lags))
        gradient = _correlations(series, gradient.astype(np.complex64), numbers, lags) + 2 * ridge * weights
        return value + ridge * np.vdot(weights, weights).real, linalg.solve_triangular(upper, gradient, "C")

    whitened = linalg.solve_triangular(upper, moments[kept], "C")
    whitened = minimise(error, whitened, steps) if steps else whitened
    layer = TermSum([used[index][0] for index in kept], lags.tolist())
    return layer.holding(coefficients=real_columns(linalg.solve_triangular(upper, whitened)))


def _choose(gram: np.ndarray, moments: np.ndarray, most: int) -> list[int]:
    """Orthogonal least squares: each time, the regressor that takes most off the error that the others leave."""
    factor = np.zeros((min(most, len(gram)), len(gram)), complex)
    left, moments = gram.diagonal().real.copy(), moments.copy()
    chosen: list[int] = []
    for step in range(len(factor)):
        gains = np.abs(moments) ** 2 / left
        if gains[best := int(gains.argmax())] < LEAST_GAIN and chosen:
            break
        factor[step] = (gram[best] - factor[:step, best].conj() @ factor[:step]) / np.sqrt(left[best])
        moments -= factor[step].conj() * moments[best] / np.sqrt(left[best])
        left -= np.abs(factor[step]) ** 2
        left[best] = np.inf
        chosen.append(best)
    return chosen


def _gram(series: np.ndarray, numbers: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Delays are circular, so the product of two regressors depends only on the difference of their lags."""
    span, conjugate = int(np.ptp(lags)), series.conj()
    later = np.array([conjugate @ np.roll(series, lag, axis=1).T for lag in range(span + 1)])
    by_difference = np.concatenate([later, later[:0:-1].conj().mT])
    return by_difference[lags - lags[:, None], numbers[:, None], numbers]


def _correlations(series: np.ndarray, signal: np.ndarray, numbers: np.ndarray, lags: np.ndarray) -> np.ndarray:
    each, places = np.unique(lags, return_inverse=True)
    return (np.array([np.roll(signal.conj(), -lag) for lag in each]) @ series.T).conj()[places, numbers]


def _weighted_sum(series: np.ndarray, weights: np.ndarray, numbers: np.ndarray, lags: np.ndarray) -> np.ndarray:
    each, places = np.unique(lags, return_inverse=True)
    taps = np.zeros((len(each), len(series)), series.dtype)
    taps[places, numbers] = weights
    return np.sum([np.roll(part, lag) for part, lag in zip(taps @ series, each, strict=True)], axis=0)
