"""Views of a signal that alignment measures on. The pair itself keeps the files' layout and units."""

import numpy as np


def as_columns(values: np.ndarray) -> np.ndarray:
    """(n,) or (n, d) as (n, d)."""
    return values.reshape(len(values), -1)


def standardised(column: np.ndarray) -> np.ndarray:
    """Zero mean and unit power in single precision, with impulses cut to size. A constant becomes zeros."""
    centred = column - column.mean(dtype=np.result_type(column.dtype, np.float64))
    size = np.abs(centred)
    if size.max() <= 1e-12 * abs(column[0]):
        return np.zeros(len(column), np.float32)
    # The limit follows the loudest part that is not rare, so a short burst amid silence keeps its shape.
    limit = 2 * np.quantile(size[:: 1 + len(size) // 50_000], 0.995)
    if 0 < limit < size.max():
        centred *= limit / np.maximum(size, limit)
        centred -= centred.mean()
    centred /= np.sqrt(power(centred).mean())
    return centred.astype(np.complex64 if np.iscomplexobj(column) else np.float32)


def power(values: np.ndarray) -> np.ndarray:
    """|values|², without the square root."""
    return values.real**2 + values.imag**2 if np.iscomplexobj(values) else values**2


def block_sums(values: np.ndarray, block: int) -> np.ndarray:
    """Sums over whole blocks of rows."""
    return values[: len(values) // block * block].reshape(-1, block).sum(axis=1)


def rotated(values: np.ndarray, frequency: float, first_row: float = 0) -> np.ndarray:
    """values·exp(+j2π·frequency·row) along the first axis, with rows counted from `first_row`."""
    if frequency == 0:
        return values
    angle = 2 * np.pi * (frequency * (first_row + np.arange(len(values))) % 1)
    angle = angle.astype(values.real.dtype).reshape(-1, *[1] * (values.ndim - 1))
    return values * (np.cos(angle) + 1j * np.sin(angle))


def autocorrelation(values: np.ndarray, lags: int) -> np.ndarray:
    """Normalised autocorrelation along the first axis, at lags 0 to `lags` - 1."""
    spectrum = power(np.fft.fft(values, 2 * len(values), axis=0))
    correlation = np.fft.ifft(spectrum, axis=0)[:lags]
    return correlation / np.maximum(correlation[0].real, 1e-30)
