"""Sinusoids that are added whatever was sent: spurs, hum and interfering carriers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dsp.spurs import Stretches, added_lines
from channel_gan.layers.base import Tensor, register
from channel_gan.link.draft import Draft
from channel_gan.link.oscillators import Oscillators
from channel_gan.link.part import Stage, Wave
from channel_gan.link.parts.propagation.retracking import residual_at_receiver, retracked

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# A phase is measured on enough rows to give this prominence, and on at least so many rows and cycles.
CLEAR, LEAST_ROWS, LEAST_CYCLES = 100.0, 1024, 8
# A line whose amplitude varies by more than this share is narrow-band noise, which varies by 0.52.
STEADY = 0.25


@register
class Spurs(Oscillators):
    """Each adds `cos(angle) * amplitudes[0] + sin(angle) * amplitudes[1]` to the real outputs.

    `coherence` gives, for each, the rows over which a capture shows its phase.
    """

    kind, stage = "spurs", Stage.INTERFERENCE

    def __init__(self, coherence: Sequence[int], outputs: int, **kwargs: Any) -> None:
        super().__init__({"coherence": list(coherence), "outputs": outputs}, (len(coherence),), **kwargs)
        self.coherence, self.inverse_memory = np.array(coherence), max(coherence)
        self.amplitudes = self.zeros("amplitudes", 2, len(coherence), outputs)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        return wave.plus(self._tones(*self.phasors(state, wave.signal)))

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        """At the phases that fit best."""
        real, imaginary = (ops.matmul(noise, ops.transpose(self.amplitudes[part])) for part in (0, 1))
        return noise - self._tones(*self.locked_phasors(real, imaginary, self.coherence.tolist())), 0.0

    def _tones(self, cos: Tensor, sin: Tensor) -> Tensor:
        return ops.matmul(cos, self.amplitudes[0]) + ops.matmul(sin, self.amplitudes[1])


def without_spurs(draft: Draft, trainer: Trainer) -> Draft:
    """A gain makes lines out of any that x has, so spurs must beat the hidden states that are found without them."""
    return retracked(draft.without(Spurs.kind), trainer.rng)


def propose_spurs(draft: Draft, trainer: Trainer) -> Draft | None:
    pairs, residual = draft.pairs, residual_at_receiver(draft.without(Spurs.kind))
    left, found = residual, list[tuple[float, np.ndarray, int]]()
    for frequency, prominence in added_lines(residual, pairs.x, pairs.edges):
        coherence = int(max(LEAST_ROWS, CLEAR / prominence, LEAST_CYCLES / min(frequency, 0.5 - frequency)))
        # What is left beside a tone is the wander of its phase.
        if any(abs(frequency - other) < 2 / length for other, _, length in found):
            continue
        stretches = Stretches(pairs.edges, coherence, frequency)
        measured = stretches.measure(left)
        weights = stretches.lengths / len(left)
        powers, directions = np.linalg.eigh(measured.T * weights @ measured.conj())
        mean_size = weights @ np.abs(measured @ directions[:, -1].conj())
        if powers[-1] < (1 + STEADY**2) * mean_size**2:
            found.append((frequency, mean_size * directions[:, -1], coherence))
            left = left - stretches.tone(measured, found[-1][1])
    if not found:
        return None
    frequencies, amplitudes, coherences = (np.array(values) for values in zip(*found, strict=True))
    part = Spurs(coherences.tolist(), residual.shape[1])
    part.tuned(trainer.rng, frequencies=frequencies, amplitudes=np.stack([amplitudes.real, -amplitudes.imag]))
    return retracked(draft.adding(part, (residual - left).astype(np.float32)), trainer.rng)
