"""Work out what has to be corrected, from one column of each signal."""

from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np

from channel_gan.alignment.columns import as_columns, standardised
from channel_gan.alignment.link import Link, calibrate
from channel_gan.alignment.locating import SCAN_ROWS, Anchor
from channel_gan.alignment.stretches import matching_stretches
from channel_gan.alignment.timing import Line, fit_lines
from channel_gan.alignment.tracking import MAX_SLIP, Tracker
from channel_gan.capture import Signal

_MAX_ALIGNED_PEAK = 40  # rows that the model's linear taps reach


@dataclass(frozen=True)
class Stretch:
    """TX's `rows`, which count on past a loop, are answered by RX from row `rx_start`, which may be fractional."""

    rows: range
    rx_start: float


@dataclass(frozen=True)
class Plan:
    """Which rows to pair. Rows of RX are counted at TX's sample rate.

    Attributes:
        rx_step: Rows of RX for each row of TX: 1 plus the clock drift.
        delay: The row of RX that answers TX's first.
        dropped: Rows that overlap TX and do not match it.
        rows_beyond: Rows that could have followed, had the search not stopped at the row limit.
        frequency: The rough centre of the gain's spectrum, in cycles a sample.
    """

    stretches: tuple[Stretch, ...]
    delay: float
    rx_step: float = 1.0
    dropped: int = 0
    rows_beyond: int = 0
    inverted: bool = False
    frequency: float = 0.0


def plain_plan(tx: Signal, rx: Signal, lag: int = 0) -> Plan:
    """Capture every row that overlaps at a fixed lag."""
    rows = range(max(0, -lag), min(len(tx), len(rx) - lag))
    return Plan((Stretch(rows, rows.start + lag),), float(lag))


def plan_timing(tx: Signal, rx: Signal, anchor: Anchor, max_rows: int, whole_rows: bool) -> Plan | None:
    """Follow the match outwards from `anchor`, or return None if it does not bear a closer look.

    With `whole_rows`, RX is not interpolated unless it has to be.
    """
    # Different pieces of one generator's output share pilots or shifted bit patterns, and so match faintly.
    is_convincing = anchor.closeness > 0.1 or (anchor.lag == 0 and len(tx) == len(rx))
    plain = plain_plan(tx, rx, anchor.lag)
    is_whole = len(plain.stretches[0].rows) > 0.9 * min(len(tx), len(rx))
    if not anchor.has_phase or len(anchor.rows) < 256:
        return plain if is_convincing or (is_whole and anchor.closeness > 0.03) else None
    # Both signals are examined from shortly before the anchor until there is enough to fill the pair.
    rx_first = max(0, anchor.rows.start - SCAN_ROWS)
    rx_stop = min(len(rx), max(anchor.rows.stop, anchor.rows.start + max_rows + max_rows // 50))
    tx_first, tx_stop = 0, len(tx)
    if len(tx) > max_rows + 2 * SCAN_ROWS:
        tx_first, tx_stop = max(0, rx_first - anchor.lag), min(len(tx), rx_stop - anchor.lag + SCAN_ROWS)
    x = standardised(as_columns(tx[tx_first:tx_stop])[:, anchor.tx_column])
    y = standardised(as_columns(rx[rx_first:rx_stop])[:, anchor.rx_column])
    lag = anchor.lag + tx_first - rx_first
    link, place = calibrate(
        x, y, lag, range(anchor.rows.start - rx_first, anchor.rows.stop - rx_first), len(x) == len(tx)
    )

    followed = _follow(link, lag, place, len(tx) == len(rx) and tx_first == rx_first, whole_rows)
    if followed is None:
        is_coherent = link.evidence(link.x[place.start - lag : place.stop - lag], link.y[place.start : place.stop]) > 1
        if not (is_convincing or (is_whole and is_coherent)):
            return None
        return replace(plain, inverted=link.inverted, frequency=link.frequency) if is_coherent else plain
    lines, span = followed
    stretches = []
    for line in lines:
        rows = range(ceil(line.tx_row(line.rows.start) - 1e-6), floor(line.tx_row(line.rows.stop - 1) + 1e-6) + 1)
        stretches.append(
            Stretch(range(rows.start + tx_first, rows.stop + tx_first), line.rx_row(rows.start) + rx_first)
        )

    step = 1 / (1 - lines[0].slope)
    first, last = stretches[0], stretches[-1]
    rows_beyond = len(rx) - rx_stop if lines[-1].rows.stop > len(y) - 4 * link.cell else 0
    if sum(len(stretch.rows) for stretch in stretches) <= len(tx):
        rows_beyond = min(rows_beyond, -last.rows.stop % len(tx))
    return Plan(
        tuple(stretches),
        first.rx_start + (_first_transmission(first, len(tx)) - first.rows.start) * step,
        step,
        max(0, len(span) - sum(len(line.rows) for line in lines)),
        rows_beyond,
        link.inverted,
        link.frequency,
    )


def _follow(
    link: Link, lag: int, place: range, may_be_aligned: bool, whole_rows: bool
) -> tuple[list[Line], range] | None:
    """The matching stretches and their span, or None if the link is too weak or too short to follow."""
    if not link.cell:
        return None
    tracker = Tracker(link, lag, place)
    track = tracker.track()
    if len(track.rows) < 2:
        return None
    lines, error = fit_lines(track, len(link.x) if link.is_cyclic else None)
    main = max(lines, key=lambda line: len(line.rows))
    unwound = main.offset - round(main.offset / len(link.x)) * len(link.x) if link.is_cyclic else main.offset

    # Where RX is only shifted, the fraction of a row stays in the model, and so does an aligned pair's own multipath.
    left = 0.0
    if main.slope == 0 and (whole_rows or abs(unwound) < 0.1):
        left = unwound - round(unwound)
        if may_be_aligned and abs(unwound) <= _MAX_ALIGNED_PEAK:
            is_aligned = abs(unwound) < 0.9 or tracker.has_path_at(main.rows, 0, unwound, track.is_selective)
            left = unwound if is_aligned else left
    stretches, span = matching_stretches(link, lines, track)
    if not stretches:
        return None
    shift = round(left)
    moved = []
    for line in stretches:
        offset = line.offset - left
        if line.slope == 0 and whole_rows and abs(offset - round(offset)) < max(0.02, 6 * error):
            offset = round(offset)
        # A stretch that ended with TX must still do so, now that it is paired with other rows of RX.
        start, stop = (
            int(np.clip(row - shift, 0, len(link.y))) if _is_end_of_tx(link, line, row) else row
            for row in (line.rows.start, line.rows.stop)
        )
        moved.append(Line(range(start, stop), offset, line.slope))
    gained = sum(len(new.rows) - len(old.rows) for new, old in zip(moved, stretches, strict=True))
    return moved, range(span.start, span.stop + gained)


def _is_end_of_tx(link: Link, line: Line, rx_row: int) -> bool:
    return round(line.tx_row(rx_row)) % len(link.x) == 0


def _first_transmission(stretch: Stretch, period: int) -> int:
    """The row at which TX first begins within RX. If RX holds only parts of TX, the larger part decides."""
    rows = stretch.rows
    under_way = rows.start // period * period
    following = under_way + period
    began_within_rx = stretch.rx_start + MAX_SLIP >= rows.start - under_way
    return under_way if began_within_rx or rows.stop - following < following - rows.start else following
