"""The classical model that a learned one should beat: a ridge generalised memory polynomial, a long filter, and white
Gaussian noise."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import stats

from channel_gan.dataset.capture import Capture
from channel_gan.dataset.pairs import thin
from channel_gan.dsp.least_squares import NormalEquations, predict
from channel_gan.dsp.long_filter import MAX_LAG, LongFilter, fit_long_filter
from channel_gan.dsp.polynomial import IMAGE, LINEAR, Polynomial, largest_polynomial, peak_of, ridge_weights
from channel_gan.dsp.signals import TINY, complex_columns, power, real_columns

LINEAR_MEMORY = 32
MAX_TERMS = 420
MAX_ROWS = 60_000
ROWS_PER_TERM = 5
HEADROOM = 1.2  # The polynomial is followed this far past the peak before it begins to level off.
# The share of the output that a main path explains at least.
LEAST_PATH = 0.02
# The share of rows, in so many blocks, on which the terms and the ridge are chosen.
CHOOSING_SHARE, CHOOSING_BLOCKS = 0.15, 10


@dataclass(frozen=True, eq=False)
class Baseline:
    """Works on `(n, d)` arrays. `covariance` is between the noise's real columns, in the units of y."""

    centre: np.ndarray
    x_scale: np.ndarray
    y_scale: np.ndarray
    polynomial: Polynomial
    weights: np.ndarray
    echoes: LongFilter | None
    covariance: np.ndarray
    is_complex: bool

    @property
    def memory(self) -> int:
        """Rows on either side that it reads."""
        each = self.polynomial.regressors
        near = np.max((np.abs(each.lag) + np.abs(each.offset)) * self.weights[1:].any(axis=1))
        return int(max(near, np.abs(self.echoes.lags).max() if self.echoes else 0))

    def mean(self, x: np.ndarray) -> np.ndarray:
        x = real_columns((x - self.centre) / self.x_scale)
        y = predict(replace(self.polynomial, x=x), self.weights, np.arange(len(x)))
        if self.echoes:
            y = y + self.echoes(complex_columns(x) if self.polynomial.is_complex else x)
        return (complex_columns(real_columns(y)) if self.is_complex else y) * self.y_scale

    def draw_noise(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((rows, len(self.covariance))) @ np.linalg.cholesky(self.covariance).T
        return noise.view(complex) if self.is_complex else noise

    def noise_log_prob(self, residual: np.ndarray) -> np.ndarray:
        covariance = stats.Covariance.from_cholesky(np.linalg.cholesky(self.covariance))
        return stats.multivariate_normal(cov=covariance).logpdf(real_columns(residual))


def fit_baseline(capture: Capture) -> Baseline:
    """From the last rows of a capture whose x and y are `(n, d)`."""
    capture = capture.cut(max(len(capture) - MAX_ROWS, 0), len(capture))
    # A radio's nonlinearity is centred on zero. Only a column far from zero, such as a temperature, is moved.
    average = capture.x.mean(axis=0)
    centre = np.where(np.abs(average) > capture.x.std(axis=0), average, 0)
    x_scale, y_scale = np.sqrt(power(capture.x - centre) + TINY), np.sqrt(capture.y.var(axis=0) + TINY)
    x, y = real_columns((capture.x - centre) / x_scale), capture.y / y_scale
    is_complex = np.iscomplexobj(capture.x) and np.iscomplexobj(y)
    target = y if is_complex else real_columns(y)

    most, longest = min(MAX_TERMS, len(x) // ROWS_PER_TERM), int(np.diff(capture.edges).max()) // 8
    memory = min(LINEAR_MEMORY, longest, max(0, (most // (2 * x.shape[1]) - 1) // 2))
    structure = dict.fromkeys([LINEAR, IMAGE][: 1 + is_complex], range(-memory, memory + 1))
    linear = Polynomial(x, structure, HEADROOM * peak_of(x, np.iscomplexobj(capture.x)), is_complex)
    rows = np.flatnonzero(capture.inner_rows(memory))
    strength = np.square(np.abs(linear(some := thin(rows, 4096))[:, 1:].conj().T @ target[some])).sum(axis=1)
    # A detector's output has no linear part, and so no main path.
    has_path = strength.max() > LEAST_PATH * len(some) ** 2
    main_lag = int(linear.regressors.lag[strength.argmax()]) if has_path else 0
    polynomial = largest_polynomial(linear, main_lag, longest if memory else 0, most) or linear

    def fit(target: np.ndarray, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights, and what they leave on the `inner` rows."""
        rows = np.flatnonzero(inner)
        is_choosing = (np.arange(len(rows)) * CHOOSING_BLOCKS / len(rows)) % 1 < CHOOSING_SHARE
        equations = NormalEquations(polynomial, target, rows[~is_choosing])
        weights = ridge_weights(polynomial, equations, target, rows[is_choosing], main_lag)
        return weights, (target - predict(polynomial, weights, np.arange(len(x)))) * inner[:, None]

    inner, sent = capture.inner_rows(polynomial.memory), complex_columns(x) if is_complex else x
    weights, left = fit(target, inner)
    near = range(-memory, memory + 1)
    search = partial(
        fit_long_filter, used=inner, edges=capture.edges, limit=MAX_LAG, near=near, most_taps=len(x) // ROWS_PER_TERM
    )
    # A short filter fitted to an oversampled x strains to predict the echoes, so the long one starts afresh.
    if echoes := search(sent, left) and search(sent, target):
        inner = inner & capture.inner_rows(int(np.abs(echoes.lags).max()))
        weights, left = fit(target - echoes(sent), inner) if inner.sum() > len(polynomial) else (weights, left)
    residual = real_columns(left[inner]) * np.repeat(y_scale, 1 + np.iscomplexobj(y))
    covariance = residual.T @ residual / max(len(residual) - np.count_nonzero(weights[:, 0]), 1)
    # The ridge keeps a density defined when a column has no noise, or two columns share theirs.
    covariance += np.diag(1e-9 * np.diag(covariance) + TINY)
    return Baseline(
        centre, x_scale, y_scale, replace(polynomial, x=x[:0]), weights, echoes, covariance, np.iscomplexobj(y)
    )
