"""When a statistic of the capture and the same statistic of the model's draws differ by enough to matter.

A gap must exceed a tolerance, which keeps a long capture from failing on trifles, plus the sampling error that the
model's own draws show, which keeps a short capture from failing by chance.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

BLOCKS = 20
FALSE_ALARM_RATE = 0.005


@dataclass(frozen=True)
class Check:
    """One line of the verdict. `finding` says in plain words what the model missed, and is None if it passed."""

    name: str
    unit: str
    gap: float
    limit: float
    finding: str | None

    @property
    def passed(self) -> bool:
        return self.finding is None


@dataclass(frozen=True)
class Gap:
    """The entry of a statistic, at `index`, that comes closest to its limit or furthest past it."""

    index: tuple[int, ...]
    measured: float
    drawn: float
    size: float
    limit: float

    def check(self, name: str, unit: str, finding: str) -> Check:
        return Check(name, unit, self.size, self.limit, None if self.size <= self.limit else finding)


def widest_gap(
    measured: np.ndarray, drawn: np.ndarray, error: np.ndarray, repeats: int, tolerance: float, one_sided: bool = False
) -> Gap:
    """Compare equally shaped statistics. `error` is the standard error of their difference, from `repeats` values.

    With `one_sided`, only an excess of `measured` is a gap.
    """
    measured, drawn, error = np.atleast_1d(measured, drawn, error)
    sizes = np.maximum(measured - drawn, 0) if one_sided else np.abs(measured - drawn)
    limits = tolerance + stats.t.isf(FALSE_ALARM_RATE / 2 / sizes.size, repeats - 1) * error
    index = tuple(map(int, np.unravel_index(np.argmax(sizes / limits), sizes.shape)))
    shown = np.abs if np.iscomplexobj(measured) else np.real
    return Gap(index, *(float(values[index]) for values in (shown(measured), shown(drawn), sizes, limits)))


def gap_over_blocks(
    measured: np.ndarray,
    drawn: np.ndarray,
    average: Callable[[np.ndarray], np.ndarray],
    tolerance: float,
    statistic: Callable[[np.ndarray], np.ndarray] = np.asarray,
    one_sided: bool = False,
) -> Gap:
    """Compare `statistic(average(rows))` between two `(n, d)` series, where `average` is a mean over rows.

    The error is a jackknife over contiguous blocks, so it holds for rows that depend on their neighbours.
    """
    measured_blocks, drawn_blocks = (
        np.array([average(block) for block in np.array_split(rows, BLOCKS)]) for rows in (measured, drawn)
    )
    total = drawn_blocks.sum(axis=0)
    left_out = np.array([statistic((total - block) / (BLOCKS - 1)) for block in drawn_blocks])
    error = np.sqrt(2 * (BLOCKS - 1) * left_out.var(axis=0))
    measured_value, drawn_value = statistic(measured_blocks.mean(axis=0)), statistic(total / BLOCKS)
    return widest_gap(measured_value, drawn_value, error, BLOCKS, tolerance, one_sided)


def gap_over_draws(measured: np.ndarray, draws: np.ndarray, tolerance: float) -> Gap:
    """Compare a statistic with its values in independent draws, stacked along the first axis."""
    error = draws.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(draws))
    return widest_gap(measured, draws.mean(axis=0), error, len(draws), tolerance)
