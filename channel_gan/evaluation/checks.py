"""When a statistic of the capture and the same statistic of the model's draws differ by enough to matter.

A gap must exceed a tolerance, which keeps a long capture from failing on trifles, plus its sampling error, which keeps
a short capture from failing by chance. Where that error could hide a gross fault, the check is inconclusive.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import stats

BLOCKS = 20
FALSE_ALARM_RATE = 0.005  # For each check, so that all of them together stay under 5%.


class Status(StrEnum):
    """From best to worst."""

    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    FAIL = "fail"

    @property
    def severity(self) -> int:
        return list(Status).index(self)


class Topic(StrEnum):
    RESPONSE = "response"
    NOISE = "noise"
    VARIATION = "variation"


@dataclass(frozen=True)
class Check:
    """One comparison.

    `finding` says in plain words what is wrong. `capture_needed` is set where the check is inconclusive for want of
    samples, to about how many times as long the capture must be.
    """

    name: str
    topic: Topic
    unit: str
    gap: float
    limit: float
    status: Status
    finding: str | None = None
    capture_needed: float | None = None

    @property
    def passed(self) -> bool:
        return self.status == Status.PASS

    @property
    def failed(self) -> bool:
        return self.status == Status.FAIL


@dataclass(frozen=True)
class Rule:
    """A gap within `tolerance` does not matter. One of `gross` must not go unseen."""

    name: str
    topic: Topic
    unit: str
    tolerance: float
    gross: float

    def compare(
        self,
        measured: np.ndarray,
        drawn: np.ndarray,
        error: np.ndarray,
        repeats: int = BLOCKS,
        one_sided: bool = False,
    ) -> Gap:
        """Compare equally shaped statistics. `error` is the standard error of their difference, from `repeats` values.

        With `one_sided`, only an excess of `measured` is a gap.
        """
        measured, drawn, error = np.atleast_1d(measured, drawn, error)
        sizes = np.maximum(measured - drawn, 0) if one_sided else np.abs(measured - drawn)
        margins = stats.t.isf(FALSE_ALARM_RATE / 2 / sizes.size, repeats - 1) * error
        index = tuple(map(int, np.unravel_index(np.argmax(sizes / (self.tolerance + margins)), sizes.shape)))
        # A gross fault shows in many entries, so the better-measured ones decide whether it would be seen.
        margin, doubt = (float(np.quantile(values, 0.25)) for values in (margins, sizes + 2 * error))
        shown = np.abs if np.iscomplexobj(measured) else np.real
        values = (float(each[index]) for each in (shown(measured), shown(drawn), sizes, self.tolerance + margins))
        return Gap(self, index, max(margin / (self.gross - self.tolerance), doubt / self.gross), *values)

    def over_blocks(
        self,
        measured: np.ndarray,
        drawn: np.ndarray,
        average: Callable[[np.ndarray], np.ndarray],
        statistic: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> Gap:
        """Compare `statistic(average(rows))` between two `(n, d)` series, where `average` is a mean over rows."""
        measured_blocks, drawn_blocks = block_averages(measured, average), block_averages(drawn, average)
        error = np.sqrt(2) * jackknife(drawn_blocks, statistic)
        return self.compare(statistic(measured_blocks.mean(axis=0)), statistic(drawn_blocks.mean(axis=0)), error)

    def over_draws(self, measured: np.ndarray, draws: np.ndarray) -> Gap:
        """Compare a statistic with its values in independent draws, stacked along the first axis."""
        error = draws.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(draws))
        return self.compare(measured, draws.mean(axis=0), error, len(draws))


@dataclass(frozen=True)
class Gap:
    """The entry of a statistic, at `index`, that comes closest to its limit or furthest past it.

    `bluntness` is the sampling error over the most that would still show a gross fault.
    """

    rule: Rule
    index: tuple[int, ...]
    bluntness: float
    measured: float
    drawn: float
    size: float
    limit: float

    def check(self, finding: str) -> Check:
        figures = self.rule.name, self.rule.topic, self.rule.unit, self.size, self.limit
        if self.size > self.limit:
            return Check(*figures, Status.FAIL, finding)
        if self.bluntness <= 1:
            return Check(*figures, Status.PASS)
        # Errors fall as the root of the length. Twice that allows for the error of the error.
        return Check(*figures, Status.INCONCLUSIVE, capture_needed=float(f"{2 * self.bluntness**2:.1g}"))


def block_averages(rows: np.ndarray, average: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return np.array([average(block) for block in np.array_split(rows, BLOCKS)])


def jackknife(blocks: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The standard error of `statistic` of the blocks' mean. It holds for rows that depend on their neighbours."""
    total = blocks.sum(axis=0)
    return np.sqrt((BLOCKS - 1) * np.var([statistic((total - block) / (BLOCKS - 1)) for block in blocks], axis=0))
