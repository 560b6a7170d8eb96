"""Operations on signals held as `(n, d)` arrays, real or complex, with rows in time order."""

from collections.abc import Iterable

import numpy as np

TINY = 1e-150  # Keeps a ratio finite when a signal is all zeros, whatever its units.


def as_columns(signal: np.ndarray) -> np.ndarray:
    """`(n,)` or `(n, d)` as `(n, d)` in double precision."""
    signal = np.asarray(signal)
    return signal.reshape(len(signal), -1).astype(complex if np.iscomplexobj(signal) else float)


def delayed(signal: np.ndarray, lag: int) -> np.ndarray:
    """Row n of the result is row n − `lag` of `signal`, or zero where there is none."""
    result = np.zeros_like(signal)
    kept = max(len(signal) - abs(lag), 0)
    result[max(lag, 0) :][:kept] = signal[max(-lag, 0) :][:kept]
    return result


def power(signal: np.ndarray) -> np.ndarray:
    """Mean squared magnitude of each column."""
    return np.mean(np.abs(signal) ** 2, axis=0)


def decibels(power_ratio: np.ndarray | float) -> np.ndarray:
    return 10 * np.log10(np.maximum(power_ratio, TINY))


def standardised(signal: np.ndarray) -> np.ndarray:
    """Each column with zero mean and unit power. A constant column becomes zeros."""
    centred = signal - signal.mean(axis=0)
    return centred / np.sqrt(power(centred) + TINY)


def lagged_products(signal: np.ndarray, lags: Iterable[int]) -> np.ndarray:
    """Mean of s[n] · conj(s[n − lag]), as `(lags, d)`."""
    rows = len(signal)
    series = np.ascontiguousarray(signal.T)
    return np.array([np.vecdot(series[:, : rows - lag], series[:, lag:]) / (rows - lag) for lag in lags])


def autocorrelation(signal: np.ndarray, lags: Iterable[int]) -> np.ndarray:
    """Correlation coefficient of each column with its own past, as `(lags, d)`."""
    return lagged_products(standardised(signal), lags)
