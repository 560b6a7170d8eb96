"""Tell a steady trend, which a clock or an oscillator causes, from wander, which belongs to the channel."""

import numpy as np
from scipy import stats

from channel_gan.dsp.correlation import autocorrelation

FEWEST_POINTS = 6
FALSE_ALARM = 2e-5  # on each side
_STRICTER = 20  # for residuals that only seem independent
_GROUPS, _WALK_GROUPS = 48, 20
_WALK_MEMORY = 0.45  # neighbouring residuals of a random walk, in `_GROUPS` groups, correlate by more than this


def steady_slope(times: np.ndarray, values: np.ndarray) -> tuple[float, bool]:
    """The slope of `values` over rising `times`, and whether it is more than noise or a random walk would give."""
    if len(np.unique(times)) < FEWEST_POINTS:
        return 0.0, False
    slope = float(stats.linregress(times, values).slope)
    grouped_times, grouped = _group_means(times, _GROUPS), _group_means(values, _GROUPS)
    line = stats.linregress(grouped_times, grouped)
    residual = grouped - line.intercept - line.slope * grouped_times
    memory = float(autocorrelation(residual, [1])[0])
    if memory < _WALK_MEMORY * len(grouped) / _GROUPS:
        memory = max(memory, 0)
        error = np.sqrt(residual.var() / grouped_times.var() / (len(grouped) - 2) * (1 + memory) / (1 - memory))
        return slope, bool(abs(slope) > stats.t.isf(FALSE_ALARM / _STRICTER, len(grouped) - 2) * error)
    # A random walk always seems to have a trend, but its steps average zero.
    rises, runs = np.diff(_group_means(values, _WALK_GROUPS)), np.diff(_group_means(times, _WALK_GROUPS))
    steps = rises[runs > 0] / runs[runs > 0]
    return slope, bool(abs(steps.mean()) > stats.t.isf(FALSE_ALARM, len(steps) - 1) * stats.sem(steps))


def _group_means(values: np.ndarray, groups: int) -> np.ndarray:
    return np.array([group.mean() for group in np.array_split(values, min(groups, len(values)))])
