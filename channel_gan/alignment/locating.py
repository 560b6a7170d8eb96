"""Find TX in RX when either may be very long or have several columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from channel_gan.alignment.columns import as_columns, power, standardised
from channel_gan.alignment.search import Match, find_match
from channel_gan.capture import Signal

PROBE_ROWS = 1 << 17
SCAN_ROWS = 1 << 20
_SHORT_PROBE_ROWS = 1 << 13
_MAX_COLUMN_PAIRS = 16


@dataclass(frozen=True)
class Anchor:
    """Somewhere in RX's `rows`, column `rx_column` at row n + `lag` answers TX's column `tx_column` at row n.

    `closeness` is the squared correlation of whichever features matched, and `has_phase` is as in `Match`.
    """

    lag: int
    rows: range
    tx_column: int
    rx_column: int
    has_phase: bool
    closeness: float


def locate(tx: Signal, rx: Signal) -> Anchor | None:
    """Search outwards from the start of both signals until they match."""
    for attempts in _attempts(tx, rx):
        found = [result for tx_rows, rx_rows in attempts if (result := _search(tx, rx, tx_rows, rx_rows))]
        if found:
            return max(found, key=lambda result: result[0].rank)[1]
    return None


def _attempts(tx: Signal, rx: Signal) -> Iterator[list[tuple[range, range]]]:
    """Groups of (TX rows, RX rows) to compare: a probe of one signal against a long piece of the other."""
    all_tx, all_rx = range(len(tx)), range(len(rx))
    are_long = max(len(tx), len(rx)) > 2 * PROBE_ROWS
    if not are_long:
        yield [(all_tx, all_rx)]
    tx_probe, rx_probe = all_tx[_first_activity(tx) :][:PROBE_ROWS], all_rx[_first_activity(rx) :][:PROBE_ROWS]
    for start in count(0, SCAN_ROWS - PROBE_ROWS):
        tx_piece, rx_piece = all_tx[start : start + SCAN_ROWS], all_rx[start : start + SCAN_ROWS]
        if not (tx_piece or rx_piece):
            return
        if are_long:
            attempts = [(tx_probe, rx_piece)] + [(tx_piece, rx_probe)] * (len(tx) > len(tx_probe))
            yield [(tx_rows, rx_rows) for tx_rows, rx_rows in attempts if tx_rows and rx_rows]
        if start == 0 and min(len(tx), len(rx)) > 2 * _SHORT_PROBE_ROWS:
            # Fast drift smears a long probe's peak, and both signals may open with something that does not match.
            yield [(tx_piece[len(tx_piece) // 2 :][:_SHORT_PROBE_ROWS], rx_piece)]
            if are_long:
                yield [(tx_piece, rx_piece)]


def _first_activity(signal: Signal) -> int:
    """The first row that differs from the one before it, which skips leading silence."""
    for start in range(0, len(signal), PROBE_ROWS):
        changes = np.diff(as_columns(signal[start : start + PROBE_ROWS + 1]), axis=0).any(axis=1)
        if changes.any():
            return start + int(np.argmax(changes))
    return 0


def _search(tx: Signal, rx: Signal, tx_rows: range, rx_rows: range) -> tuple[Match, Anchor] | None:
    x, y = as_columns(tx[tx_rows.start : tx_rows.stop]), as_columns(rx[rx_rows.start : rx_rows.stop])
    offset = rx_rows.start - tx_rows.start
    best = None
    for tx_column, rx_column in _column_pairs(x, y):
        match = find_match(x[:, tx_column], y[:, rx_column], -offset if len(tx) == len(rx) else None)
        if match is None or (best is not None and match.rank <= best[0].rank):
            continue
        lag = match.lag + offset
        rows = range(max(rx_rows.start, tx_rows.start + lag), min(rx_rows.stop, tx_rows.stop + lag))
        best = match, Anchor(lag, rows, tx_column, rx_column, match.has_phase, match.strength / len(rows))
        if match.has_phase:
            break
    return best


def _column_pairs(x: np.ndarray, y: np.ndarray) -> list[tuple[int, int]]:
    """The (TX, RX) columns worth searching. Those that already correlate row by row come first."""
    if x.shape[1] == y.shape[1] == 1:
        return [(0, 0)]
    rows = min(len(x), len(y), 1 << 14)
    sent, received = (np.stack([standardised(column) for column in values[:rows].T]) for values in (x, y))
    score = power(sent.conj() @ received.T) / rows
    varying_tx, varying_rx = (np.flatnonzero((values != values[0]).any(axis=0)).tolist() for values in (x, y))
    pairs = [(tx_column, rx_column) for rx_column in varying_rx for tx_column in varying_tx]
    return sorted(pairs, key=lambda pair: -score[pair] if score[pair] > 100 else 0)[:_MAX_COLUMN_PAIRS]
