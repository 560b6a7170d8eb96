"""Distances between distributions, from samples."""

from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.cluster.vq import vq

type Draw = Callable[[np.ndarray], np.ndarray]


def ks_distance(draws: np.ndarray, cdf: Callable[[np.ndarray], np.ndarray]) -> float:
    """Kolmogorov-Smirnov distance of scalar draws to an exact CDF."""
    return float(stats.ks_1samp(draws, cdf, method="asymp").statistic)


def unit_directions(width: int, count: int, rng: np.random.Generator) -> np.ndarray:
    directions = rng.normal(size=(count, width))
    return (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype(np.float32)


def sliced_w1(a: np.ndarray, b: np.ndarray, rng: np.random.Generator, directions: int = 128) -> float:
    """Wasserstein-1 distance between two (n, width) samples, averaged over random unit directions."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    slices = unit_directions(a.shape[1], directions, rng)
    return float(np.mean([np.abs(np.sort(a @ unit) - np.sort(b @ unit)).mean() for unit in slices]))


def conditional_w1(
    first: Draw, second: Draw, inputs: np.ndarray, rng: np.random.Generator, draws: int = 20_000
) -> float:
    """`sliced_w1` between two channels' outputs at each fixed row of `inputs`, averaged."""
    repeated = (np.tile(row, (draws, 1)) for row in inputs)
    return float(np.mean([sliced_w1(first(x), second(x), rng) for x in repeated]))


class CellDistance:
    """A conditional distance that needs only pairs: sliced W1 within cells of similar x, averaged over the rows.

    With a few symbols, each cell is one symbol. The straight-line fit of y on x is taken from both sides first, so
    that dependence on x still counts inside a wide cell.
    """

    MAX_CELLS, MIN_CELL_ROWS, DIRECTIONS = 16, 200, 8

    def __init__(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        design = np.column_stack([x, np.ones(len(x))])
        self.y, self.trend = y, (design @ np.linalg.lstsq(design, y)[0]).astype(np.float32)
        distinct = np.unique(x, axis=0)
        count = min(len(distinct), self.MAX_CELLS, max(2, len(x) // self.MIN_CELL_ROWS))
        cell = vq(x, rng.choice(distinct, count, replace=False))[0]
        self.cells = [np.flatnonzero(cell == index) for index in np.unique(cell)]
        self.slices = unit_directions(y.shape[1], self.DIRECTIONS if y.shape[1] > 1 else 1, rng).T
        self.measured = [np.sort((y - self.trend)[rows] @ self.slices, axis=0) for rows in self.cells]

    def to(self, generated: np.ndarray) -> float:
        """`generated` holds one or more whole draws for the same x, one after another."""
        draws = (generated.reshape(-1, *self.y.shape) - self.trend) @ self.slices
        total = 0.0
        for rows, measured in zip(self.cells, self.measured, strict=True):
            ordered = np.sort(draws[:, rows].reshape(-1, draws.shape[-1]), axis=0)
            total += np.abs(ordered.reshape(len(rows), len(draws), -1) - measured[:, None]).mean() * len(rows)
        return float(total / len(self.y))

    def rms_error(self, generated: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.square(generated.reshape(-1, *self.y.shape) - self.y))))
