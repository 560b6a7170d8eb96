"""Noise as the signal sees it: radial and tangential, in place of I and Q. Strong phase noise and erasures need it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from channel_gan.dataset.pairs import thin
from channel_gan.dsp.signals import complex_columns
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.iq import polar, times
from channel_gan.link.draft import Draft
from channel_gan.link.memory import SELECTION_ROWS
from channel_gan.link.part import Part, Stage, Wave
from channel_gan.link.parts.noise.conditions import POLAR, ROW_PARTS, SHARED_GAINS

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

HARMONICS = np.arange(1, 5)[:, None, None]
# Smaller effects than these are learned as well in I and Q.
LEAST_DIRECTION, LEAST_DISTANCE = 0.01, 0.01


@register
class PolarNoise(Part):
    """Gives the noise the phase of the signal. A rotation keeps volumes, so it adds nothing to a log-density."""

    kind, stage = POLAR, Stage.NOISE

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        return replace(wave, noise=times(wave.noise, *polar(wave.signal)[1:]))

    def invert(self, wave: Wave, noise: Tensor) -> tuple[Tensor, Tensor]:
        _, cos, sin = polar(wave.signal)
        return times(noise, cos, -sin), 0.0


def propose_polar_noise(draft: Draft, _: Trainer) -> Draft | None:
    if not draft.pairs.y_layout.is_complex:
        return None
    bare, rows = draft.without(*ROW_PARTS), thin(draft.left.rows()[0], SELECTION_ROWS)
    # I and Q that fade apart also lean towards the signal, and a rotation would tie them together.
    is_explained = SHARED_GAINS in draft and _is_standard_normal(draft[SHARED_GAINS].noise[rows])
    is_likely = follows_phase(bare.noise[rows], draft.signal[rows]) and not is_explained
    return bare.adding_noise(PolarNoise()) if is_likely or POLAR in draft.forced else None


def follows_phase(z: np.ndarray, signal: np.ndarray) -> bool:
    """Whether z, (n, I/Q pairs), prefers some directions more when they are measured from the signal's phase."""
    own, signals = (np.angle(complex_columns(table)) for table in (z, signal))

    def direction(angles: np.ndarray) -> float:
        return np.square(np.abs(np.exp(1j * HARMONICS * angles).mean(axis=1))).sum(axis=0).mean()

    return bool(direction(own - signals) > direction(own) + LEAST_DIRECTION + 20 / len(z))


def _is_standard_normal(z: np.ndarray) -> bool:
    """Judged by the size of each I/Q pair, which is the same however the pair is turned."""
    sizes = np.abs(complex_columns(z)).ravel()
    return bool(stats.kstest(sizes, "rayleigh", method="asymp").statistic < LEAST_DISTANCE + 2 / np.sqrt(len(sizes)))
