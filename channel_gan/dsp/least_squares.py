"""The one least-squares solver. Arrays are real or complex, and may have leading batch axes."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

# Row indices to a table with one row of regressors for each.
type Design = Callable[[np.ndarray], np.ndarray]

# Of each regressor's own energy. It outweighs rounding where regressors repeat each other.
ROUNDING = 1e-13
CHUNK_ROWS = 4096


def solve_normal(gram: np.ndarray, moments: np.ndarray, penalty: np.ndarray | float = 0.0) -> np.ndarray:
    """Weights (..., k, outputs). `penalty` is added to the diagonal of `gram`: one value, or (..., k)."""
    gram = gram.astype(np.result_type(gram, float))
    diagonal = np.einsum("...ii->...i", gram)
    diagonal += penalty + ROUNDING * diagonal.real + (diagonal == 0)
    if gram.ndim > 2:
        return np.linalg.solve(gram, moments)
    return linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True, check_finite=False), moments, check_finite=False)


def least_squares(design: np.ndarray, target: np.ndarray, ridge: float = 1e-10) -> np.ndarray:
    """Weights (..., k, outputs) for `target` (..., n, outputs). `ridge` is a share of the regressors' mean energy."""
    design = design.astype(np.result_type(design, float), copy=False)
    adjoint = design.conj().mT
    gram = adjoint @ design
    energy = np.einsum("...ii->...i", gram).real.mean(axis=-1, keepdims=True)
    return solve_normal(gram, adjoint @ target, ridge * energy)


class NormalEquations:
    """Gathered once from a design too large to hold, and solved for any subset of its regressors."""

    def __init__(self, design: Design, target: np.ndarray, rows: np.ndarray) -> None:
        self.gram, self.moments, self.rows = np.zeros(()), np.zeros(()), len(rows)
        for chunk in chunks(rows):
            regressors = design(chunk)
            self.gram = self.gram + _gram(regressors)
            self.moments = self.moments + (target[chunk].conj().T @ regressors).conj().T
        self.energy = np.square(np.abs(target[rows]), dtype=float).sum()

    def solve(self, used: np.ndarray | None = None, ridge: np.ndarray | float = 0.0) -> np.ndarray:
        """Weights (regressors, outputs), zero for those not `used`. `ridge` is a power: one value, or one for each."""
        used = np.ones(len(self.gram), bool) if used is None else used
        weights = np.zeros_like(self.moments)
        penalty = np.broadcast_to((ridge + 1e-10) * self.rows, used.shape)[used]
        weights[used] = solve_normal(self.gram[np.ix_(used, used)], self.moments[used], penalty)
        return weights

    def residual_power(self) -> float:
        """For each value of the target, with no ridge."""
        return max(0.0, self.energy - np.vdot(self.solve(), self.moments).real) / (self.rows * len(self.moments.T))


def predict(design: Design, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([design(chunk) @ weights for chunk in chunks(rows)])


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, max(1, -(-len(rows) // CHUNK_ROWS)))


def _gram(table: np.ndarray) -> np.ndarray:
    """NumPy halves the work of a real matrix times its own transpose, so I and Q are taken as real columns."""
    if not np.iscomplexobj(table):
        return table.T @ table
    real = np.ascontiguousarray(table).view(table.real.dtype)
    both = real.T @ real
    return both[0::2, 0::2] + both[1::2, 1::2] + 1j * (both[0::2, 1::2] - both[1::2, 0::2])
