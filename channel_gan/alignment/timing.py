"""From bursts at whole lags to straight lines: one clock drift, and a new delay after each true jump."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from channel_gan.alignment.link import FALSE_MATCH, HALF_FILTER, Burst, Link, cut_at_pauses
from channel_gan.alignment.trend import steady_slope

SIGNIFICANT = 6  # standard errors
_NEGLIGIBLE_DRIFT_ROWS, _NEGLIGIBLE_JUMP_ROWS = 0.005, 0.05
_SPANS, _SPAN_ROWS, _MOST_SPANS = 64, 1024, 512  # the delay is measured on about this many spans of at most these rows
_SAME_SHAPE = 0.85  # of what a burst's own filter explains; unrelated responses of a few paths seldom reach it
_FILTER_ROWS = 2048


@dataclass(frozen=True)
class Line:
    """RX's row m answers TX's row m - (offset + slope·m), in and between `bursts`. `error` is that of `offset`."""

    bursts: list[Burst]
    offset: float
    slope: float
    error: float

    def tx_row(self, rx_row: float) -> float:
        return rx_row * (1 - self.slope) - self.offset

    def rx_row(self, tx_row: float) -> float:
        return (tx_row + self.offset) / (1 - self.slope)

    def lag(self, rx_row: float) -> int:
        return round(self.offset + self.slope * rx_row)


def fit_lines(link: Link, path: list[Burst], is_silent: np.ndarray) -> list[Line]:
    """The lines, in time order, along which the strongest path arrives. `is_silent` marks TX's pauses."""
    bursts = _packets(link, path, is_silent)
    longest = max(bursts, key=lambda burst: len(burst.rows))
    middle = longest.rows[link.window // 2 : -link.window // 2][: max(_FILTER_ROWS, 4 * link.window)]
    # Against the filtered x, multipath neither biases a delay nor adds noise to it.
    taps = link.fit_filter(middle, longest.lag)
    to_strongest = link.delay(middle, longest.lag, None).rows - link.delay(middle, longest.lag, taps).rows
    total = sum(len(burst.rows) for burst in bursts)
    span = max(2 * link.window, min(total // _SPANS, _SPAN_ROWS))
    tracks = [_track(link, burst, taps, span, 1 + total // (span * _MOST_SPANS)) for burst in bursts]

    jumps, steps = _jumps(link, bursts, _drift(tracks))
    groups = np.split(np.arange(len(bursts)), np.flatnonzero(jumps) + 1)
    joined = [np.hstack([tracks[index] for index in group]) for group in groups]
    slope = _drift(joined)
    offsets = np.array(
        [
            np.quantile(delays - slope * rows, 0.5, weights=errors**-2, method="inverted_cdf")
            for rows, delays, errors, _ in joined
        ]
    )
    # Where paths fade on their own, one filter locks on to any of them. Then each jump is taken as it was measured.
    steps = np.where(np.isnan(steps[jumps]), np.diff(offsets), steps[jumps])
    closeness = [np.median(track[3]) for track in joined]
    if min(closeness) < _SAME_SHAPE * max(closeness) and np.abs(steps - np.diff(offsets)).max() > 1 / 2:
        offsets = offsets[0] + np.r_[0, np.cumsum(np.round(steps))]
    return [
        Line([bursts[index] for index in group], offset + to_strongest, slope, float(np.sum(track[2] ** -2)) ** -0.5)
        for group, offset, track in zip(groups, offsets.tolist(), joined, strict=True)
    ]


def _packets(link: Link, path: list[Burst], is_silent: np.ndarray) -> list[Burst]:
    """The path cut at TX's pauses, after which the delay may differ by a fraction of a row."""
    bursts: list[Burst] = []
    for rows, lag in path:
        if bursts and link.is_cyclic:  # lags a whole loop apart are the same
            lag += round((bursts[-1].lag - lag) / len(link.x)) * len(link.x)
        silent = is_silent.take(np.arange(rows.start, rows.stop) - lag, mode="wrap")
        bursts += [Burst(part, lag) for part in cut_at_pauses(rows, silent, 2 * link.window)]
    return bursts


def _track(link: Link, burst: Burst, taps: np.ndarray, span: int, stride: int) -> np.ndarray:
    """The middle rows, delays, standard errors and closeness of a burst's spans, as (4, spans)."""
    inset = min(link.window, len(burst.rows) // 4)
    edges = np.linspace(burst.rows.start + inset, burst.rows.stop - inset, max(len(burst.rows) // span, 1) + 1)
    spans = [range(start, stop) for start, stop in pairwise(edges.astype(int).tolist())][::stride]
    points = [((rows.start + rows.stop - 1) / 2, *link.delay(rows, burst.lag, taps)) for rows in spans]
    return np.maximum(points, [-np.inf, -np.inf, _NEGLIGIBLE_DRIFT_ROWS**2, 0]).T


def _drift(tracks: list[np.ndarray]) -> float:
    """The slope that the tracks share, or 0 if chance explains it."""
    usual = np.median(np.hstack(tracks)[2])
    trusted = [track[:2, track[2] <= SIGNIFICANT * usual] for track in tracks]
    centred = [track - track.mean(axis=1, keepdims=True) for track in trusted if track.shape[1] > 1]
    if not centred:
        return 0.0
    # Pooled in order of time within the track, several short tracks test the drift as one long one would.
    times, delays = np.hstack(centred)
    order = np.argsort(times)
    slope, is_drift = steady_slope(times[order], delays[order])
    return slope if is_drift and abs(slope) * np.ptp(times) > max(_NEGLIGIBLE_DRIFT_ROWS, 2 * usual) else 0.0


def _jumps(link: Link, bursts: list[Burst], slope: float) -> tuple[np.ndarray, np.ndarray]:
    """Whether the delay jumps after each burst but the last, and by how much. That is NaN if the response changes too.

    The lag also changes with drift, and when fading paths take turns as the strongest. Only in a jump does the whole
    response move, so the filter from before the change is slid along the rows after it.
    """
    echoes, moved, reshaped = np.zeros((3, len(bursts) - 1), bool)
    sizes, steps = np.full((2, len(bursts) - 1), np.nan)
    for index, (before, after) in enumerate(pairwise(bursts)):
        tail, head = link.reference(before.rows, at_end=True), link.reference(after.rows, at_end=False)
        expected = before.lag + slope * (head.start + head.stop - tail.start - tail.stop) / 2
        sizes[index] = abs(after.lag - expected)
        if sizes[index] > HALF_FILTER:
            echoes[index] = _is_also_heard(link, before, after.lag, True) and _is_also_heard(
                link, after, before.lag, False
            )
        if not echoes[index]:
            found = link.delay(head, after.lag, link.fit_filter(tail, before.lag))
            moved[index] = abs(found.rows - expected) > max(_NEGLIGIBLE_JUMP_ROWS, SIGNIFICANT * found.error)
        if moved[index]:
            own = link.delay(head, after.lag, taps := link.fit_filter(head, after.lag)).closeness
            overfit = (1 - own) * min(len(taps) / len(head), 1 / 2)  # a filter fits some noise on its own rows
            reshaped[index] = found.closeness < _SAME_SHAPE * (own - overfit)
            steps[index] = np.nan if reshaped[index] else found.rows - expected
    reshaped &= sizes <= link.reach
    jumps = moved | (sizes > link.reach) & ~echoes
    # Where paths fade on their own, some changes look like jumps by chance. None within their spread is believed.
    spread = sizes[echoes].max(initial=link.reach) + 1
    is_selective = 2 * (reshaped | echoes).sum() >= ((jumps | echoes) & (sizes < spread)).sum()
    return jumps & (sizes >= spread) if is_selective and (reshaped | echoes).any() else jumps, steps


def _is_also_heard(link: Link, burst: Burst, lag: int, at_end: bool) -> bool:
    """Whether a second path arrives at `lag`, in what the burst's own filter leaves at one of its ends."""
    rows = link.reference(burst.rows, at_end)
    x, y = link.pair(rows, burst.lag, link.fit_filter(rows, burst.lag))
    scores = replace(link, y=y - link.gains(x, y) * x).scores(range(len(rows)), lag - rows.start)
    return len(scores) > 2 and bool(np.median(scores) > link.threshold(FALSE_MATCH**2))
