"""A hidden chain that redraws its state from `shares` with probability `renewal` on each row.

Log densities are each row's in each state, (..., n, states). `xp` is NumPy, or `keras.ops` for a gradient.
"""

from typing import Any

import numpy as np
from scipy import special

# For sequences whose length is not known in advance, this many halvings cover 16 million rows.
MOST_HALVINGS = 24


def predict_states(log_densities: Any, shares: np.ndarray, renewal: float, xp: Any = np) -> Any:
    """p(state of row t | rows before t). Rows are joined two by two, so that Python loops only log n times."""
    transition = xp.array(((1 - renewal) * np.eye(len(shares)) + renewal * shares).astype(shares.dtype))
    densities, rows = xp.exp(log_densities - xp.max(log_densities, axis=-1, keepdims=True)), log_densities.shape[-2]

    def normalised(matrices: Any) -> Any:
        return matrices / xp.sum(matrices, axis=(-2, -1), keepdims=True)

    def beliefs(steps: Any, halvings: int) -> Any:
        """(..., n, 1, states) before each of the steps, (..., n, states, states)."""
        if not halvings:
            return 0 * steps[..., :1, :] + xp.array(shares)
        padded = xp.concatenate([steps, steps[..., :1, :, :]], axis=-3)
        first, second = steps[..., 0::2, :, :], padded[..., 1::2, :, :]
        before = beliefs(normalised(xp.matmul(first, second)), halvings - 1)
        both = xp.concatenate([before, normalised(xp.matmul(before, first))], axis=-2)
        return xp.reshape(both, (*xp.shape(both)[:-3], -1, 1, len(shares)))[..., : xp.shape(steps)[-3], :, :]

    return beliefs(densities[..., None] * transition, MOST_HALVINGS if rows is None else (rows - 1).bit_length())[
        ..., 0, :
    ]


def log_likelihoods(log_densities: Any, shares: np.ndarray, renewal: float, xp: Any = np) -> Any:
    """log p(row t | rows before t)."""
    top = xp.max(log_densities, axis=-1, keepdims=True)
    weighed = predict_states(log_densities, shares, renewal, xp) * xp.exp(log_densities - top)
    return top[..., 0] + xp.log(xp.sum(weighed, axis=-1))


def infer_states(log_densities: np.ndarray, shares: np.ndarray, renewal: float) -> tuple[np.ndarray, float]:
    """p(state | all rows) for each row, and the expected share of rows on which the state changes."""
    past = predict_states(log_densities, shares, renewal)
    # The chain is the same backwards.
    future = predict_states(log_densities[::-1], shares, renewal)[::-1]
    density = special.softmax(log_densities, axis=1)
    so_far, from_here = past * density, future * density / shares
    so_far, total = so_far / so_far.sum(axis=1, keepdims=True), (past * from_here).sum(axis=1, keepdims=True)
    switches = renewal * shares * (1 - so_far[:-1]) * from_here[1:] / total[1:]
    return past * from_here / total, float(switches.sum(axis=1).mean())
