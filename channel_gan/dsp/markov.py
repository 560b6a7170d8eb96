"""The forward algorithm, for a hidden chain that redraws its state from `shares` with probability `renewal` a row."""

import math

import numpy as np
from scipy import special


def predict_states(log_densities: np.ndarray, shares: np.ndarray, renewal: float) -> np.ndarray:
    """p(state of row t | rows before t), from each row's log density in each state. Both are (n, states).

    Rows are cut into about √n lanes that advance together, so that Python loops only √n times.
    """
    rows, states = log_densities.shape
    size = math.isqrt(rows) + 1
    padded = np.pad(special.softmax(log_densities.astype(float), axis=1), [(0, -rows % size), (0, 0)], "edge")
    lanes = padded.reshape(-1, size, states).swapaxes(0, 1)
    transition = (1 - renewal) * np.eye(states) + renewal * shares

    def advance(belief: np.ndarray, density: np.ndarray) -> np.ndarray:
        weighed = belief * density[:, None]
        return (weighed / weighed.sum(axis=(1, 2), keepdims=True)) @ transition

    across = np.eye(states)
    for density in lanes:
        across = advance(across, density)
    starts = [shares]
    for lane in across[:-1]:
        starts.append(starts[-1] @ lane / (starts[-1] @ lane).sum())
    beliefs = [np.array(starts)[:, None]]
    for density in lanes[:-1]:
        beliefs.append(advance(beliefs[-1], density))
    return np.concatenate(beliefs, axis=1).reshape(-1, states)[:rows]


def log_likelihoods(log_densities: np.ndarray, shares: np.ndarray, renewal: float) -> np.ndarray:
    """log p(row t | rows before t)."""
    return special.logsumexp(log_densities, axis=1, b=predict_states(log_densities, shares, renewal))
