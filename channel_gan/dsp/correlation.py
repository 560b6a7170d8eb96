"""Correlation along time. Signals are (n, ...), real or complex."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from channel_gan.dsp.signals import TINY

# With fewer lags than this, a product for each is quicker than an FFT.
FEW_LAGS = 32


def lagged_sums(y: np.ndarray, x: np.ndarray, lags: ArrayLike) -> np.ndarray:
    """The sum over t of y[t] · conj(x[t − lag]), as (lags, ...). The other axes of x and y broadcast."""
    lags, rows = np.asarray(lags, int), len(y)
    is_same, (y, x) = y is x, (np.ascontiguousarray(np.moveaxis(each, 0, -1)) for each in (y, x))
    if len(lags) < FEW_LAGS:
        spans = ((max(-lag, 0), max(lag, 0), max(rows - abs(lag), 0)) for lag in lags)
        return np.array(
            [np.vecdot(x[..., early:][..., :kept], y[..., late:][..., :kept]) for early, late, kept in spans]
        )
    is_real = not (np.iscomplexobj(x) or np.iscomplexobj(y))
    forward, back = (fft.rfft, fft.irfft) if is_real else (fft.fft, fft.ifft)
    size = fft.next_fast_len(rows + int(np.abs(lags).max()), real=is_real)
    spectrum = forward(y, size)
    return np.moveaxis(back(spectrum * (spectrum if is_same else forward(x, size)).conj(), size)[..., lags], -1, 0)


def lagged_products(signal: np.ndarray, lags: ArrayLike) -> np.ndarray:
    """The mean of s[t] · conj(s[t − lag]) in each column, as (lags, ...)."""
    return (lagged_sums(signal, signal, lags).T / (len(signal) - np.abs(lags))).T


def autocorrelation(signal: np.ndarray, lags: ArrayLike) -> np.ndarray:
    """The correlation coefficient of each column with its own past, as (lags, ...)."""
    centred = signal - signal.mean(axis=0)
    return lagged_products(centred, lags) / (np.mean(np.abs(centred) ** 2, axis=0) + TINY)
