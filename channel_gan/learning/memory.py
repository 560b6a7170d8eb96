"""How many neighbouring rows of x matter, found on held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from channel_gan.dataset.pairs import MAX_MEMORY, Pairs, thin
from channel_gan.learning.regression import NormalEquations, Windows, choose_reach, design_of, predict, windows_of

FIRST_REACH = 8
MAX_NONLINEAR_REACH = 12
HINGES = 32
ECHO_SEARCH_ROWS = 1 << 16
MAX_CLEARED_WIDTH = 4


@dataclass(frozen=True)
class Reaches:
    """Rows on each side: for the linear filter, for the polynomial, and for terms that mix two rows."""

    linear: int = 0
    polynomial: int = 0
    mixed: int = 0

    @property
    def longest(self) -> int:
        return max(self.linear, self.polynomial, self.mixed)


def current_row(pairs: Pairs) -> list[tuple[Windows, int]]:
    """Features that can follow any smooth response to one row.

    In a slow sweep, neighbours are near copies of the row, and would otherwise pass for memory by filling in its curve.
    """
    count = max(1, HINGES // pairs.x.shape[1])
    knots = np.quantile(pairs.x[thin(pairs.rows()[0], 10_000)], (np.arange(count) + 0.5) / count, axis=0)
    hinges = windows_of(pairs.x, lambda near: np.maximum(near - knots, 0))
    return [(windows_of(pairs.polynomial), 0), (hinges, 0)]


def find_memory(pairs: Pairs, memory: int | None) -> Reaches:
    """`memory` fixes the linear reach and bounds the others; None searches."""
    if memory == 0:
        return Reaches()
    limit = MAX_MEMORY if memory is None else memory
    linear, current = windows_of(pairs.x), current_row(pairs)
    (polynomial, _), hinges = current
    top = max(FIRST_REACH, _farthest_echo(pairs))
    reach = memory or choose_reach(pairs, pairs.y, current, linear, top, limit)
    limit = min(limit, MAX_NONLINEAR_REACH)
    polynomial_reach = choose_reach(pairs, pairs.y, [(linear, reach), hinges], polynomial, FIRST_REACH // 2, limit)
    if reach or polynomial_reach:
        return Reaches(reach, polynomial_reach, limit if memory else 0)
    # A product of two rows has no trace in either row alone, but it shows in the size of what is left.
    design = design_of((linear, 0), *current)
    weights = NormalEquations(design, pairs.y, thin(pairs.rows()[0], 100_000)).solve()
    residual = pairs.y - predict(design, weights, np.arange(len(pairs.y)))
    products = windows_of(pairs.x, lambda near: _times_centre(near) if near.shape[-1] <= 4 else near[..., :1])
    mixed = choose_reach(pairs, residual, [], products, FIRST_REACH // 2, limit)
    return Reaches(mixed=max(mixed, find_noise_reach(pairs, residual, limit)))


def find_noise_reach(pairs: Pairs, residual: np.ndarray, limit: int) -> int:
    """How many neighbouring rows of x affect the size of the residual."""
    size = np.abs(residual)
    size = size / (size.mean(axis=0) + 1e-5)
    levels = windows_of(pairs.x, lambda near: np.concatenate([near, np.abs(near)], axis=-1))
    return choose_reach(pairs, size, current_row(pairs), levels, 2, limit)


def _times_centre(near: np.ndarray) -> np.ndarray:
    centre = near[:, near.shape[1] // 2]
    return (near[..., None] * centre[:, None, None]).reshape(*near.shape[:2], -1)


def _farthest_echo(pairs: Pairs) -> int:
    """The longest lag at which x and y are plainly correlated. It only proposes; held-out rows decide."""
    rows = min(len(pairs.x), ECHO_SEARCH_ROWS // max(1, pairs.x.shape[1] * pairs.y.shape[1] // 64))
    x, y = (np.where(pairs.is_held_out[:rows, None], 0, table[:rows]) for table in (pairs.x, pairs.y))
    # Near paths blur a far one, most of all where x has few distinct rows, so they are taken out first.
    reach = FIRST_REACH if x.shape[1] <= MAX_CLEARED_WIDTH else 0
    near = windows_of(pairs.padded_x(reach))
    design = design_of((lambda rows, reach: near(rows + reach, reach), reach))
    train = np.flatnonzero(~pairs.is_held_out[:rows])
    y[train] -= predict(design, NormalEquations(design, y, train).solve(ridge=1e-7), train)
    size = fft.next_fast_len(rows + MAX_MEMORY)
    x_spectrum, y_spectrum = fft.rfft(x.T, size), fft.rfft(y.T, size)
    lags = np.arange(-min(MAX_MEMORY, rows // 4), min(MAX_MEMORY, rows // 4) + 1)
    power = sum(np.square(fft.irfft(y_spectrum * column.conj(), size)[:, lags]).sum(axis=0) for column in x_spectrum)
    # Without an echo, this is a chi-squared variable with a degree of freedom for each pair of columns.
    bar = 1 + 8 / np.sqrt(x.shape[1] * y.shape[1]) + 45 / (x.shape[1] * y.shape[1])
    return int(np.abs(lags[power > bar * np.median(power)]).max(initial=0))
