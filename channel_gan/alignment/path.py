"""The one best path through the delays: windows propose lags, and the Viterbi algorithm chooses among them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby

import numpy as np

from channel_gan.alignment.columns import block_sums, squared
from channel_gan.alignment.link import FALSE_MATCH, TIE, Burst, Link

_JUMP_COST = 20  # nats: about what it takes to name one lag of many, and to be sure of it
_PROPOSAL_GAIN = 3  # nats by which a window must prefer another lag to the one being followed
_FALSE_PROPOSAL = 1e-5  # of one search
_COPY = 0.95  # the squared correlation of two pieces of TX that differ only in their surroundings
_LIFETIME = 16  # windows on either side of a proposal in which its lag competes
_BATCH_ROWS = 1 << 14  # few enough that drift cannot carry the delay out of reach
_SEARCH_BUDGET = 1 << 22  # lags tried in all, if every window were lost. A short capture is searched in full.
_PATIENCE, _STRIDE = 16, 8  # after this many lost windows, only one in `_STRIDE` of the quiet ones is searched


def best_path(link: Link, anchor: Burst) -> list[Burst]:
    """The runs of windows that match TX, in time order, each at one lag."""
    count = len(link.y) // link.window
    first = min((anchor.rows.start + anchor.rows.stop) // 2 // link.window, count - 1)
    proposed: dict[int, list[range]] = defaultdict(list)
    proposals = (_proposals(link, windows, anchor.lag) for windows in (range(first, count), range(first, -1, -1)))
    for lag, start, stop in sorted(chain(*proposals)):
        spans, span = proposed[lag], range(max(start - _LIFETIME, 0), min(stop + _LIFETIME, count))
        if spans and span.start <= spans[-1].stop:
            span = range(spans[-1].start, max(spans.pop().stop, span.stop))
        spans.append(span)

    rewards: list[dict[int, float]] = [{} for _ in range(count)]
    for lag, spans in proposed.items():
        for span in spans:
            scores = link.scores(range(span.start * link.window, span.stop * link.window), lag)[:, 0]
            for index, reward in zip(span, (scores - link.threshold(FALSE_MATCH)).tolist(), strict=True):
                rewards[index][lag] = reward
    bursts: list[Burst] = []
    for chosen, run in groupby(enumerate(_viterbi(rewards)), key=lambda step: step[1]):
        indices = [index for index, _ in run]
        if chosen is not None and len(indices) > 1:
            bursts.append(Burst(range(indices[0] * link.window, (indices[-1] + 1) * link.window), chosen))
            if len(bursts) > 1 and bursts[-2].rows.stop == bursts[-1].rows.start:
                bursts[-2:] = _joined(link, *bursts[-2:])
    return bursts


def _joined(link: Link, before: Burst, after: Burst) -> list[Burst]:
    """Two bursts as one, if the shorter holds what the longer's lag gives too, as another packet's preamble does."""
    shorter, longer = sorted((before, after), key=lambda burst: len(burst.rows))
    own, other = (link.pair(shorter.rows, burst.lag)[0] for burst in (shorter, longer))
    is_copy = abs(np.vdot(own, other)) ** 2 > _COPY * squared(own).sum() * squared(other).sum()
    if is_copy and abs(before.lag - after.lag) > link.reach:
        return [Burst(range(before.rows.start, after.rows.stop), longer.lag)]
    return [before, after]


def _proposals(link: Link, windows: range, lag: int) -> Iterator[tuple[int, int, int]]:
    """Lags worth trying, each with the windows (start, stop) that suggest it. `windows` may run backwards."""
    size, reach = link.window, link.reach
    loudness = block_sums(squared(link.y), size)
    is_loud = loudness > 2 * np.quantile(loudness, 0.1)
    needed = link.threshold(_FALSE_PROPOSAL / reach)
    last, tx_row, batch = windows[0], windows[0] * size - lag, 1  # the last window that matched, and what it held
    yield lag, last, last + 1
    while windows:
        taken = windows[:batch]
        scores = link.scores(range(min(taken) * size, (max(taken) + 1) * size), lag, reach)[:: windows.step]
        peaks = scores.max(axis=1)
        lags = lag + np.where(peaks > scores[:, reach] + _PROPOSAL_GAIN, scores.argmax(axis=1) - reach, 0)
        done, batch = len(taken), min(2 * batch, max(_BATCH_ROWS // size, 1))
        for place, (index, found, peak) in enumerate(zip(taken, lags.tolist(), peaks.tolist(), strict=True)):
            lost = abs(index - last)
            if peak < needed:
                if lost > _PATIENCE and lost % _STRIDE and not is_loud[index]:
                    continue
                # Every 2nd search is twice as wide, every 4th four times, and so on: the cost stays near linear.
                width = max(_STRIDE * size, _SEARCH_BUDGET // len(loudness)) * max(lost & -lost, 1)
                if (found := _search(link, index, index * size - tx_row, width)) is None:
                    continue
                done, batch = place + 1, 1
            yield found, min(index, last), max(index, last) + 1
            last, tx_row, lag = index, index * size - found, found
            if peak < needed:
                break
        windows = windows[done:]


def _search(link: Link, index: int, lag: int, reach: int) -> int | None:
    """The lag at which one window matches. Of equal matches, as in a loop, the nearest to `lag` wins."""
    reach = min(reach, len(link.x) // 2 + 1 if link.is_cyclic else len(link.x))
    scores = link.scores(range(index * link.window, (index + 1) * link.window), lag, reach)[0]
    if scores.max() < link.threshold(_FALSE_PROPOSAL / reach):
        return None
    offsets = np.flatnonzero(scores >= TIE * scores.max()) - reach
    return lag + int(offsets[np.argmin(np.abs(offsets))])


def _viterbi(rewards: list[dict[int, float]]) -> list[int | None]:
    """The lag of each window, or None for no match, that gathers the most reward less the cost of its jumps."""
    totals: dict[int | None, float] = {None: 0.0}
    leaders, entered = [], []
    for offered in rewards:
        leader = max(totals, key=totals.__getitem__)
        fresh = totals[leader] - _JUMP_COST
        entered.append({lag for lag in offered if totals.get(lag, -np.inf) < fresh})
        totals = {None: totals[leader]} | {lag: max(totals.get(lag, fresh), fresh) + offered[lag] for lag in offered}
        leaders.append(leader)
    path = [max(totals, key=totals.__getitem__)]
    for leader, new in zip(leaders[:0:-1], entered[:0:-1], strict=True):
        path.append(leader if path[-1] is None or path[-1] in new else path[-1])
    return path[::-1]
