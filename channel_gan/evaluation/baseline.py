"""The classical model that a learned one should beat: a least-squares memory polynomial plus white Gaussian noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, stats

from channel_gan.dataset.capture import Capture
from channel_gan.dsp.signals import TINY, delayed, power, real_columns

# Rows on each side for (the linear and conjugate terms, the nonlinear terms). Held-out rows choose among them.
MEMORIES = ((0, 0), (2, 1), (8, 2), (24, 4), (40, 4))
ORDER = 5
HEADROOM = 1.3  # A polynomial explodes far beyond the amplitudes that it was fitted on, so they are capped.
MAX_TERMS = 400
MAX_ROWS = 40_000
ROWS_PER_TERM = 5
PREFERENCE_FOR_FEWER = 0.003  # Twice the terms must gain 0.01 dB, so that chance alone adds no memory.


@dataclass(frozen=True)
class Terms:
    """The regressors: DC, x and conj(x) over ±`memory` rows, and x·|x|^k up to `order` over ±`nonlinear_memory`.

    Even powers |x|² are included too, for real signals and detectors.
    """

    memory: int
    nonlinear_memory: int
    order: int
    centre: np.ndarray
    scale: np.ndarray
    peak: np.ndarray
    real_output: bool

    @classmethod
    def for_block(cls, block: Capture, memory: int, nonlinear_memory: int = 0, order: int = ORDER) -> Terms:
        # A radio's nonlinearity is centred on zero. Only a column far from zero, such as a temperature, is moved.
        average = block.x.mean(axis=0)
        centre = np.where(np.abs(average) > block.x.std(axis=0), average, 0)
        scale = np.sqrt(power(block.x - centre) + TINY)
        peak = HEADROOM * np.abs(block.x - centre).max(axis=0) / scale
        return cls(memory, nonlinear_memory, order, centre, scale, peak, not np.iscomplexobj(block.y))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = (x - self.centre) / self.scale
        linear = np.hstack([x, x.conj()]) if np.iscomplexobj(x) and not self.real_output else x
        terms = [np.ones((len(x), 1)), *_window(linear, self.memory)]
        if self.order > 1:
            amplitude = np.minimum(np.abs(x), self.peak)
            powers = [amplitude**2, *(x * amplitude**k for k in range(1, self.order))]
            terms += _window(np.hstack(powers), self.nonlinear_memory)
        return real_columns(np.hstack(terms)) if self.real_output else np.hstack(terms)

    @property
    def count(self) -> int:
        return self(self.centre[None]).shape[1]


@dataclass(frozen=True)
class MemoryPolynomial:
    """y = terms(x) @ coefficients + noise, on `(n, d)` arrays. `covariance` is between the noise's real columns."""

    terms: Terms
    coefficients: np.ndarray
    covariance: np.ndarray

    def mean(self, x: np.ndarray) -> np.ndarray:
        margin = self.terms.memory
        padded = np.pad(x, ((margin, margin), (0, 0)))
        pieces = (padded[start : start + MAX_ROWS + 2 * margin] for start in range(0, len(x), MAX_ROWS))
        return np.vstack([(self.terms(piece) @ self.coefficients)[margin : len(piece) - margin] for piece in pieces])

    def draw_noise(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((rows, len(self.covariance))) @ np.linalg.cholesky(self.covariance).T
        return noise if self.terms.real_output else noise.view(complex)

    def noise_log_prob(self, residual: np.ndarray) -> np.ndarray:
        covariance = stats.Covariance.from_cholesky(np.linalg.cholesky(self.covariance))
        return stats.multivariate_normal(cov=covariance).logpdf(real_columns(residual))


def fit_baseline(block: Capture) -> MemoryPolynomial:
    """Fit a memory polynomial to `block`, with the memory that best predicts the block's last quarter."""
    block = block.cut(max(len(block) - MAX_ROWS, 0), len(block))
    memoryless = Terms.for_block(block, 0)
    candidates = [replace(memoryless, order=1), memoryless]
    for memory, nonlinear_memory in MEMORIES[1:]:
        terms = replace(memoryless, memory=memory, nonlinear_memory=nonlinear_memory)
        if terms.count <= min(MAX_TERMS, block.inner_rows(memory).sum() / ROWS_PER_TERM):
            candidates.append(terms)
    inner = block.inner_rows(candidates[-1].memory)
    y = block.y[inner]
    first = 3 * len(y) // 4

    def held_out_error(terms: Terms) -> float:
        regressors = terms(block.x)[inner]
        error = y[first:] - regressors[first:] @ least_squares(regressors[:first], y[:first])
        return float(np.log(power(error) + TINY).mean()) + PREFERENCE_FOR_FEWER * np.log(terms.count)

    terms = min(candidates, key=held_out_error)
    regressors = terms(block.x)[inner]
    coefficients = least_squares(regressors, y)
    residual = real_columns(y - regressors @ coefficients)
    covariance = residual.T @ residual / max(len(y) - terms.count, 1)
    # The ridge keeps a density defined when a column has no noise, or two columns share theirs.
    return MemoryPolynomial(terms, coefficients, covariance + np.diag(1e-9 * np.diag(covariance) + TINY))


def least_squares(regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Coefficients `(terms, d)`. Terms may be collinear, as the powers of a constant-envelope signal are."""
    adjoint = regressors.conj().T
    gram = adjoint @ regressors
    norms = np.sqrt(gram.diagonal().real + TINY)[:, None]
    return linalg.pinvh(gram / (norms * norms.T), rtol=1e-12) @ (adjoint @ targets / norms) / norms


def _window(signal: np.ndarray, memory: int) -> list[np.ndarray]:
    return [delayed(signal, lag) for lag in range(-memory, memory + 1)]
