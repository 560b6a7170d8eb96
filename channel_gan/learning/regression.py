"""Least squares on windows of a sequence, and the choice of how far a window must reach."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.learning.evidence import is_gain, ladder, soften

# Row indices to a table with one row each.
type Design = Callable[[np.ndarray], np.ndarray]
# Row indices and a reach to (rows, 2 reach + 1, width).
type Windows = Callable[[np.ndarray, int], np.ndarray]

CHUNK_ROWS = 8192
ROWS_PER_FEATURE = 8
UNKNOWNS_PER_INPUT = 0.6
MAX_FEATURES = 1100
SELECTION_ROWS = 60_000
# As if white noise of this share of the residual's power were added to the inputs. An oversampled capture says
# nothing about the gain outside its band, and this keeps that gain small.
RIDGE = 0.1


def windows_of(table: np.ndarray, transform: Callable[[np.ndarray], np.ndarray] | None = None) -> Windows:
    """Windows on `table`, for rows that are far enough from its ends."""

    def windows(rows: np.ndarray, reach: int) -> np.ndarray:
        near = np.take(table, rows[:, None] + np.arange(-reach, reach + 1), axis=0)
        return transform(near) if transform else near

    return windows


def design_of(*parts: tuple[Windows, int]) -> Design:
    """A constant, then each of `parts` with its reach."""
    return lambda rows: np.column_stack(
        [np.ones(len(rows)), *(windows(rows, reach).reshape(len(rows), -1) for windows, reach in parts)]
    )


class NormalEquations:
    """Gathered once, and solved for any subset of the features."""

    def __init__(self, design: Design, target: np.ndarray, rows: np.ndarray) -> None:
        self.gram, self.moments, self.rows = np.zeros(()), np.zeros(()), len(rows)
        for chunk in chunks(rows):
            features = design(chunk)
            self.gram, self.moments = self.gram + features.T @ features, self.moments + features.T @ target[chunk]
        self.energy = np.square(target[rows], dtype=float).sum()

    def solve(self, used: np.ndarray | None = None, ridge: float = 0.0) -> np.ndarray:
        """Weights (features, outputs), zero for features not `used`."""
        used = np.ones(len(self.gram), bool) if used is None else used
        weights = np.zeros(self.moments.shape)
        # The last term outweighs rounding where one wild row makes a feature huge.
        penalty = np.diag((ridge + 1e-10) * self.rows + 1e-13 * np.diag(self.gram)[used])
        weights[used] = linalg.cho_solve(linalg.cho_factor(self.gram[np.ix_(used, used)] + penalty), self.moments[used])
        return weights

    def residual_power(self) -> float:
        return max(0.0, self.energy - np.sum(self.solve() * self.moments)) / (self.rows * len(self.moments.T))


def most_unknowns(pairs: Pairs) -> int:
    """How many the pairs can settle. A loop's repeats average the noise away, but its inputs count only once."""
    inputs = pairs.loop.period if pairs.loop else len(pairs.x)
    return min(len(pairs.x) // ROWS_PER_FEATURE, int(UNKNOWNS_PER_INPUT * inputs))


def ridge_for(residual_power: float) -> float:
    return RIDGE * min(residual_power, 1e-3)


def predict(design: Design, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([design(chunk) @ weights for chunk in chunks(rows)])


def choose_reach(
    pairs: Pairs, target: np.ndarray, known: Sequence[tuple[Windows, int]], windows: Windows, top: int, limit: int
) -> int:
    """The shortest reach of `windows` that predicts held-out `target` as well as any, given the `known` features.

    Reaches up to `top` are tried, and `top` doubles, up to `limit`, for as long as the longest is needed.
    """
    width = windows(np.zeros(1, int), 0).shape[-1]
    features = min(MAX_FEATURES, most_unknowns(pairs))
    limit = min(limit, pairs.longest_reach, (features // width - 1) // 2)
    top = min(top, limit)
    if top <= 0:
        return 0
    design = design_of(*known, (windows, top))
    train, held_out = (thin(rows, SELECTION_ROWS) for rows in pairs.rows(max([top, *(reach for _, reach in known)])))
    equations = NormalEquations(design, target, train)
    distance = np.repeat(np.abs(np.arange(-top, top + 1)), width)
    distance = np.pad(distance, (len(equations.gram) - len(distance), 0))
    reaches = ladder(top)
    weights = np.concatenate([equations.solve(distance <= reach, 1e-7) for reach in reaches], axis=1)
    errors = np.square(
        predict(design, weights, held_out).reshape(len(held_out), len(reaches), -1) - target[held_out, None]
    )
    # In nats for Gaussian errors. The floor keeps rounding error from counting as something to explain.
    losses = soften(errors / (2 * errors.mean(axis=0).min(axis=0) + 1e-10)).sum(axis=2).T
    best = losses[losses.mean(axis=1).argmin()]
    if not is_gain(losses[0] - best):
        return 0
    # Once there is memory, a tap too many costs less than a tap too few.
    reach = next(reach for reach, loss in zip(reaches, losses, strict=True) if not is_gain(loss - best, 2.0))
    grows = top < limit and reach >= reaches[-2] > 0
    return choose_reach(pairs, target, known, windows, 2 * top, limit) if grows else reach


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // CHUNK_ROWS))
