"""Views of a signal that alignment measures on. The pair itself keeps the files' layout and units."""

import numpy as np

# An impulse is cut to twice the size that this share of the rows stays under, so a short burst keeps its shape.
_USUAL_SHARE = 0.995
_ROWS_SAMPLED = 50_000
_ROUNDING = 1e-12


def as_table(values: np.ndarray) -> np.ndarray:
    """(n,) or (n, d) as (n, d), in the same precision."""
    return values.reshape(len(values), -1)


def conditioned(column: np.ndarray) -> np.ndarray:
    """Zero mean and unit power in single precision, with impulses cut to size. A constant becomes zeros."""
    centred = column - column.mean(dtype=np.result_type(column.dtype, np.float64))
    size = np.abs(centred)
    if size.max() <= _ROUNDING * abs(column[0]):
        return np.zeros(len(column), np.float32)
    limit = 2 * np.quantile(size[:: 1 + len(size) // _ROWS_SAMPLED], _USUAL_SHARE)
    # Where nearly all rows are silent, the rest are the signal and no impulses.
    if size.mean() < limit < size.max():
        centred *= limit / np.maximum(size, limit)
        centred -= centred.mean()
    centred /= np.sqrt(squared(centred).mean())
    return centred.astype(np.complex64 if np.iscomplexobj(column) else np.float32)


def squared(values: np.ndarray) -> np.ndarray:
    """|values|², without the square root."""
    return values.real**2 + values.imag**2 if np.iscomplexobj(values) else values**2


def block_sums(values: np.ndarray, block: int) -> np.ndarray:
    """Sums over whole blocks of rows."""
    return values[: len(values) // block * block].reshape(-1, block, *values.shape[1:]).sum(axis=1)


def rotated(values: np.ndarray, frequency: float, first_row: float = 0) -> np.ndarray:
    """values·exp(+j2π·frequency·row) along the first axis, with rows counted from `first_row`."""
    if frequency == 0:
        return values
    angle = 2 * np.pi * (frequency * (first_row + np.arange(len(values))) % 1)
    angle = angle.astype(values.real.dtype).reshape(-1, *[1] * (values.ndim - 1))
    return values * (np.cos(angle) + 1j * np.sin(angle))
