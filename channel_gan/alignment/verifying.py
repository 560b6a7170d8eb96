"""Which rows along each line to keep. A short filter finds each edge, and what it cannot explain is examined."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise
from math import ceil, floor
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from channel_gan.alignment.columns import block_sums, squared
from channel_gan.alignment.link import FALSE_MATCH, QUIET, Burst, Link
from channel_gan.alignment.timing import Line
from channel_gan.dsp.signals import TINY

_MAX_OUTAGES, _USUAL_LENGTHS = 4, 8  # more outages are a habit of the channel, up to this many times their usual length
_FALSE_ALARM = 1e-6
_FAINT = 0.25  # of the usual power or score
_LONGEST_PREAMBLE = 4096  # rows; a longer match stands by itself
_LOOK_WINDOWS = 32  # a longer look adds up this many windows, along which drift moves the lag little
_MODEL_ERROR = 0.02  # of the signal's power: what a filter may miss just outside the rows that it was fitted on
_LEAD_ROWS = 64  # of silence kept before a packet, as context for the model's taps
_SHORTEST_SILENCE = 16  # rows; fewer may be the start of the channel's response
_STEADY = 0.7  # a steady gain's lower quartile over its upper is more than this, in power; Rayleigh fading gives 0.2
_PLACES = 16  # at which the usual signal and noise are measured


class _Kind(Enum):
    """What rows hold where the path found no match."""

    ANSWER = auto()  # TX is silent, or a longer look finds it
    FOREIGN = auto()  # a signal that is not TX
    QUIET = auto()  # a fade or an outage
    DROWNED = auto()  # so much noise that TX may be under it
    JUMP = auto()  # the delay changes, so there is no one lag to examine


class _Side(NamedTuple):
    line: Line
    burst: Burst


class _Levels(NamedTuple):
    gain: float  # of power
    noise: float
    fades: bool


@dataclass(frozen=True)
class Verified:
    """The rows of RX to keep, on their lines. `span` is all that overlaps TX; `foreign` rows hold another signal."""

    stretches: list[tuple[Line, range]]
    span: range
    foreign: int


def verify(link: Link, lines: list[Line]) -> Verified:
    """Join bursts across what belongs to the channel, find the exact edges of the rest, and drop mere preambles."""
    bursts = [_Side(line, part) for line in lines for burst in line.bursts for part in _matching(link, burst)]
    span = range(_limit(link, bursts[0], at_end=False), _limit(link, bursts[-1], at_end=True))
    matched = sum(len(burst.rows) for _, burst in bursts)
    levels = _usual_levels(link, [burst for _, burst in bursts])

    # Gap i lies before burst i.
    sides = list(pairwise([None, *bursts, None]))
    gaps = [range(a.burst.rows.stop if a else span.start, b.burst.rows.start if b else span.stop) for a, b in sides]
    found = [
        (_Kind.JUMP, 0) if a and b and a.line is not b.line else _examine(link, (a or bursts[0]).line, rows, levels)
        for (a, b), rows in zip(sides, gaps, strict=True)
    ]
    lengths = sorted(length for kind, length in found if length and kind is not _Kind.FOREIGN)
    habitual = _USUAL_LENGTHS * lengths[-_MAX_OUTAGES - 1] if len(lengths) > _MAX_OUTAGES else link.window
    cuts = {0: (span.start, span.start), len(bursts): (span.stop, span.stop)}
    for index, ((before, after), rows, (kind, length)) in enumerate(zip(sides, gaps, found, strict=True)):
        is_channel = kind is _Kind.ANSWER or (kind in (_Kind.QUIET, _Kind.DROWNED) and length <= habitual)
        if not is_channel and kind in (_Kind.QUIET, _Kind.DROWNED) and length < _FAINT * matched:
            is_channel = _is_gradual(link, before, after, rows, kind, levels)
        if not is_channel or (not (before and after) and _ends_abruptly(link, before, after, rows)):
            stop, start = _edges(link, before, after, rows)
            if kind is _Kind.JUMP or not (before and after) or start - stop > link.window:
                cuts[index] = stop, start

    pieces = [(bursts[first].line, range(cuts[first][1], cuts[last][0])) for first, last in pairwise(sorted(cuts))]
    stretches, foreign = [], 0
    for (line, rows), following in zip(pieces, [*pieces[1:], None], strict=True):
        # What TX goes on to send, unless the next stretch takes it up after a pause in RX.
        stop = _limit(link, _Side(line, Burst(rows, 0)), at_end=True)
        if following:
            skipped = round(following[0].tx_row(following[1].start) - line.tx_row(rows.stop)) % len(link.x)
            stop = min(stop, following[1].start, rows.stop + skipped)
        kind, length = _examine(link, line, range(rows.stop, stop), levels)
        foreign += length * (kind is _Kind.FOREIGN)
        sent = np.count_nonzero(squared(link.pair(rows, line.lag(rows.start))[0]) > QUIET)
        if len(rows) >= link.window and not (kind is _Kind.FOREIGN and sent < min(length, _LONGEST_PREAMBLE)):
            stretches.append((line, rows))
    return Verified(stretches, span, foreign)


def _matching(link: Link, burst: Burst) -> list[Burst]:
    """The burst without the runs of unmatched windows that were too short to be worth leaving the path for."""
    is_lost = ndimage.grey_opening(link.scores(*burst)[:, 0] < link.threshold(FALSE_MATCH), size=2)
    runs = [run for (run,) in ndimage.find_objects(ndimage.label(~is_lost)[0])] or [slice(0, len(is_lost))]
    return [Burst(burst.rows[run.start * link.window : run.stop * link.window], burst.lag) for run in runs]


def _limit(link: Link, side: _Side, at_end: bool) -> int:
    """The row of RX at which the transmission of TX that holds one end of a burst starts or stops."""
    line, (rows, _) = side
    inset, period = min(link.window, len(rows) // 2), len(link.x)
    loops = ceil(line.tx_row(rows.stop - inset) / period) if at_end else floor(line.tx_row(rows.start + inset) / period)
    return min(max(round(line.rx_row(loops * period)), 0), len(link.y))


def _usual_levels(link: Link, bursts: list[Burst]) -> _Levels:
    ends = np.cumsum([len(burst.rows) for burst in bursts])
    levels = []
    for place in np.linspace(0, ends[-1], _PLACES, endpoint=False).astype(int):
        rows, lag = bursts[index := int(np.searchsorted(ends, place, "right"))]
        rows = link.reference(rows[min(place - ends[index], -len(link.reference(rows, False))) :], at_end=False)
        x, y = link.pair(rows, lag, link.fit_filter(rows, lag))
        explained = link.gains(x, y) * x
        sent = squared(link.pair(rows, lag)[0]).mean() + QUIET
        levels.append((squared(explained).mean() / sent, squared(y - explained).mean()))
    gain, noise = np.median(levels, axis=0)
    low, high = np.quantile(levels, [1 / 4, 3 / 4], axis=0)[:, 0]
    return _Levels(gain, noise, low < _STEADY * high)


def _is_gradual(
    link: Link, before: _Side | None, after: _Side | None, gap: range, kind: _Kind, levels: _Levels
) -> bool:
    """Whether the rows beside a gap are nearly as faint, or as noisy. A fade comes gradually, an outage at once."""
    gains, powers = [], []
    for side in filter(None, (before, after)):
        rows = link.reference(side.burst.rows, side is before)
        x, y = link.pair(rows[-2 * link.window :] if side is before else rows[: 2 * link.window], side.burst.lag)
        gains.append(squared(link.gains(x, y) * x).sum() / (squared(x).sum() + QUIET))
        powers.append(squared(y).mean())
    if kind is _Kind.DROWNED:
        return bool(squared(link.y[gap.start : gap.stop]).mean() < 2 * max(powers))
    return bool(max(gains) < _FAINT * levels.gain or (levels.fades and before and after))


def _examine(link: Link, line: Line, rows: range, levels: _Levels) -> tuple[_Kind, int]:
    """What a gap holds, and on how many of its rows TX sends."""
    size = link.window
    rows = rows[: len(rows) // size * size]
    looks = [rows[start:][: _LOOK_WINDOWS * size] for start in range(0, len(rows), _LOOK_WINDOWS * size)]
    bursts = [Burst(look, line.lag(look.start)) for look in looks]
    sent = np.concatenate([[], *(block_sums(squared(link.pair(*burst)[0]), size) / size for burst in bursts)])
    is_sent = sent > _FAINT
    if (count := int(is_sent.sum())) < 2:
        return _Kind.ANSWER, 0
    nearby = np.concatenate([link.scores(*burst, link.reach) for burst in bursts])[is_sent]
    scores, chance = nearby[:, link.reach], size // link.block
    heard = block_sums(squared(link.y[rows.start : rows.stop]), size)[is_sent] / size
    signal = levels.gain * sent[is_sent]

    # Most of the gap must show the match, or the edge of a burst would vouch for it: window by window on another
    # path, summed in power, or summed in phase.
    on_another_path = np.median(nearby.max(axis=1)) > link.threshold(FALSE_MATCH**2 / link.reach)
    in_power = np.median(scores) > link.threshold(_FALSE_ALARM, ceil(count / 2)) / ceil(count / 2)
    whole = [replace(link, window=len(look), block=len(look)).scores(look, lag)[0, 0] for look, lag in bursts]
    in_phase = count > _MAX_OUTAGES and np.quantile(whole, 1 / 2, method="lower") > -np.log(_FALSE_ALARM)
    if on_another_path or in_power or (in_phase and np.median(heard - signal) > 2 * levels.noise):
        return _Kind.ANSWER, count * size
    if np.median(heard - np.maximum(_FAINT * signal, levels.noise / 2)) < levels.noise:
        return _Kind.QUIET, count * size
    expected = np.median(size / link.redundancy * np.minimum(signal / (heard + TINY), 1))
    x, y = link.pair(*bursts[0])
    is_absent = np.median(scores) - chance < _FAINT * expected
    is_absent &= abs(np.vdot(x, y)) ** 2 <= levels.gain * squared(x).sum() ** 2 / 2
    is_sure = count * (chance + expected / 2) > link.threshold(_FALSE_ALARM, count)
    is_sure &= not (levels.fades and count <= _MAX_OUTAGES)  # a brief fade may meet a peak of the noise
    return _Kind.FOREIGN if is_absent and is_sure else _Kind.DROWNED, count * size


def _ends_abruptly(link: Link, before: _Side | None, after: _Side | None, gap: range) -> bool:
    """Whether a steady signal starts late or stops early, by too little to leave whole windows unmatched."""
    (side,) = filter(None, (before, after))
    x, y = link.pair(*side.burst)
    sizes = np.abs(link.gains(x, y))[squared(x) >= squared(x).mean() / 2]
    stop, start = _edges(link, before, after, gap)
    outer = range(stop, gap.stop) if before else range(gap.start, start)
    if len(outer) < _SHORTEST_SILENCE + 4 * link.redundancy or sizes.std() > _FAINT * sizes.mean():
        return False
    x, y = link.pair(outer, side.burst.lag)
    return bool(squared(x).mean() > _FAINT and squared(y).mean() < _FAINT * squared(x * sizes.mean()).mean())


def _edges(link: Link, before: _Side | None, after: _Side | None, gap: range) -> tuple[int, int]:
    """The rows at which the burst before a gap stops and the one after it starts."""
    first = gap.start - min(2 * link.window, len(before.burst.rows) // 2) if before else gap.start
    last = gap.stop + min(2 * link.window, len(after.burst.rows) // 2) if after else gap.stop
    rows, guard = range(first, last), ceil(2 + 2 * link.redundancy)
    stop, start = first, last
    if before:
        ending, _ = _misfit(link, before.burst, rows, at_end=True)
        stop = first + int(np.argmin(np.r_[0, np.cumsum(ending)]))
    if after:
        starting, is_sent = _misfit(link, after.burst, rows, at_end=False)
        start = last - int(np.argmin(np.r_[0, np.cumsum(starting[::-1])]))
        start += max(int(np.argmax(np.r_[is_sent[start - first :], True])) - _LEAD_ROWS, 0)
    if before and after and start < stop:  # both fit, as in a pause or after a slip of a row or two
        shared = slice(start - first, stop - first)
        stop = start = start + int(np.argmin(np.r_[0, np.cumsum(ending[shared] - starting[shared])]))
    # An edge at an end of TX is known exactly. Any other is blurred by the channel's memory.
    if before:
        limit = _limit(link, before, at_end=True)
        stop = min(limit, start) if limit - link.window // 4 <= stop <= limit + link.window else stop - guard
    if after:
        limit = _limit(link, after, at_end=False)
        start = max(limit, stop) if limit - link.window <= start <= limit + link.window // 4 else start + guard
    return stop, start


def _misfit(link: Link, burst: Burst, rows: range, at_end: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each row: the squared error of the burst's filter less the most that a fit leaves, and whether TX sends."""
    inside = link.reference(burst.rows, at_end)
    taps = link.fit_filter(inside, burst.lag)
    x, y = link.pair(inside, burst.lag, taps)
    gains = link.gains(x, y)
    signal = float(squared(gains * x).mean()) + TINY
    noise = float(squared(y - gains * x).mean()) + _MODEL_ERROR * signal
    levels = block_sums(squared(gains * x), min(link.block, len(x)))
    nearest = np.flatnonzero(levels >= _FAINT * levels.mean())[-at_end]
    x, y = link.pair(rows, burst.lag, taps * gains[nearest * link.block])
    # The error at which noise alone, and noise with a wrong signal, are equally likely.
    even = noise * (1 + noise / signal) * np.log1p(signal / noise)
    return squared(y - x).astype(float) - even, squared(x) > _FAINT * signal
