"""A gain that drops at random times and comes back, as when something passes through a beam."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from scipy import ndimage, special

from channel_gan.dsp.markov import infer_states
from channel_gan.layers.base import Tensor, register
from channel_gan.link.draft import Draft
from channel_gan.link.oscillators import Oscillators
from channel_gan.link.part import Stage, Wave
from channel_gan.link.parts.propagation.gain_spectra import SINUSOIDS
from channel_gan.link.parts.propagation.retracking import TRACKED, residual_at_receiver

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

SCREENED_ROWS = 100_000
ROUNDS = 4
# A drop of under 2 dB is a wander, not a blockage.
SHALLOWEST = 0.8
# Rows averaged for a first guess at the two levels.
FIRST_AVERAGE = 32


@register
class Blockage(Oscillators):
    """Scales the signal by `levels[1]`, but by `levels[0]` while a Gaussian process is in its lowest `share`."""

    kind, stage, is_hidden_state = "blockage", Stage.GAIN, True

    def __init__(self, levels: Sequence[float], share: float, **kwargs: Any) -> None:
        super().__init__({"levels": list(levels), "share": share}, (1, SINUSOIDS), **kwargs)
        self.levels, self.share = np.array(levels), share

    def respond(self, wave: Wave) -> Wave:
        return replace(wave, signal=wave.signal * float(self.levels @ [self.share, 1 - self.share]))

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        amplitudes = ops.full((1, SINUSOIDS), (2 / SINUSOIDS) ** 0.5)
        process, _ = self.processes(amplitudes, state, wave.signal)
        gain = ops.where(process < float(special.ndtri(self.share)), *self.levels.tolist())
        return replace(wave, signal=wave.signal * gain)


def propose_blockage(draft: Draft, trainer: Trainer) -> Draft | None:
    """In place of a gain that was followed smoothly, which smears each jump."""
    rest = draft.without(*TRACKED)
    if rest is draft and Blockage.kind not in draft.forced:
        return None
    pairs, signal = rest.left, rest.signal
    y, trained = signal + pairs.y, pairs.usable & ~pairs.is_held_out
    energy, along = np.vecdot(signal, signal).astype(float), np.vecdot(signal, y).astype(float)
    smooth_noise = float(np.mean(np.square(residual_at_receiver(draft)[trained & draft.left.usable]))) + 1e-12

    def densities(rows: slice, used: np.ndarray) -> np.ndarray:
        return used[rows, None] * (levels * along[rows, None] - levels**2 * energy[rows, None] / 2) / smooth_noise

    some = slice(SCREENED_ROWS)
    sums = [ndimage.uniform_filter1d((each * trained)[some], FIRST_AVERAGE) for each in (along, energy)]
    is_lit = sums[1] > sums[1].mean() / 2
    if not is_lit.any():
        return None
    levels = np.quantile(sums[0][is_lit] / sums[1][is_lit], [0.005, 0.995])
    shares, renewal = np.full(2, 0.5), 1e-3
    for rows in [some] * ROUNDS + [slice(None)]:
        posterior, switch_rate = infer_states(densities(rows, trained), shares, renewal)
        weights = posterior * trained[rows, None] + 1e-12
        levels, shares = along[rows] @ weights / (energy[rows] @ weights), weights.sum(axis=0) / weights.sum()
        renewal = float(np.clip(switch_rate / (1 - shares @ shares + 1e-12), 1e-9, 1))
        left = np.square((y[rows] - (posterior @ levels)[:, None] * signal[rows])[trained[rows]]).mean()
        if (left > 2 * smooth_noise or abs(levels[0]) > SHALLOWEST * levels[1]) and Blockage.kind not in draft.forced:
            return None
    is_clear = infer_states(densities(slice(None), pairs.usable), shares, renewal)[0][:, 1] > 0.5
    jumps = np.count_nonzero(np.diff(is_clear) & trained[1:] & pairs.inner(1, 0)[1:])
    if not jumps:
        return None
    # By Rice's formula, the process then crosses its threshold as often as the link did. Student's t gives it a
    # spectrum with long tails, and so blockages of all lengths.
    rate = jumps / (2 * trained.sum())
    spread = special.stdtrit(
        3, 0.5 + (np.arange(SINUSOIDS) + trainer.rng.uniform(0.25, 0.75, SINUSOIDS)) / (2 * SINUSOIDS)
    )
    frequencies = spread / np.sqrt(np.mean(spread**2)) * rate * np.exp(special.ndtri(shares[0]) ** 2 / 2)
    part = Blockage(levels.tolist(), float(shares[0])).tuned(trainer.rng, frequencies=frequencies[None])
    effect = (levels[is_clear.astype(int)] - 1)[:, None].astype(np.float32) * signal
    # Each jump costs the nats that say where it is.
    return rest.adding(part, effect, charge=float(2 * rate * (1 - np.log(2 * rate))))
