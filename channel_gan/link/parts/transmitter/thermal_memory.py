"""A gain that follows the input's recent power, as an amplifier's heat, bias and charge traps make it do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dataset.pairs import Pairs, thin
from channel_gan.dsp.least_squares import solve_normal
from channel_gan.dsp.signals import complex_columns, real_columns
from channel_gan.layers.base import register
from channel_gan.layers.iq import times
from channel_gan.layers.windows import correlate
from channel_gan.link.draft import Draft, best_on_training_rows
from channel_gan.link.evidence import BEYOND_DOUBT, SIGNIFICANT, ladder, mean_and_error, robust_losses
from channel_gan.link.memory import MAX_NONLINEAR_MEMORY, SELECTION_ROWS
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.propagation.filter import Filter, with_filter, without_response
from channel_gan.link.parts.transmitter.network import HEADROOM
from channel_gan.link.parts.transmitter.polynomial import with_polynomial

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

MAX_MEMORY = 1024
MAX_WIDTH = 4
ROWS_PER_LAG = 40
# In nats for each real output. A long memory slows sampling and spoils the start of a sequence, so it has to earn that.
WORTHWHILE = 0.01


@register
class ThermalMemory(Part):
    """Scales the signal by one plus a causal filter on the power of x, which is clipped to ±`limit`.

    If y is complex, so is the gain.
    """

    kind, stage = "thermal_memory", Stage.THERMAL

    def __init__(self, limit: Sequence[float], is_complex: bool, outputs: int, memory: int, **kwargs: Any) -> None:
        settings = {"limit": list(limit), "is_complex": is_complex, "outputs": outputs, "memory": memory}
        super().__init__(settings, **kwargs)
        self.limit, self.is_complex, self.context = np.array(limit, "float32"), is_complex, (memory, 0)
        self.bias, self.taps = self.zeros("bias", outputs), self.zeros("taps", memory + 1, len(limit), outputs)

    def respond(self, wave: Wave) -> Wave:
        # About zero on average, since x is standardised.
        excess_power = ops.square(ops.clip(wave.near(self.context), -self.limit, self.limit)) - 1
        change = correlate(excess_power, self.taps) + self.bias
        y = wave.signal
        return wave.plus(times(y, change[..., 0::2], change[..., 1::2]) if self.is_complex else y * change)


def propose_thermal_memory(draft: Draft, _: Trainer) -> Draft | None:
    """A polynomial mimics the first rows of this memory, so it is fitted beside one with no cross terms, or none."""
    if ThermalMemory.kind in draft or not renew_thermal_memory(draft):
        return None
    linear = with_filter(without_response(draft), draft[Filter.kind].evidence.memories)
    starts = filter(None, [linear, with_polynomial(linear, has_cross_terms=False)])
    best = best_on_training_rows(map(renew_thermal_memory, starts))
    return best and without_response(best)


def renew_thermal_memory(rest: Draft, _: Trainer | None = None) -> Draft | None:
    """By least squares on averages of the input's power over longer and longer spans."""
    pairs, signal = rest.left, rest.signal_before(Stage.THERMAL)
    top = min(rest.memory or MAX_MEMORY, MAX_MEMORY, pairs.longest_memory, len(pairs.x) // ROWS_PER_LAG)
    train, held_out = (thin(rows, SELECTION_ROWS) for rows in pairs.rows(top, 0))
    if top <= MAX_NONLINEAR_MEMORY or max(pairs.x.shape[1], pairs.y.shape[1]) > MAX_WIDTH or len(held_out) < 2:
        return None
    spans = np.array(ladder(top)[1:])
    (design, target), (held_design, held_target) = _regressions(pairs, signal, spans, train, held_out)
    gram, moments = design.conj().mT @ design, design.conj().mT @ target

    def weights(memory: int) -> np.ndarray:
        used = 1 + np.sum(spans <= memory) * pairs.x.shape[1]
        return solve_normal(gram[:, :used, :used], moments[:, :used], 1e-6 * len(train))

    def losses(memory: int) -> np.ndarray:
        own = weights(memory)
        return robust_losses(real_columns((held_design[..., : own.shape[1]] @ own - held_target)[..., 0].T))

    # What the shortest of these explains is for the polynomial and the networks.
    memories = spans[spans >= MAX_NONLINEAR_MEMORY].tolist()
    by_memory = np.array([losses(memory) for memory in memories]) / pairs.y.shape[1]
    excess = by_memory - by_memory[by_memory.mean(axis=1).argmin()]
    gain, error = mean_and_error(excess[0])
    if gain < max(WORTHWHILE, min(SIGNIFICANT * error, BEYOND_DOUBT)) and ThermalMemory.kind not in rest.forced:
        return None
    memory = memories[np.argmax(excess.mean(axis=1) < WORTHWHILE / 5)]
    own, spans = weights(memory), spans[spans <= memory]
    ramps = np.maximum(spans - np.arange(memory, -1, -1)[:, None], 0) / spans**1.5
    taps = (ramps @ own[:, 1:].reshape(len(own), len(spans), -1)).reshape(len(own), -1)
    part = ThermalMemory(
        (HEADROOM * np.abs(pairs.x).max(axis=0)).tolist(), pairs.y_layout.is_complex, len(signal.T), memory
    )
    part.holding(bias=real_columns(own[:, 0].T)[0], taps=real_columns(taps.T).reshape(part.taps.shape))
    return rest.adding_response(part)


def _regressions(
    pairs: Pairs, signal: np.ndarray, spans: np.ndarray, *row_sets: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each set of rows: regressors (outputs, rows, 1 + spans × width of x) and the residual (outputs, rows, 1).

    The first is the signal. Each other is the signal times past power, weighted by a ramp that ends with its span.
    """
    once = np.cumsum(np.square(pairs.x) - 1, axis=0, dtype=float)
    twice = np.cumsum(once, axis=0) - once

    def regression(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        now, length = rows[:, None], spans[:, None]
        averages = (length * once[now] - twice[now] + twice[now - spans]) / length**1.5
        tables = (
            complex_columns(table[rows]) if pairs.y_layout.is_complex else table[rows] for table in (signal, pairs.y)
        )
        mean, residual = (table.T[..., None] for table in tables)
        return mean * np.column_stack([np.ones(len(rows)), averages.reshape(len(rows), -1)]), residual

    return [regression(rows) for rows in row_sets]
