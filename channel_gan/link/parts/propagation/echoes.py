"""Echoes beyond the filter, over thousands of rows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from channel_gan.dsp.long_filter import MAX_LAG, LongFilter, fit_long_filter
from channel_gan.dsp.signals import real_kernel
from channel_gan.layers.base import register
from channel_gan.layers.windows import correlate, crop
from channel_gan.link.draft import Draft, best_on_training_rows
from channel_gan.link.part import Context, Part, Stage, Wave
from channel_gan.link.parts.propagation.filter import Filter, with_filter

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# In all, over every pair of an input and an output.
MAX_WEIGHTS = 1 << 18
# Least squares adds about a third to the noise at this many rows for each tap, which is still better than no echo.
ROWS_PER_TAP = 4


@register
class Echoes(Part):
    """A long filter on x or, if it follows an amplifier and so `echoes_signal`, on the signal so far."""

    kind, stage = "echoes", Stage.ECHOES

    def __init__(self, inputs: int, outputs: int, window: Context, echoes_signal: bool, **kwargs: Any) -> None:
        settings = {"inputs": inputs, "outputs": outputs, "window": list(window), "echoes_signal": echoes_signal}
        super().__init__(settings, **kwargs)
        self.window = window[0], window[1]
        self.context, self.signal_memory = ((0, 0), window[0]) if echoes_signal else (self.window, 0)
        self.taps = self.zeros("taps", sum(window) + 1, inputs, outputs)

    def respond(self, wave: Wave) -> Wave:
        if not self.signal_memory:
            return wave.plus(correlate(wave.near(self.context), self.taps))
        signal = crop(wave.signal, self.signal_memory, 0) + correlate(crop(wave.signal, 0, -self.window[1]), self.taps)
        return replace(wave, signal=signal, margin=(wave.margin[0] + self.signal_memory, wave.margin[1]))


def propose_echoes(draft: Draft, _: Trainer) -> Draft | None:
    rest = draft.without(Echoes.kind)
    before, after = rest[Filter.kind].part.context
    near = range(min(-after, 0), max(before, 0) + 1)
    proposals = []
    if found := _fit(rest, rest.pairs.x, near):
        # What it found near the main path is the filter's, which has priors for it.
        proposals.append(_adding(rest, found, ~np.isin(found.lags, near), False))
    has_distortion = sum(finding.part.stage < Stage.ECHOES for finding in rest.findings.values()) > 1
    if has_distortion and proposals and (found := _fit(rest, rest.signal, range(1))):
        proposals.append(_adding(rest, found, found.lags > 0, True))
    return best_on_training_rows(proposals)


def _fit(draft: Draft, source: np.ndarray, near: range) -> LongFilter | None:
    pairs = draft.left
    # In a loop, an echo is the same as one that comes a whole period sooner.
    limit = min(draft.memory or MAX_LAG, pairs.loop.period // 2 if pairs.loop else MAX_LAG)
    limit = min(limit, 2 * pairs.longest_memory, MAX_WEIGHTS // (source.shape[1] * pairs.y.shape[1]))
    most = pairs.most_unknowns if pairs.loop else len(source) // ROWS_PER_TAP
    used = pairs.usable & ~pairs.is_held_out
    return fit_long_filter(pairs.natural(source), pairs.natural(pairs.y), used, pairs.edges, limit, near, most)


def _adding(draft: Draft, found: LongFilter, kept: np.ndarray, echoes_signal: bool) -> Draft | None:
    if not kept.any():
        return None
    lags = found.lags[kept]
    taps = real_kernel(LongFilter(lags, found.taps[kept]).oldest_first())
    draft = draft.adding_response(
        Echoes(taps.shape[1], taps.shape[2], (int(lags[-1]), -int(lags[0])), echoes_signal).holding(taps=taps)
    )
    return draft if echoes_signal else with_filter(draft, draft[Filter.kind].evidence.memories)
