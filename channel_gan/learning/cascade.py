"""Finds distortion between two filters, and grows its model for as long as held-out rows gain."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np

from channel_gan.dataset.pairs import MAX_MEMORY, Pairs
from channel_gan.layers.cascade import STEPS, Cascade
from channel_gan.learning.evidence import is_gain, soften
from channel_gan.learning.projection import Branches, Projection
from channel_gan.learning.regression import MAX_FEATURES, most_unknowns

MAX_WIDTH = 8
MAX_BRANCHES = 4
MAX_UNKNOWNS = 600
SHORT_REACH = 3
SEARCH_ROWS, ROWS_PER_LAG = 12_000, 50
FINAL_VALUES = 100_000
TRIAL_STEPS, FULL_STEPS = 4, 12
# In nats for each real output on a row, which is about 0.1 dB. A smaller gain does not repay slower sampling.
WORTHWHILE = 0.012


def learn_cascade(pairs: Pairs, residual: np.ndarray, reach: int, memory: int | None) -> Cascade | None:
    """None unless a cascade, beside a linear filter of this `reach`, leaves less than `residual`.

    `memory` bounds the reach of its two filters together; None searches.
    """
    if not reach or max(pairs.x.shape[1], pairs.y.shape[1]) > MAX_WIDTH:
        return None
    few = pairs.excerpt(SEARCH_ROWS + ROWS_PER_LAG * reach)
    limit = min(memory or 2 * MAX_MEMORY, few.longest_reach)

    def fits(branches: Branches) -> bool:
        features = (2 * branches.reach_after + 1) * branches.before.shape[-1]
        return (
            branches.reach <= limit
            and branches.unknowns <= MAX_UNKNOWNS
            and features <= MAX_FEATURES
            and features + branches.unknowns <= most_unknowns(few)
        )

    def trial(branches: Branches) -> Projection:
        return Projection(few, reach, branches).descend(TRIAL_STEPS)

    linear = Projection(few, reach, Branches(np.zeros((1, few.x.shape[1], 1)), np.zeros((1, 1, STEPS)), 0))
    best = min(map(trial, filter(fits, _starts(linear, limit))), key=lambda start: start.power, default=None)
    if not best or not _beats(best, linear):
        return None
    best, failures = best.descend(FULL_STEPS), 0
    for grow in cycle(GROWTHS):
        larger = grow(best.branches)
        if larger and fits(larger) and _beats(grown := trial(larger), best):
            best, failures = grown.descend(FULL_STEPS), 0
        elif (failures := failures + 1) == len(GROWTHS):
            break
    most = max(len(few.x), FINAL_VALUES // pairs.y.shape[1])
    many = pairs.excerpt(most)
    best = Projection(many, reach, best.branches).descend(TRIAL_STEPS)
    held_out = many.rows(best.reach)[1]
    rival = replace(pairs, y=residual).excerpt(most).y
    return best.layer() if _is_less(best.errors(held_out), rival[held_out]) else None


def _starts(linear: Projection, limit: int) -> Iterator[Branches]:
    """The linear filter's memory placed after the curves, and then before them."""
    pairs, reach = linear.pairs, linear.reach
    width, short = pairs.x.shape[1], max(0, min(SHORT_REACH, limit - reach))
    # An even number of real columns may be I/Q pairs.
    for parts in [2] if pairs.are_complex else [1] if width % 2 or pairs.y.shape[1] % 2 else [1, 2]:
        for before, reach_after in (_widened(np.eye(width)[None], short), reach), (linear.taps, short):
            curves = np.zeros((before.shape[-1] // parts, parts, STEPS))
            # A real curve starts with an even and an odd part, so that either kind of distortion gives a slope.
            position = np.linspace(-1, 1, STEPS)
            curves[:, 0] = (1 + position) / 4 if parts == 2 else (position + position**2) / 2
            levels = np.linalg.norm(Projection(pairs, reach, Branches(before, curves, 0)).u, axis=1)
            yield Branches(before / np.repeat(np.quantile(levels, 0.9995, axis=1) + 1e-6, parts), curves, reach_after)


def _longer_after(branches: Branches) -> Branches:
    return branches._replace(reach_after=max(1, 2 * branches.reach_after))


def _longer_before(branches: Branches) -> Branches:
    return branches._replace(before=_widened(branches.before, max(1, len(branches.before) - 1)))


def _doubled(branches: Branches) -> Branches | None:
    """Each branch beside a copy half a row later: an amplifier also acts between the rows that were recorded."""
    before, curves, reach_after = branches
    if len(curves) >= MAX_BRANCHES:
        return None
    later = (before + np.roll(before, 1, axis=0)) / 2
    return Branches(np.concatenate([before, later], axis=-1), np.concatenate([curves, curves]), reach_after)


GROWTHS = (_longer_after, _longer_before, _doubled)


def _widened(taps: np.ndarray, reach: int) -> np.ndarray:
    return np.pad(taps, [(reach - len(taps) // 2,) * 2, (0, 0), (0, 0)])


def _beats(new: Projection, old: Projection) -> bool:
    held_out = new.pairs.rows(new.reach)[1]
    return len(held_out) > 1 and _is_less(new.errors(held_out), old.errors(held_out))


def _is_less(errors: np.ndarray, rival: np.ndarray) -> bool:
    power = 2 * np.square(errors).mean(axis=0) + 1e-10
    gains = (soften(np.square(rival) / power) - soften(np.square(errors) / power)).mean(axis=1)
    return bool(is_gain(gains, 2.0) and gains.mean() > WORTHWHILE)
