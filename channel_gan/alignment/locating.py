"""Find TX in RX when either may be very long or have several columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from channel_gan.alignment.columns import as_table, conditioned, squared
from channel_gan.alignment.search import Match, find_match
from channel_gan.capture import Signal

PROBE_ROWS = 1 << 17
SCAN_ROWS = 1 << 20
_MAX_COLUMN_PAIRS, _ROWS_TO_RANK_COLUMNS = 16, 1 << 14
_CLEARLY_CORRELATED = 100  # times what unrelated columns average


@dataclass(frozen=True)
class Anchor:
    """A match between two columns, with rows and lag counted from the start of the files."""

    match: Match
    tx_column: int
    rx_column: int


def locate(tx: Signal, rx: Signal) -> Anchor | None:
    """Search outwards from the start of both signals until they match."""
    for tx_rows, rx_rows in _attempts(tx, rx):
        x, y = as_table(tx[tx_rows.start : tx_rows.stop]), as_table(rx[rx_rows.start : rx_rows.stop])
        offset, found = rx_rows.start - tx_rows.start, []
        for tx_column, rx_column in _column_pairs(x, y):
            # Short probes cost several times as much, so only the start of a long recording gets them.
            in_pieces = max(tx_rows.start, rx_rows.start) < SCAN_ROWS // 2
            if match := find_match(
                x[:, tx_column], y[:, rx_column], -offset if len(tx) == len(rx) else None, in_pieces
            ):
                rows = tx_rows[match.rows.start : match.rows.stop]
                found.append(Anchor(replace(match, lag=match.lag + offset, rows=rows), tx_column, rx_column))
                if match.has_phase:
                    return found[-1]
        if found:
            return max(found, key=lambda anchor: anchor.match.closeness)
    return None


def _attempts(tx: Signal, rx: Signal) -> Iterator[tuple[range, range]]:
    """(TX rows, RX rows) to compare: a probe of one signal against a long piece of the other."""
    all_tx, all_rx = range(len(tx)), range(len(rx))
    if max(len(tx), len(rx)) <= 2 * PROBE_ROWS:
        yield all_tx, all_rx
        return
    tx_probe, rx_probe = all_tx[_first_activity(tx) :][:PROBE_ROWS], all_rx[_first_activity(rx) :][:PROBE_ROWS]
    for start in range(0, max(len(tx), len(rx)), SCAN_ROWS - PROBE_ROWS):
        tx_piece, rx_piece = all_tx[start : start + SCAN_ROWS], all_rx[start : start + SCAN_ROWS]
        if rx_piece:
            yield tx_probe, rx_piece
        if tx_piece and len(tx) > len(tx_probe):
            yield tx_piece, rx_probe
            if start == 0:  # both signals may open with something that does not match
                yield tx_piece, rx_piece


def _first_activity(signal: Signal) -> int:
    """The first row that differs from the one before it, which skips leading silence."""
    for start in range(0, len(signal), PROBE_ROWS):
        changes = np.diff(as_table(signal[start : start + PROBE_ROWS + 1]), axis=0).any(axis=1)
        if changes.any():
            return start + int(np.argmax(changes))
    return 0


def _column_pairs(x: np.ndarray, y: np.ndarray) -> list[tuple[int, int]]:
    """The (TX, RX) columns worth searching. Those that already correlate row by row come first."""
    rows = min(len(x), len(y), _ROWS_TO_RANK_COLUMNS)
    sent, received = (np.stack([conditioned(column) for column in values[:rows].T]) for values in (x, y))
    score = squared(sent.conj() @ received.T) / rows
    varying_tx, varying_rx = (np.flatnonzero((values != values[0]).any(axis=0)).tolist() for values in (x, y))
    pairs = [(tx_column, rx_column) for rx_column in varying_rx for tx_column in varying_tx]
    return sorted(pairs, key=lambda pair: -score[pair] * (score[pair] > _CLEARLY_CORRELATED))[:_MAX_COLUMN_PAIRS]
