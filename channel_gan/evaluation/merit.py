"""The radio engineer's figures of merit, on `(n, d)` arrays. docs/report.md states each definition."""

import numpy as np

from channel_gan.dataset.capture import Capture
from channel_gan.dsp.signals import TINY, decibels, power
from channel_gan.dsp.spectra import Band, spectrum
from channel_gan.evaluation.baseline import MAX_ROWS, MAX_TERMS, ROWS_PER_TERM, Terms, least_squares

CHANNEL_SPACING = 1.1  # In occupied bandwidths, which leaves the usual guard band.
EQUALISER_MEMORY = 16


def nmse_db(y: np.ndarray, predicted: np.ndarray) -> float:
    """Error power over the power of `y`."""
    return float(decibels(power(y - predicted).sum() / (power(y).sum() + TINY)))


def evm_percent(x: np.ndarray, y: np.ndarray) -> float:
    """RMS of what the best linear filter of x (with DC and conjugate terms) leaves of y, over that filter's output."""
    block = Capture(x, y).cut(0, MAX_ROWS)
    terms_per_row = Terms.for_block(block, 0, order=1).count
    window = int(min(MAX_TERMS, len(block) / ROWS_PER_TERM**2) // terms_per_row)
    memory = int(np.clip((window - 1) // 2, 0, EQUALISER_MEMORY))
    inner = block.inner_rows(memory)
    regressors, y = Terms.for_block(block, memory, order=1)(block.x)[inner], block.y[inner]
    ideal = regressors @ least_squares(regressors, y)
    return error_percent(y - ideal, ideal - ideal.mean(axis=0))


def error_percent(error: np.ndarray, reference: np.ndarray) -> float:
    return float(100 * np.sqrt(power(error).sum() / (power(reference).sum() + TINY)))


def aclr_db(band: Band, y: np.ndarray) -> float:
    """Mean power density in the band over that in the worse adjacent channel, as far as it is below Nyquist."""
    frequencies, density = spectrum(y)
    shift = CHANNEL_SPACING * (band.high - band.low)
    main, *adjacent = (
        density[(frequencies >= band.low + offset) & (frequencies <= band.high + offset)]
        for offset in (0, -shift, shift)
    )
    return float(decibels(main.mean() / (max(side.mean() for side in adjacent if side.size) + TINY)))
