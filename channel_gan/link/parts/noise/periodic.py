"""Noise whose level repeats, as it does with the mains on a power line."""

from dataclasses import replace
from typing import Any

import numpy as np
from keras import ops

from channel_gan.dsp.least_squares import least_squares
from channel_gan.dsp.spurs import added_lines
from channel_gan.layers.base import Tensor, register
from channel_gan.link.draft import Draft
from channel_gan.link.oscillators import Oscillators
from channel_gan.link.part import Stage, Wave

HARMONICS, LOCKED_PERIODS, LEAST_ROWS = 24, 16, 8192


@register
class PeriodicNoise(Oscillators):
    kind, stage = "periodic_noise", Stage.NOISE

    def __init__(self, coherence: int, **kwargs: Any) -> None:
        super().__init__({"coherence": coherence}, shape=(1,), **kwargs)
        self.inverse_memory, self.log_level = coherence, self.zeros("log_level", 2 * HARMONICS, 1)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        series = harmonics(*self.phasors(state, wave.noise))
        return replace(wave, noise=wave.noise * ops.exp(ops.matmul(series, self.log_level)))

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        log_level = ops.matmul(self.series_in(log_size(noise)), self.log_level)
        return noise * ops.exp(-log_level), noise.shape[-1] * log_level[..., 0]

    def series_in(self, size: Tensor) -> Tensor:
        return harmonics(*self.locked_phasors(size, 0 * size, [self.inverse_memory]))


def harmonics(cos: Tensor, sin: Tensor) -> Tensor:
    series = [cos, sin]
    while len(series) < 2 * HARMONICS:
        series += [series[-2] * cos - series[-1] * sin, series[-1] * cos + series[-2] * sin]
    return ops.concatenate(series, axis=-1)


def log_size(noise: Tensor) -> Tensor:
    size = ops.log(ops.mean(noise * noise, axis=-1, keepdims=True) + 1e-20) / 2
    return size - ops.mean(size, axis=1, keepdims=True)


def propose_periodic_noise(draft: Draft, trainer: Any) -> Draft | None:
    size, rows = log_size(ops.convert_to_tensor(draft.noise[None])), draft.left.rows()[0][:200_000]
    if not (lines := added_lines(np.array(size[0]), draft.pairs.x, draft.pairs.edges)):
        return None
    frequency = min(line.frequency for line in lines)  # The others are its harmonics.
    part = PeriodicNoise(max(LEAST_ROWS, int(LOCKED_PERIODS / frequency))).tuned(trainer.rng, frequencies=[frequency])
    weights = least_squares(np.array(part.series_in(size[:, : rows[-1] + 1]))[0, rows], np.array(size)[0, rows], 1e-3)
    return draft.adding_noise(part.holding(log_level=weights))
