"""How many neighbouring rows of x matter, found by least squares on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from channel_gan.dataset.pairs import Pairs, thin, thin_runs
from channel_gan.dsp.least_squares import NormalEquations, predict
from channel_gan.dsp.long_filter import SEARCHED_VALUES, correlated_lags
from channel_gan.dsp.polynomial import Term, peak_of, term_series
from channel_gan.link.evidence import is_gain, ladder, soften

# Rows on each side: where the search starts, and how far it goes for a filter and for nonlinear terms.
FIRST_MEMORY, MAX_FILTER_MEMORY, MAX_NONLINEAR_MEMORY = 8, 256, 12
MAX_REGRESSORS = 1100
SELECTION_ROWS = 60_000
HINGES = 32
LOW_ORDERS = Term(1, 1), Term(1, 2), Term(0, 2)


@dataclass(frozen=True)
class Memories:
    """Rows on each side: for the linear filter, for the polynomial, and for terms that mix two rows."""

    linear: int = 0
    polynomial: int = 0
    mixed: int = 0

    @property
    def longest(self) -> int:
        return max(self.linear, self.polynomial, self.mixed)


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows on `table`, oldest row first. Its first and last rows stand in for any beyond them."""

    table: np.ndarray
    transform: Callable[[np.ndarray], np.ndarray] | None = None

    def __call__(self, rows: np.ndarray, memory: int) -> np.ndarray:
        """(rows, 2 memory + 1, width)"""
        near = np.take(self.table, rows[:, None] + np.arange(-memory, memory + 1), axis=0, mode="clip")
        return self.transform(near) if self.transform else near

    @property
    def width(self) -> int:
        return self(np.zeros(1, int), 0).size


class WindowDesign:
    """A constant, then each of `parts` with its memory."""

    def __init__(self, *parts: tuple[Windows, int]) -> None:
        self.parts, delays = parts, [-1]
        for windows, memory in parts:
            first, size, width = len(delays), (2 * memory + 1) * windows.width, windows.width
            delays += [-1] * size if windows.transform else [*range(first + width, first + size), *[-1] * width]
        self.delays = np.array(delays)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        tables = (windows(rows, memory).reshape(len(rows), -1) for windows, memory in self.parts)
        return np.concatenate([np.ones((len(rows), 1)), *tables], axis=1)


def unexplained(pairs: Pairs, target: np.ndarray, *parts: tuple[Windows, int], ridge: float = 0.0) -> np.ndarray:
    """What a fit of these regressors to the training rows leaves of `target`, on every row."""
    design = WindowDesign(*parts)
    weights = NormalEquations(design, target, thin_runs(pairs.rows()[0], SELECTION_ROWS)).solve(ridge=ridge)
    return target - predict(design, weights, np.arange(len(target))).astype(np.float32)


def low_order_terms(pairs: Pairs) -> np.ndarray:
    """The first few nonlinear terms of each row of x."""
    series = np.concatenate(term_series(pairs.x, LOW_ORDERS, peak_of(pairs.x, pairs.x_layout.is_complex)))
    return np.ascontiguousarray(series[series.any(axis=1)].T)


def current_row(pairs: Pairs) -> list[tuple[Windows, int]]:
    """Regressors that can follow any smooth response to one row.

    In a slow sweep, neighbours are near copies of the row, and would otherwise pass for memory by filling in its curve.
    """
    count = max(1, HINGES // pairs.x.shape[1])
    knots = np.quantile(pairs.x[thin(pairs.rows()[0], 10_000)], (np.arange(count) + 0.5) / count, axis=0)
    hinges = Windows(pairs.x, lambda near: np.maximum(near - knots, 0))
    return [(Windows(low_order_terms(pairs)), 0), (hinges, 0)]


def find_memory(pairs: Pairs, memory: int | None) -> Memories:
    """`memory` fixes the filter's and bounds the others; None searches."""
    if memory == 0:
        return Memories()
    limit = min(memory or MAX_FILTER_MEMORY, MAX_FILTER_MEMORY)
    linear, current = Windows(pairs.x), current_row(pairs)
    (terms, _), hinges = current
    own = limit if memory else choose_memory(pairs, pairs.y, current, linear, _farthest_echo(pairs), limit)
    limit = min(limit, MAX_NONLINEAR_MEMORY)
    polynomial = choose_memory(pairs, pairs.y, [(linear, own), hinges], terms, FIRST_MEMORY // 2, limit)
    if own or polynomial:
        return Memories(own, polynomial, limit if memory else 0)
    # A product of two rows has no trace in either row alone, but it shows in the size of what is left.
    residual = unexplained(pairs, pairs.y, (linear, 0), *current)
    products = Windows(pairs.x, lambda near: _times_centre(near) if near.shape[-1] <= 4 else near[..., :1])
    mixed = choose_memory(pairs, residual, [], products, FIRST_MEMORY // 2, limit)
    return Memories(mixed=max(mixed, find_noise_memory(pairs, residual, limit)))


def find_noise_memory(pairs: Pairs, residual: np.ndarray, limit: int) -> int:
    """How many neighbouring rows of x affect the size of the residual."""
    if not limit:
        return 0
    size = np.abs(residual)
    size = size / (size.mean(axis=0) + 1e-5)
    levels = Windows(pairs.x, lambda near: np.concatenate([near, np.abs(near)], axis=-1))
    return choose_memory(pairs, size, current_row(pairs), levels, 2, limit)


def choose_memory(
    pairs: Pairs, target: np.ndarray, known: Sequence[tuple[Windows, int]], windows: Windows, top: int, limit: int
) -> int:
    """The shortest memory of `windows` that predicts held-out `target` as well as any, given the `known` regressors.

    Memories up to `top` are tried, and `top` doubles, up to `limit`, for as long as the longest is needed.
    """
    width = windows.width
    limit = min(limit, pairs.longest_memory, (min(MAX_REGRESSORS, pairs.most_unknowns) // width - 1) // 2)
    top = min(top, limit)
    train, held_out = (thin_runs(rows, SELECTION_ROWS) for rows in pairs.rows(max([top, *(own for _, own in known)])))
    if top <= 0 or len(held_out) < 2:
        return 0
    design = WindowDesign(*known, (windows, top))
    equations = NormalEquations(design, target, train)
    distance = np.repeat(np.abs(np.arange(-top, top + 1)), width)
    distance = np.pad(distance, (len(equations.gram) - len(distance), 0))
    memories = ladder(top)
    weights = np.concatenate([equations.solve(distance <= memory, 1e-7) for memory in memories], axis=1)
    predicted = predict(design, weights, held_out).reshape(len(held_out), len(memories), -1)
    errors = np.square(predicted - target[held_out, None])
    # In nats for Gaussian errors. The floor keeps rounding error from counting as something to explain.
    losses = soften(errors / (2 * errors.mean(axis=0).min(axis=0) + 1e-10)).sum(axis=2).T
    best = losses[losses.mean(axis=1).argmin()]
    if not is_gain(losses[0] - best):
        return 0
    # Once there is memory, a tap too many costs less than a tap too few.
    memory = next(memory for memory, loss in zip(memories, losses, strict=True) if not is_gain(loss - best, 2.0))
    grows = top < limit and memory >= memories[-2] > 0
    return choose_memory(pairs, target, known, windows, 2 * top, limit) if grows else memory


def _times_centre(near: np.ndarray) -> np.ndarray:
    centre = near[:, near.shape[1] // 2]
    return (near[..., None] * centre[:, None, None]).reshape(*near.shape[:2], -1)


def _farthest_echo(pairs: Pairs) -> int:
    """The longest lag in a filter's range at which y plainly follows x. It only proposes; held-out rows decide."""
    pairs = pairs.excerpt(SEARCHED_VALUES // (pairs.x.shape[1] * pairs.y.shape[1]) + 4 * MAX_FILTER_MEMORY)
    # Near paths blur a far one, most of all where x has few distinct rows, so they are taken out first.
    near = FIRST_MEMORY if pairs.x.shape[1] <= 4 else 0
    left = unexplained(pairs, pairs.y, (Windows(pairs.x), near), ridge=1e-7)
    left[pairs.is_held_out | ~pairs.inner(near, near)] = 0
    lags, _ = correlated_lags(pairs.x, left, min(MAX_FILTER_MEMORY, len(left) // 4), widths=(1,))
    return int(np.abs(lags).max(initial=FIRST_MEMORY))
