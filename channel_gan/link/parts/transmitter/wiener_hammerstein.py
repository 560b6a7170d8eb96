"""Distortion that arises between two filters, as when an amplifier follows pulse shaping and precedes multipath."""

from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import Pairs
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.windows import correlate, to_columns, to_sequences
from channel_gan.link.draft import Draft
from channel_gan.link.evidence import is_gain, robust_losses
from channel_gan.link.memory import MAX_FILTER_MEMORY, MAX_REGRESSORS, find_memory
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.propagation.filter import Filter, with_filter
from channel_gan.link.parts.transmitter.curves import TERMS, apply_curves, peak_scale
from channel_gan.link.parts.transmitter.polynomial import MemoryPolynomial
from channel_gan.link.parts.transmitter.projection import Branches, Projection

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

MAX_WIDTH = 8
MAX_BRANCHES = 4
MAX_UNKNOWNS = 600
SHORT_MEMORY = 3
SEARCH_ROWS, ROWS_PER_LAG = 12_000, 50
FINAL_VALUES = 100_000
TRIAL_STEPS, FULL_STEPS = 4, 12
# In nats for each real output on a row, which is about 0.1 dB. A smaller gain does not repay slower sampling.
WORTHWHILE = 0.012


@register
class WienerHammerstein(Part):
    """The sum of branches that are each a filter, a curve and another filter. Memories count rows on each side."""

    kind, stage = "wiener_hammerstein", Stage.RESPONSE

    def __init__(
        self, inputs: int, outputs: int, curves: list[int], memory_before: int, memory_after: int, **kwargs: Any
    ) -> None:
        """`curves` is their shape: branches, 2 for I and Q or else 1, and steps."""
        settings = {"inputs": inputs, "outputs": outputs, "curves": list(curves)}
        super().__init__({**settings, "memory_before": memory_before, "memory_after": memory_after}, **kwargs)
        memory, inner = memory_before + memory_after, curves[0] * curves[1]
        self.context = memory, memory
        self.before = self.zeros("before", 2 * memory_before + 1, inputs, inner)
        self.curves = self.zeros("curves", *curves)
        self.after = self.zeros("after", 2 * memory_after + 1, inner, outputs)

    @classmethod
    def of(cls, before: np.ndarray, curves: np.ndarray, after: np.ndarray) -> WienerHammerstein:
        part = cls(before.shape[1], after.shape[2], list(curves.shape), len(before) // 2, len(after) // 2)
        return part.holding(before=before, curves=curves, after=after)

    def respond(self, wave: Wave) -> Wave:
        return wave.plus(self.distortion(wave.near(self.context)))

    def distortion(self, x: Tensor) -> Tensor:
        u = correlate(x, self.before)
        branches, parts, _ = self.curves.shape
        distorted = apply_curves(ops.reshape(to_columns(u), (branches, parts, -1)), self.curves, ops)
        return correlate(to_sequences(ops.reshape(distorted, (branches * parts, -1)), u), self.after)


def propose_wiener_hammerstein(draft: Draft, _: Trainer) -> Draft | None:
    """In place of the polynomial. Its size grows for as long as held-out rows gain."""
    rest = draft.without(Filter.kind, MemoryPolynomial.kind, WienerHammerstein.kind)
    pairs, memory = rest.left, draft[Filter.kind].evidence.memories.linear
    # A user's memory that is longer than the filter needs leaves room for both filters of a branch.
    memory = min(memory, find_memory(pairs, None).linear) if draft.memory else memory
    is_forced = WienerHammerstein.kind in draft.forced
    if max(pairs.x.shape[1], pairs.y.shape[1]) > MAX_WIDTH or not (is_forced or (memory and _is_distorted(draft))):
        return None
    if not (best := _grow(pairs.excerpt(SEARCH_ROWS + ROWS_PER_LAG * memory), memory, draft.memory, is_forced)):
        return None
    many = pairs.excerpt(max(len(best.pairs.x), FINAL_VALUES // pairs.y.shape[1]))
    best = Projection(many, memory, best.branches).descend(TRIAL_STEPS).under_priors()
    # The distortion hid weak taps, so the filter's memory is chosen again.
    return with_filter(rest.adding_response(WienerHammerstein.of(*best.branches[:2], best.after)))


def _is_distorted(draft: Draft) -> bool:
    """Whether there is a nonlinearity before the filter, which a polynomial shows, or after it."""
    if MemoryPolynomial.kind in draft:
        return True
    rows = draft.left.rows()[0][:FINAL_VALUES]
    signal, residual = draft.signal[rows], draft.left.y[rows]
    power = np.square(signal).mean(axis=1, keepdims=True)
    terms = np.hstack([signal * power, signal**3, signal**2])
    terms = terms - np.c_[signal, np.ones(len(rows))] @ np.linalg.lstsq(np.c_[signal, np.ones(len(rows))], terms)[0]
    # Standard errors of each correlation. Chance stays well under five.
    return bool(np.max(np.abs(terms.T @ residual) / np.sqrt(np.square(terms).T @ np.square(residual) + 1e-30)) > 5)


def _grow(pairs: Pairs, memory: int, limit: int | None, is_forced: bool) -> Projection | None:
    most_memory = min(limit or 2 * MAX_FILTER_MEMORY, pairs.longest_memory)

    def fits(branches: Branches) -> bool:
        regressors, unknowns = (2 * branches.memory_after + 1) * branches.before.shape[-1], len(branches.unknowns)
        is_small = unknowns <= MAX_UNKNOWNS and regressors <= MAX_REGRESSORS
        return is_small and branches.memory <= most_memory and regressors + unknowns <= pairs.most_unknowns

    def trial(branches: Branches) -> Projection:
        return Projection(pairs, memory, branches).descend(TRIAL_STEPS)

    linear = Projection(pairs, memory, Branches(np.zeros((1, pairs.x.shape[1], 1)), np.zeros((1, 1, TERMS)), 0))
    best = min(map(trial, filter(fits, _starts(linear, most_memory))), key=lambda start: start.power, default=None)
    if not best or not (is_forced or _beats(best, linear)):
        return None
    best, failures = best.descend(FULL_STEPS), 0
    for grow in cycle(GROWTHS):
        larger = grow(best.branches)
        if larger and fits(larger) and _beats(grown := trial(larger), best):
            best, failures = grown.descend(FULL_STEPS), 0
        elif (failures := failures + 1) == len(GROWTHS):
            break
    return best


def _starts(linear: Projection, limit: int) -> Iterator[Branches]:
    """The linear filter's memory placed after the curves, and then before them."""
    pairs, memory = linear.pairs, linear.memory
    width, short = pairs.x.shape[1], max(0, min(SHORT_MEMORY, limit - memory))
    # An even number of real columns may be I/Q pairs.
    for parts in [2] if pairs.are_complex else [1] if width % 2 or pairs.y.shape[1] % 2 else [1, 2]:
        for before, memory_after in (_widened(np.eye(width)[None], short), memory), (linear.taps, short):
            curves = np.zeros((before.shape[-1] // parts, parts, TERMS))
            # A real curve starts with an even and an odd part, so that either kind of distortion gives a slope.
            position = np.linspace(-1, 1, TERMS)
            curves[:, 0] = (1 + position) / 4 if parts == 2 else (position + position**2) / 2
            scale = peak_scale(Projection(pairs, memory, Branches(before, curves, 0)).u)
            start = Branches(before * np.repeat(scale, parts), curves, memory_after)
            yield Projection(pairs, memory, start).without_mean_gain()


def _longer_after(branches: Branches) -> Branches:
    return branches._replace(memory_after=max(1, 2 * branches.memory_after))


def _longer_before(branches: Branches) -> Branches:
    return branches._replace(before=_widened(branches.before, max(1, len(branches.before) - 1)))


def _doubled(branches: Branches) -> Branches | None:
    """Each branch beside a copy half a row later: an amplifier also acts between the rows that were recorded."""
    before, curves, memory_after = branches
    if len(curves) >= MAX_BRANCHES:
        return None
    later = (before + np.roll(before, 1, axis=0)) / 2
    return Branches(np.concatenate([before, later], axis=-1), np.concatenate([curves, curves]), memory_after)


GROWTHS = (_longer_after, _longer_before, _doubled)


def _widened(taps: np.ndarray, memory: int) -> np.ndarray:
    return np.pad(taps, [(memory - len(taps) // 2,) * 2, (0, 0), (0, 0)])


def _beats(new: Projection, old: Projection) -> bool:
    if len(held_out := new.pairs.rows(new.memory)[1]) < 2:
        return False
    gains = (robust_losses(old.errors(held_out)) - robust_losses(new.errors(held_out))) / new.pairs.y.shape[1]
    return bool(is_gain(gains, 2.0) and gains.mean() > WORTHWHILE)
