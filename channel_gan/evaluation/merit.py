"""The radio engineer's figures of merit, on `(n, d)` arrays. docs/report.md states each definition."""

from dataclasses import dataclass

import numpy as np
from scipy import signal as scipy_signal

from channel_gan.evaluation.baseline import MAX_ROWS, MAX_TERMS, ROWS_PER_TERM, Terms, least_squares
from channel_gan.evaluation.signals import TINY, decibels, power
from channel_gan.evaluation.split import Block

OCCUPIED_SHARE = 0.99
MAX_OVERSAMPLED_WIDTH = 0.7  # Cycles a sample; root-raised-cosine pulses at two samples a symbol are within it.
CHANNEL_SPACING = 1.1  # In occupied bandwidths, which leaves the usual guard band.
EQUALISER_MEMORY = 16


def nmse_db(y: np.ndarray, predicted: np.ndarray) -> float:
    """Error power over the power of `y`."""
    return float(decibels(power(y - predicted).sum() / (power(y).sum() + TINY)))


def evm_percent(x: np.ndarray, y: np.ndarray) -> float:
    """RMS of what the best linear filter of x (with DC and conjugate terms) leaves of y, over that filter's output."""
    block = Block(x, y).cut(0, MAX_ROWS)
    terms_per_row = Terms.for_block(block, 0, order=1).count
    window = int(min(MAX_TERMS, len(block) / ROWS_PER_TERM**2) // terms_per_row)
    memory = int(np.clip((window - 1) // 2, 0, EQUALISER_MEMORY))
    inner = block.inner_rows(memory)
    regressors, y = Terms.for_block(block, memory, order=1)(block.x)[inner], block.y[inner]
    ideal = regressors @ least_squares(regressors, y)
    return error_percent(y - ideal, ideal - ideal.mean(axis=0))


def error_percent(error: np.ndarray, reference: np.ndarray) -> float:
    return float(100 * np.sqrt(power(error).sum() / (power(reference).sum() + TINY)))


def spectrum(signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rising frequencies in cycles a sample, and Welch's two-sided power density, summed over the columns."""
    segment = int(np.clip(2 ** int(np.log2(len(signal) / 16)), 16, 1024))
    frequencies, density = scipy_signal.welch(
        signal - signal.mean(axis=0), window="blackmanharris", nperseg=segment, detrend=False,
        return_onesided=False, axis=0,
    )  # fmt: skip
    return np.fft.fftshift(frequencies), np.fft.fftshift(density.sum(axis=1))


@dataclass(frozen=True)
class Band:
    """A range of frequencies, in cycles a sample."""

    low: float
    high: float

    def aclr_db(self, y: np.ndarray) -> float:
        """Mean power density in the band over that in the worse adjacent channel, as far as it is below Nyquist."""
        frequencies, density = spectrum(y)
        shift = CHANNEL_SPACING * (self.high - self.low)
        main, *adjacent = (
            density[(frequencies >= self.low + offset) & (frequencies <= self.high + offset)]
            for offset in (0, -shift, shift)
        )
        return float(decibels(main.mean() / (max(side.mean() for side in adjacent if side.size) + TINY)))


def occupied_band(x: np.ndarray) -> Band | None:
    """The band that holds 99% of the power of x, or None unless x is oversampled, with room beside that band."""
    frequencies, density = spectrum(x)
    outside = (1 - OCCUPIED_SHARE) / 2
    low, high = frequencies[np.searchsorted(np.cumsum(density), density.sum() * np.array([outside, 1 - outside]))]
    return Band(float(low), float(high)) if 0 < high - low <= MAX_OVERSAMPLED_WIDTH else None
