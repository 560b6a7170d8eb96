"""Operations on signals held as `(n, d)` arrays, real or complex, with rows in time order."""

import numpy as np

TINY = 1e-150  # Keeps a ratio finite when a signal is all zeros, whatever its units.


def as_columns(signal: np.ndarray) -> np.ndarray:
    """`(n,)` or `(n, d)` as `(n, d)` in double precision."""
    signal = np.asarray(signal)
    return signal.reshape(len(signal), -1).astype(complex if np.iscomplexobj(signal) else float)


def real_columns(array: np.ndarray) -> np.ndarray:
    """(n,) or (n, d) as (n, width): a complex column becomes two real ones, I then Q. A view where possible."""
    table = array[:, None] if array.ndim == 1 else array
    return np.ascontiguousarray(table).view(table.real.dtype) if np.iscomplexobj(table) else table


def complex_columns(table: np.ndarray) -> np.ndarray:
    """(n, 2d) floats, I then Q, as (n, d) complex."""
    return np.ascontiguousarray(table).view(np.result_type(table, np.complex64))


def real_kernel(direct: np.ndarray, image: np.ndarray | float = 0.0) -> np.ndarray:
    """`z @ direct + conj(z) @ image`, for matrices (..., inputs, outputs), as one matrix on real columns."""
    if not np.iscomplexobj(direct):
        return direct
    from_i_and_q = np.stack([direct + image, 1j * (direct - image)], axis=-2)
    return np.ascontiguousarray(from_i_and_q, complex).view(float).reshape(*direct.shape[:-2], -1, 2 * direct.shape[-1])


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
