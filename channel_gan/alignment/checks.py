"""What is wrong with a capture, apart from its timing."""

from dataclasses import replace

import numpy as np
from scipy import stats

from channel_gan.alignment.columns import as_table
from channel_gan.capture import Signal
from channel_gan.dsp.correlation import lagged_sums
from channel_gan.dsp.signals import real_columns

_ROWS_INSPECTED = 1 << 16
_COLUMNS_INSPECTED = 32
# A rail holds some samples, and this many times as many as any of the levels just inside it, among many levels.
_FEWEST_ON_RAIL, _RAIL_EXCESS, _INNER_LEVELS, _MANY_LEVELS = 5, 3, 8, 32
# A constellation has at most these points, real or complex, each seen often, and nearly all equally often.
_MOST_LEVELS, _MOST_POINTS, _OFTEN, _EVEN_USE = 16, 1024, 8, 0.85
_FALSE_ALARM = 1e-6
_MEMORY_PARTS = 8  # features are taken to forget within this part of the rows
_ROUNDING = 1e-5  # of a feature's size, in single precision


def finite(signal: Signal) -> Signal:
    """A view of `signal` that refuses NaN and infinity in whichever rows are read."""

    def fetch(start: int, stop: int) -> np.ndarray:
        values = signal[start:stop]
        if not np.isfinite(values).all():
            row = start + int(np.argmin(np.isfinite(as_table(values)).all(axis=1)))
            raise ValueError(
                f"{signal.name} holds NaN or infinite values, first at row {row:,} (counting from 0). "
                "Remove those rows from both signals, or check `dtype`."
            )
        return values

    return replace(signal, fetch=fetch)


def clipped_share(y: np.ndarray) -> float:
    """The share of rows in which I or Q sits on a rail: an extreme value far more common than those just inside it."""
    on_rail = np.zeros(len(y), bool)
    for part in real_columns(y).T:
        for values in (part, -part):
            at_top = values == values.max()
            if at_top.sum() >= _FEWEST_ON_RAIL:
                counts = np.unique(values[:: 1 + len(y) // _ROWS_INSPECTED], return_counts=True)[1]
                inner = counts[-_INNER_LEVELS - 1 : -1] / counts.sum()
                if len(counts) > _MANY_LEVELS and at_top.mean() > _RAIL_EXCESS * inner.max():
                    on_rail |= at_top
    return float(on_rail.mean())


def looks_swapped(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether y is a clean constellation, a few points used about equally, while x is not.

    A coarse converter also gives few values, but uses the outer ones rarely.
    """
    sent, received = (
        max((np.unique(column, return_counts=True)[1] for column in as_table(values[:_ROWS_INSPECTED]).T), key=len)
        for values in (x, y)
    )
    is_few = 2 <= len(received) <= min(received.sum() / _OFTEN, _MOST_POINTS if np.iscomplexobj(y) else _MOST_LEVELS)
    is_even = np.exp(stats.entropy(received)) > _EVEN_USE * len(received)
    return bool(is_few and is_even and len(sent) > _OFTEN * len(received))


def rows_are_dependent(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the level or the spread of any column of y depends on x in the same row, correlated or not."""
    rows = min(len(x), len(y), _ROWS_INSPECTED)
    sent, received = _features(x[:rows]), _features(y[:rows])
    if not (sent.size and received.size):
        return False
    # Bartlett's formula: features that change slowly agree by chance more often.
    lags = np.arange(rows // _MEMORY_PARTS + 1)
    shared = lagged_sums(sent, sent, lags).T @ lagged_sums(received, received, lags) / rows**2
    explained = (sent.T @ received / rows) ** 2
    score = explained / np.maximum(1 - explained, _ROUNDING**2) * rows / np.maximum(2 * shared - 1, 1)
    return bool(score.max() > stats.chi2.isf(_FALSE_ALARM / score.size, 1))


def _features(values: np.ndarray) -> np.ndarray:
    """Standardised ranks of each part, of its size, of neighbours' products and of the row's energy."""
    parts = real_columns(values)[:, :_COLUMNS_INSPECTED].astype(float)
    parts -= parts.mean(axis=0)
    raw = real_columns(values)[:, :_COLUMNS_INSPECTED]
    features = np.hstack(
        [parts, np.abs(raw), parts[:, 1:] * parts[:, :-1], np.square(raw, dtype=float).sum(1)[:, None]]
    )
    features = features[:, features.std(axis=0) > _ROUNDING * np.abs(features).mean(axis=0)]
    return stats.zscore(stats.rankdata(features, axis=0)).astype(np.float32) if features.size else features
