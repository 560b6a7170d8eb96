"""Tell a steady trend, which a clock or an oscillator causes, from wander, which belongs to the channel."""

import numpy as np
from scipy import stats

_FALSE_ALARM = 2e-5  # on each side


def steady_slope(times: np.ndarray, values: np.ndarray) -> tuple[float, bool]:
    """The slope of `values` over `times`, and whether it is more than noise or a random walk would give."""
    if len(times) < 6:
        return 0.0, False
    slope = _slope(times, values)
    grouped_times, grouped = _group_means(times, 48), _group_means(values, 48)
    centred = grouped_times - grouped_times.mean()
    residual = grouped - grouped.mean() - _slope(grouped_times, grouped) * centred
    energy = float(residual @ residual)
    memory = max(float(residual[1:] @ residual[:-1]) / energy, 0.0) if energy else 0.0
    if memory < 0.4 * len(grouped) / 48 + 0.05:
        freedom = len(grouped) - 2
        error = np.sqrt(energy / freedom / (centred @ centred) * (1 + memory) / (1 - memory))
        return slope, bool(abs(slope) > stats.t.isf(_FALSE_ALARM / 20, freedom) * error)
    # A random walk always seems to have a trend, but its steps average zero.
    steps = np.diff(_group_means(values, 20)) / np.diff(_group_means(times, 20))
    error = steps.std(ddof=1) / np.sqrt(len(steps))
    return slope, bool(abs(steps.mean()) > stats.t.isf(_FALSE_ALARM, len(steps) - 1) * error)


def _slope(times: np.ndarray, values: np.ndarray) -> float:
    centred = times - times.mean()
    return float(centred @ (values - values.mean()) / (centred @ centred))


def _group_means(values: np.ndarray, groups: int) -> np.ndarray:
    return np.array([group.mean() for group in np.array_split(values, min(groups, len(values)))])
