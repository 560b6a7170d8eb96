"""The rows that only the report sees."""

from collections.abc import Sequence

import numpy as np

from channel_gan.dataset.capture import Capture, as_capture
from channel_gan.dsp.signals import real_columns

MIN_TEST_ROWS = 100
MAX_TEST_ROWS = 400_000
MAX_TEST_VALUES = 1_600_000


def most_test_rows(capture: Capture) -> int:
    """Rows beyond this many would slow the evaluation and hardly sharpen it."""
    return min(MAX_TEST_ROWS, MAX_TEST_VALUES // real_columns(capture.y[:1]).shape[1])


def hold_out(
    x: Capture | np.ndarray, y: np.ndarray | None = None, breaks: Sequence[int] = (), fraction: float = 0.2
) -> tuple[Capture, Capture]:
    """Split a capture into a block to fit on and the last `fraction` of its rows, to evaluate on."""
    if not 0 < fraction < 1:
        raise ValueError(f"The test fraction must lie between 0 and 1, but is {fraction}.")
    capture = as_capture(x, y, breaks)
    test_rows = min(round(fraction * len(capture)), most_test_rows(capture))
    if test_rows < MIN_TEST_ROWS:
        raise ValueError(
            f"Too few rows: {fraction:.0%} of {len(capture):,} leaves {test_rows} to test on, and {MIN_TEST_ROWS} are "
            f"needed. Record at least {int(np.ceil(MIN_TEST_ROWS / fraction)):,} rows."
        )
    boundary = len(capture) - test_rows
    return capture.cut(0, boundary), capture.cut(boundary, len(capture))
