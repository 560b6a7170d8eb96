"""The one least-squares solver. Arrays are real or complex, and may have leading batch axes."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

# Row indices to a table with one row of regressors for each.
type Design = Callable[[np.ndarray], np.ndarray]

# Of each regressor's own energy. It outweighs rounding where regressors repeat each other.
ROUNDING = 1e-13
CHUNK_ROWS = 2048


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
    """Gathered once from a design too large to hold, and solved for any subset of its regressors.

    A design may have `delays`: for each regressor, the one that it equals a row later, or -1. Runs of rows then cost
    little, since the product of two delayed regressors differs from their originals' only at the ends of a run.
    """

    def __init__(self, design: Design, target: np.ndarray, rows: np.ndarray) -> None:
        self.rows, delays = len(rows), getattr(design, "delays", None)
        is_first = np.diff(rows, prepend=-2) > 1
        if delays is None or is_first.mean() + np.mean(delays < 0) > 0.3:
            self.gram, self.moments = _products(design, target, rows)
        else:
            heads, self.moments = _products(design, target, rows, delays < 0)
            first, last = (_products(design, target, rows[ends])[0] for ends in (is_first, np.roll(is_first, -1)))
            self.gram, waiting = np.zeros_like(first), delays >= 0
            self.gram[~waiting], self.gram[:, ~waiting] = heads, heads.conj().T
            later = np.flatnonzero(waiting)
            while (ready := np.flatnonzero(waiting & ~waiting[delays])).size:
                own, original = np.ix_(ready, later), np.ix_(delays[ready], delays[later])
                self.gram[own], waiting[ready] = self.gram[original] + first[own] - last[original], False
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


def _products(
    design: Design, target: np.ndarray, rows: np.ndarray, only: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Of the regressors with each other, or of `only` some with all; and of all with the target."""
    gram, moments = np.zeros(()), np.zeros(())
    for chunk in chunks(rows):
        table = design(chunk)
        gram = gram + (_gram(table) if only is None else table[:, only].conj().T @ table)
        moments = moments + (target[chunk].conj().T @ table).conj().T
    return gram, moments


def _gram(table: np.ndarray) -> np.ndarray:
    """NumPy halves the work of a real matrix times its own transpose, so I and Q are taken as real columns."""
    if not np.iscomplexobj(table):
        return table.T @ table
    real = np.ascontiguousarray(table).view(table.real.dtype)
    both = real.T @ real
    return both[0::2, 0::2] + both[1::2, 1::2] + 1j * (both[0::2, 1::2] - both[1::2, 0::2])
