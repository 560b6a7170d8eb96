"""The rows that only the report sees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from channel_gan.dataset.capture import Capture, as_capture
from channel_gan.dsp.signals import TINY, as_columns, decibels, power, real_columns

MIN_TEST_ROWS = 100
MAX_TEST_ROWS = 400_000
MAX_TEST_VALUES = 1_600_000
# Test rows stand for the capture if their power and their distribution of amplitudes are this near to its own.
LEVEL_DB, LEVEL_DISTANCE = 3.0, 0.2
PIECES = (1, 4, 16, 64)  # As few as will do, since each loses its first rows to the link's memory.
LEVEL_ROWS, LEVEL_COLUMNS = 50_000, 8


def most_test_rows(capture: Capture) -> int:
    """Rows beyond this many would slow the evaluation and hardly sharpen it."""
    return min(MAX_TEST_ROWS, MAX_TEST_VALUES // real_columns(capture.y[:1]).shape[1])


def hold_out(
    x: Capture | np.ndarray, y: np.ndarray | None = None, breaks: Sequence[int] = (), fraction: float = 0.2
) -> tuple[Capture, Capture]:
    """Split a capture into a block to fit on and a `fraction` of its rows to evaluate on.

    Those are the last rows, unless x is silent there or has other levels than elsewhere. Then they are pieces from
    among all its levels, and both parts have a break at each cut.
    """
    if not 0 < fraction < 1:
        raise ValueError(f"The test fraction must lie between 0 and 1, but is {fraction}.")
    capture = as_capture(x, y, breaks)
    test_rows = min(round(fraction * len(capture)), most_test_rows(capture))
    if test_rows < MIN_TEST_ROWS:
        raise ValueError(
            f"Too few rows: {fraction:.0%} of {len(capture):,} leaves {test_rows} to test on, and {MIN_TEST_ROWS} are "
            f"needed. Record at least {int(np.ceil(MIN_TEST_ROWS / fraction)):,} rows."
        )
    is_test = _choose_test_rows(capture.x, test_rows)
    if is_test[-test_rows:].all():
        return capture.cut(0, len(capture) - test_rows), capture.cut(len(capture) - test_rows, len(capture))
    return _select(capture, ~is_test), _select(capture, is_test)


def _choose_test_rows(x: np.ndarray, count: int) -> np.ndarray:
    # Scattered, since a fixed stride could lock on to the packets.
    rows = np.sort(np.random.default_rng(0).choice(len(x), min(len(x), LEVEL_ROWS), replace=False))
    levels = np.abs(as_columns(x[rows]))
    levels = levels[:, np.unique(np.linspace(0, levels.shape[1] - 1, LEVEL_COLUMNS).astype(int))]

    def mismatches(is_test: np.ndarray) -> np.ndarray:
        tested = levels[is_test[rows]]
        distance = stats.ks_2samp(tested, levels, method="asymp").statistic
        level = np.abs(decibels((power(tested) + TINY) / (power(levels) + TINY)))
        return np.maximum(level / LEVEL_DB, distance / LEVEL_DISTANCE)

    best = np.arange(len(x)) >= len(x) - count
    column = mismatches(best).argmax()
    for pieces in PIECES:
        if not mismatches(best).max() > 1 or count // pieces < MIN_TEST_ROWS:
            break
        length = count // pieces
        block = rows // length
        loudness = (np.bincount(block, levels[:, column] ** 2) / np.maximum(np.bincount(block), 1))[: len(x) // length]
        # The middle block of each equal share of the ranking, which leaves the very loudest to fit on.
        chosen = np.argsort(loudness, kind="stable")[((np.arange(pieces) + 0.5) * len(loudness) / pieces).astype(int)]
        best = min(best, np.isin(np.arange(len(x)) // length, chosen), key=lambda each: mismatches(each).max())
    return best


def _select(capture: Capture, is_kept: np.ndarray) -> Capture:
    rows = np.flatnonzero(is_kept)
    breaks = 1 + np.flatnonzero((np.diff(rows) > 1) | np.isin(rows[1:], capture.breaks))
    return replace(capture, x=capture.x[rows], y=capture.y[rows], breaks=breaks.tolist())
