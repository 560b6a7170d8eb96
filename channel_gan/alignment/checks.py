"""What is wrong with a capture, apart from its timing."""

import numpy as np
from scipy import stats

from channel_gan.alignment.columns import as_columns, autocorrelation
from channel_gan.capture import Signal

_ROWS_INSPECTED = 1 << 16


def finite(signal: Signal) -> Signal:
    """A view of `signal` that refuses NaN and infinity in whichever rows are read."""

    def fetch(start: int, stop: int) -> np.ndarray:
        values = signal[start:stop]
        if not np.isfinite(values).all():
            row = start + int(np.argmin(np.isfinite(as_columns(values)).all(axis=1)))
            raise ValueError(
                f"{signal.name} holds NaN or infinite values, first at row {row:,} (counting from 0). "
                "Remove those rows from both signals, or check --dtype."
            )
        return values

    return Signal(signal.name, len(signal), fetch, signal.sample_rate)


def clipped_share(y: np.ndarray) -> float:
    """The share of rows in which I or Q sits on a rail: an extreme value far more common than those just inside it."""
    on_rail = np.zeros(len(y), bool)
    for part in _real_columns(y).T:
        for values in (part, -part):
            at_top = values == values.max()
            if at_top.sum() >= 5:
                counts = np.unique(values[:: 1 + len(y) // _ROWS_INSPECTED], return_counts=True)[1]
                if len(counts) > 32 and at_top.mean() > 3 * counts[-9:-1].max() / counts.sum():
                    on_rail |= at_top
    return float(on_rail.mean())


def looks_swapped(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether y is a clean constellation, a few points used about equally, while x is not.

    A coarse converter also gives few values, but uses the outer ones rarely.
    """
    sent, received = (
        max((np.unique(column, return_counts=True)[1] for column in as_columns(values[:_ROWS_INSPECTED]).T), key=len)
        for values in (x, y)
    )
    is_few = 2 <= len(received) <= min(received.sum() / 8, 1024 if np.iscomplexobj(y) else 16)
    return bool(is_few and len(sent) > 8 * len(received) and np.exp(stats.entropy(received)) > 0.85 * len(received))


def rows_are_dependent(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the level or the spread of any column of y depends on x in the same row, correlated or not."""
    rows = min(len(x), len(y), _ROWS_INSPECTED)
    sent, received = _features(x[:rows]), _features(y[:rows])
    if not (sent.size and received.size):
        return False
    # Bartlett's formula: features that change slowly agree by chance more often.
    lags = rows // 8 + 1
    shared = autocorrelation(sent, lags).real.T @ autocorrelation(received, lags).real
    explained = (sent.T @ received / rows) ** 2
    score = explained / np.maximum(1 - explained, 1e-9) * rows / np.maximum(2 * shared - 1, 1)
    return bool(score.max() > stats.chi2.isf(1e-6 / score.size, 1))


def _real_columns(values: np.ndarray) -> np.ndarray:
    columns = as_columns(values)
    return np.hstack([columns.real, columns.imag]) if np.iscomplexobj(columns) else columns


def _features(values: np.ndarray) -> np.ndarray:
    """Standardised ranks of each part, of its size, of neighbours' products and of the row's energy."""
    parts = _real_columns(values)[:, :32].astype(float)
    parts -= parts.mean(axis=0)
    raw = _real_columns(values)[:, :32]
    features = np.hstack(
        [parts, np.abs(raw), parts[:, 1:] * parts[:, :-1], np.square(raw, dtype=float).sum(1)[:, None]]
    )
    features = features[:, features.std(axis=0) > 1e-5 * np.abs(features).mean(axis=0)]
    return stats.zscore(stats.rankdata(features, axis=0)).astype(np.float32) if features.size else features
