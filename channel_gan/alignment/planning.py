"""Work out what has to be corrected, from one column of each signal."""

from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np
from scipy import stats

from channel_gan.alignment.columns import as_table, rotated
from channel_gan.alignment.link import Burst, Link, calibrate, silences
from channel_gan.alignment.locating import PROBE_ROWS, SCAN_ROWS, Anchor
from channel_gan.alignment.path import best_path
from channel_gan.alignment.search import envelope
from channel_gan.alignment.timing import SIGNIFICANT, Line, fit_lines
from channel_gan.alignment.verifying import verify
from channel_gan.alignment.weighting import weighted
from channel_gan.capture import Signal

_MAX_ALIGNED_PEAK, _LONGEST_ECHO = 40, 1024  # rows by which the strongest path of an aligned pair may lead and lag
_CHIRP_WINDOWS = 16
_OWN_PATH = 0.03  # of the strongest path's power
_WHOLE_ROW = 0.02  # a delay this near a whole row is not worth interpolating for
# Different pieces of one generator's output share pilots or shifted bit patterns, and so match faintly. A match that
# does not cover nearly all of the shorter signal must be this close, or less so if it can be followed.
_CONVINCING, _FAINTEST, _NEARLY_ALL = 0.1, 0.03, 0.9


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
        foreign: Those of them that hold another signal.
        rows_beyond: Rows that could have followed, had the search not stopped at the row limit.
        frequency: The rough centre of the gain's spectrum, in cycles a sample.
        link: What the match was followed on, if it could be.
    """

    stretches: tuple[Stretch, ...]
    delay: float
    rx_step: float = 1.0
    dropped: int = 0
    foreign: int = 0
    rows_beyond: int = 0
    inverted: bool = False
    frequency: float = 0.0
    link: Link | None = None


def plain_plan(tx: Signal, rx: Signal, lag: int = 0) -> Plan:
    """Pair every row that overlaps at a fixed lag."""
    rows = range(max(0, -lag), min(len(tx), len(rx) - lag))
    return Plan((Stretch(rows, rows.start + lag),), float(lag))


def plan_timing(tx: Signal, rx: Signal, anchor: Anchor, max_rows: int, whole_rows: bool) -> Plan | None:
    """Follow the match outwards from `anchor`, or return None if it does not bear a closer look.

    With `whole_rows`, RX is not interpolated unless it has to be.
    """
    match = anchor.match
    # Both signals are examined from shortly before the anchor until there is enough to fill the pair.
    rx_first = max(0, match.rows.start + match.lag - SCAN_ROWS)
    rx_stop = min(len(rx), max(match.rows.stop, match.rows.start + max_rows + PROBE_ROWS) + match.lag)
    tx_first, tx_stop = 0, len(tx)
    if len(tx) > max_rows + 2 * SCAN_ROWS:
        tx_first, tx_stop = max(0, rx_first - match.lag), min(len(tx), rx_stop - match.lag + SCAN_ROWS)
    sent = as_table(tx[tx_first:tx_stop])[:, anchor.tx_column]
    received = as_table(rx[rx_first:rx_stop])[:, anchor.rx_column]
    if match.has_phase:
        x, y = weighted(sent.conj() if match.inverted else sent, rotated(received - received.mean(), -match.frequency))
    else:
        x, y = weighted(envelope(sent), envelope(received))
    rows = range(match.rows.start + match.lag - rx_first, match.rows.stop + match.lag - rx_first)
    seed = Burst(rows[:PROBE_ROWS], match.lag + tx_first - rx_first)
    # Only a long window tells a chirp from its copies at nearby frequencies.
    shortest = min(len(rows) // _CHIRP_WINDOWS, _LONGEST_ECHO) if match.ambiguous else 0
    link = calibrate(x, y, len(x) == len(tx), seed, shortest)
    if link is None or not (path := best_path(link, seed)):
        return _unfollowed(tx, rx, anchor)

    lines = fit_lines(link, path, silences(sent))
    may_be_aligned = len(tx) == len(rx) and tx_first == rx_first
    verified = verify(link, _in_whole_rows(link, lines, may_be_aligned, whole_rows))
    if not verified.stretches:
        if not verified.foreign:
            return None
        raise ValueError(
            f"{rx.name} seems unrelated to {tx.name}: only short pieces match, as when packets share their preambles "
            "but not their payloads. Check that the files come from the same transmission."
        )
    stretches = []
    for line, kept in verified.stretches:
        rows = range(ceil(round(line.tx_row(kept.start), 6)), floor(round(line.tx_row(kept.stop - 1), 6)) + 1)
        stretches.append(
            Stretch(range(rows.start + tx_first, rows.stop + tx_first), line.rx_row(rows.start) + rx_first)
        )
    used = sum(len(stretch.rows) for stretch in stretches)
    if match.closeness < _FAINTEST and used < _NEARLY_ALL * min(len(x), len(y)):
        return None
    step = 1 / (1 - lines[0].slope)
    first, last = stretches[0], stretches[-1]
    rows_beyond = len(rx) - rx_stop if verified.stretches[-1][1].stop > len(y) - 2 * link.window else 0
    if used <= len(tx):
        rows_beyond = min(rows_beyond, -last.rows.stop % len(tx))
    opening = first
    if len(stretches) > 1 and link.is_cyclic and len(first.rows) + first.rows.start % len(tx) <= len(tx):
        start = _earliest_copy(sent, first.rows)
        opening = replace(first, rows=range(start, start + len(first.rows)))
    return Plan(
        tuple(stretches),
        first.rx_start + (_first_transmission(opening, len(tx)) - opening.rows.start) * step,
        step,
        max(0, len(verified.span) - sum(len(kept) for _, kept in verified.stretches)),
        verified.foreign,
        rows_beyond,
        match.inverted,
        match.frequency,
        link,
    )


def _unfollowed(tx: Signal, rx: Signal, anchor: Anchor) -> Plan | None:
    """One fixed lag, for a link that is too weak, too short or too repetitive to follow."""
    match = anchor.match
    plain = plain_plan(tx, rx, match.lag)
    overlap = len(plain.stretches[0].rows)
    if len(match.rows) < min(overlap, PROBE_ROWS) // 2:  # a short probe says nothing of the rest
        return None
    is_whole = overlap > _NEARLY_ALL * min(len(tx), len(rx))
    needed = _CONVINCING if not is_whole else 0 if match.has_phase else _FAINTEST
    if match.closeness > needed or (match.lag == 0 and len(tx) == len(rx)):
        return replace(plain, inverted=match.inverted, frequency=match.frequency)
    return None


def _in_whole_rows(link: Link, lines: list[Line], may_be_aligned: bool, whole_rows: bool) -> list[Line]:
    """Where RX is only shifted, the fraction of a row stays in the model, as does an aligned pair's own multipath."""
    main = max(lines, key=lambda line: sum(len(burst.rows) for burst in line.bursts))
    loops = round(main.offset / len(link.x)) * len(link.x) if link.is_cyclic else 0
    delay = main.offset - loops
    if main.slope or not whole_rows:
        return lines
    is_aligned = may_be_aligned and -_MAX_ALIGNED_PEAK <= delay <= _LONGEST_ECHO and _has_path_at(link, main, loops)
    left = delay if is_aligned else delay - round(delay)
    moved = []
    for line in lines:
        offset = line.offset - left
        is_whole = abs(offset - round(offset)) < max(_WHOLE_ROW, SIGNIFICANT * np.hypot(line.error, main.error))
        moved.append(replace(line, offset=round(offset) if is_whole else offset))
    return moved


def _has_path_at(link: Link, line: Line, lag: int) -> bool:
    """Whether a path of its own arrives at `lag`: one that rises above the skirt of the strongest, and above chance."""
    distance = line.offset - lag
    if abs(distance) < 1 - SIGNIFICANT * _WHOLE_ROW or any(burst.lag == lag for burst in line.bursts):
        return True
    rows, reach = range(line.bursts[0].rows.start, line.bursts[-1].rows.stop)[:PROBE_ROWS], 2 * _MAX_ALIGNED_PEAK
    reach, link = max(reach, 2 * ceil(abs(distance))), replace(link, block=max(link.block, ceil(abs(distance))))
    heard = link.closeness(rows, lag, reach).mean(axis=0)
    own = replace(link, y=link.x).closeness(range(len(link.x))[:PROBE_ROWS], 0, reach).mean(axis=0)
    chance = np.median(heard[: reach // 2]) + SIGNIFICANT * stats.median_abs_deviation(heard[: reach // 2])
    skirt = np.interp(reach - distance, np.arange(len(own)), own - np.median(own)) / own.max()
    # Long reverberation has gaps, so its first path may be any of the first few.
    first = heard[reach:][: 1 + int(max(distance, 0)) // _MAX_ALIGNED_PEAK * ceil(link.redundancy)].max()
    return bool(first - chance > (skirt + _OWN_PATH) * (heard.max() - chance))


def _earliest_copy(x: np.ndarray, rows: range) -> int:
    """The first row of x at which these rows appear. It is earlier than theirs if TX holds a waveform many times."""
    piece = x[rows.start % len(x) :][: len(rows)]
    starts = np.arange(rows.start % len(x) + 1)
    for row in np.linspace(0, len(piece) - 1, _MAX_ALIGNED_PEAK).astype(int):
        starts = starts[x[starts + row] == piece[row]]
    return int(starts[0] if np.array_equal(x[starts[0] :][: len(piece)], piece) else starts[-1])


def _first_transmission(stretch: Stretch, period: int) -> int:
    """The row at which TX first begins within RX. If RX holds only parts of TX, the larger part decides."""
    rows = stretch.rows
    under_way = rows.start // period * period
    following = under_way + period
    began_within_rx = stretch.rx_start + _MAX_ALIGNED_PEAK >= rows.start - under_way
    return under_way if began_within_rx or rows.stop - following < following - rows.start else following
