"""Power spectra of (n, d) signals, and the band that a signal occupies."""

from dataclasses import dataclass

import numpy as np
from scipy import signal as scipy_signal

OCCUPIED_SHARE = 0.99
MAX_OVERSAMPLED_WIDTH = 0.7  # Cycles a sample; root-raised-cosine pulses at two samples a symbol are within it.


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


def occupied_band(x: np.ndarray) -> Band | None:
    """The band that holds 99% of the power of x, or None unless x is oversampled, with room beside that band."""
    frequencies, density = spectrum(x)
    outside = (1 - OCCUPIED_SHARE) / 2
    low, high = frequencies[np.searchsorted(np.cumsum(density), density.sum() * np.array([outside, 1 - outside]))]
    return Band(float(low), float(high)) if 0 < high - low <= MAX_OVERSAMPLED_WIDTH else None
