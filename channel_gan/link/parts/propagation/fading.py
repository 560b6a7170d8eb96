"""Paths whose gains fade: Gaussian processes with the measured Doppler spectra."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from channel_gan.dsp.signals import real_columns, real_kernel
from channel_gan.dsp.tracking import Track
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.iq import times
from channel_gan.layers.windows import correlate
from channel_gan.link.draft import Draft
from channel_gan.link.oscillators import Oscillators
from channel_gan.link.part import Stage, Wave
from channel_gan.link.parts.propagation.gain_spectra import SINUSOIDS, fading_lines
from channel_gan.link.parts.propagation.path_search import Paths, find_paths

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# Taps below this share of the noise's power, or of the strongest tap's, are only the search's own error.
FAINT_AGAINST_NOISE, FAINT_AGAINST_STRONGEST = 0.02, 1e-4


@register
class Fading(Oscillators):
    """Adds `sum_p gain_p * path_p(sent)`, where a path is a filter. The gains stand still for blocks of `hold` rows.

    Each gain is a sum of sinusoids with random starting phases, so it is stationary from the first row and never ends.
    """

    kind, stage, is_hidden_state = "fading", Stage.FADING, True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        is_complex: bool,
        memory: int,
        paths: int,
        hold: int = 1,
        sinusoids: int = SINUSOIDS,
        **kwargs: Any,
    ) -> None:
        settings = {"inputs": inputs, "outputs": outputs, "is_complex": is_complex, "memory": memory, "paths": paths}
        super().__init__({**settings, "hold": hold, "sinusoids": sinusoids}, (paths, sinusoids), hold, **kwargs)
        self.is_complex, self.context, self.paths = is_complex, (memory, memory), paths
        self.amplitudes = self.zeros("amplitudes", paths, sinusoids)
        self.taps = self.zeros("taps", 2 * memory + 1, inputs, paths * outputs)
        self.bias = self.zeros("bias", paths * outputs)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        batch, rows, outputs = ops.shape(wave.signal)
        real, imaginary = (each[..., None] for each in self.processes(self.amplitudes, state, wave.signal))
        paths = correlate(wave.near(self.context, sent=True), self.taps) + self.bias
        paths = ops.reshape(paths, (batch, rows, self.paths, outputs))
        return wave.plus(ops.sum(times(paths, real, imaginary) if self.is_complex else paths * real, axis=2))


@dataclass(frozen=True, eq=False)
class FadingEvidence:
    """The paths, and their gains on the held-out rows too."""

    paths: Paths
    everywhere: Track


def paths_in(draft: Draft) -> Paths | None:
    return find_paths(draft.left)


def propose_fading(draft: Draft, trainer: Trainer) -> Draft | None:
    return None if Fading.kind in draft else with_paths(draft, draft.derived(paths_in), trainer.rng)


def with_paths(draft: Draft, paths: Paths | None, rng: np.random.Generator) -> Draft | None:
    """`paths` were found in what the draft, which has no fading, leaves."""
    if not paths:
        return None
    search, residual = paths.search, draft.left.y
    everywhere = paths.tracked.extended(paths.regressors, search.natural(residual), search.usable)
    charge = residual.shape[1] / 2 * float(np.log(paths.tracked.optimism(search.oversampling)))
    effect, evidence = residual - real_columns(everywhere.noise), FadingEvidence(paths, everywhere)
    return draft.adding(fading_part(paths, rng), effect, charge=charge, usable=search.usable, evidence=evidence)


def fading_part(paths: Paths, rng: np.random.Generator) -> Fading:
    """With the paths rotated so that their gains are uncorrelated. Their means are the static response's."""
    search, tracked = paths.search, paths.tracked
    mean = tracked.seen.mean(axis=0)
    centred = tracked.seen[:: max(1, tracked.spacing // 2)] - mean
    rotation = np.linalg.eigh(centred.conj().T @ centred)[1][:, ::-1]
    lines = np.array([fading_lines(tracked, gain, rng) for gain in ((tracked.gains - mean) @ rotation).T])
    taps = search.taps(paths.modes @ rotation.conj())
    strength = np.square(np.abs(taps)).sum(axis=(1, 2)) @ np.square(lines[:, 1]).sum(axis=1)
    needed = strength > max(FAINT_AGAINST_NOISE * tracked.noise_power, FAINT_AGAINST_STRONGEST * strength.max())
    distance = np.abs(np.arange(-search.memory, search.memory + 1))
    taps = taps[distance <= distance[needed].max(initial=0)]
    taps = taps.swapaxes(2, 3).reshape(*taps.shape[:2], -1)
    taps = real_kernel(0 * taps, taps) if search.inverted else real_kernel(taps)
    part = Fading(
        taps.shape[1], taps.shape[2] // len(lines), search.is_complex, len(taps) // 2, len(lines), tracked.hold
    )
    bias = search.origin @ taps.sum(axis=0)
    return part.tuned(rng, frequencies=lines[:, 0], amplitudes=lines[:, 1], taps=taps, bias=bias)
