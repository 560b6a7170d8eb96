"""From two recordings to one aligned pair."""

import numpy as np

from channel_gan.alignment.pair import Alignment, Pair
from channel_gan.capture import Signal


def align(tx: Signal | np.ndarray, rx: Signal | np.ndarray, *, correct: bool = True, max_rows: int = 2_000_000) -> Pair:
    """Pair the first `max_rows` rows of two signals of equal length."""
    if len(tx) != len(rx):
        raise ValueError(f"TX has {len(tx):,} rows and RX has {len(rx):,}. Cut them to the same length.")
    x, y = tx[:max_rows], rx[:max_rows]
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("The capture holds NaN or infinite values. Remove those rows from both files.")
    return Pair(x, y, (), Alignment(rows_used=len(x), rows_available=len(tx)))
