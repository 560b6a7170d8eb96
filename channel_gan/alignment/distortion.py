"""A quick model of the channel, so that its distortion does not pass for a turning carrier."""

from collections.abc import Iterator

import numpy as np

from channel_gan.alignment.columns import power

_LINEAR_REACH, _NONLINEAR_REACH = 8, 2
_ROWS_FITTED = 1 << 14
_MIN_ROWS = 2000


def distorted_like(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """x through the memory polynomial that best gives y, or x itself if none explains most of y.

    Both are standardised complex columns, with the carrier offset roughly removed.
    """
    if len(x) < _MIN_ROWS:
        return x
    rows = np.linspace(0, len(x) - 1, min(len(x), _ROWS_FITTED)).astype(int)
    basis = np.stack([values[(rows - lag) % len(x)] for values, lag in _terms(x)], axis=1).astype(complex)
    weights = np.linalg.lstsq(basis.conj().T @ basis, basis.conj().T @ y[rows], rcond=1e-9)[0]
    if power(y[rows] - basis @ weights).mean() > 0.5:
        return x
    modelled = np.zeros(len(x), np.complex64)
    for weight, (values, lag) in zip(weights.astype(np.complex64), _terms(x), strict=True):
        modelled += weight * np.roll(values, lag)
    return modelled


def _terms(x: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Each term as a signal and the rows by which it is delayed."""
    size = np.abs(x)
    yield from ((x, lag) for lag in range(-_LINEAR_REACH, _LINEAR_REACH + 1))
    for values in (x.conj(), x * size, x * size**2, x * size**3):
        yield from ((values, lag) for lag in range(-_NONLINEAR_REACH, _NONLINEAR_REACH + 1))
