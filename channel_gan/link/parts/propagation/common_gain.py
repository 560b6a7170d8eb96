"""One gain that multiplies all of y: phase noise, scintillation, or the work of gain control."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from scipy import special

from channel_gan.dsp.least_squares import solve_normal
from channel_gan.dsp.signals import real_columns
from channel_gan.dsp.tracking import Track, fit_splines
from channel_gan.layers.base import Tensor, register
from channel_gan.layers.iq import times
from channel_gan.link.draft import Draft
from channel_gan.link.oscillators import Oscillators
from channel_gan.link.part import Stage, Wave
from channel_gan.link.parts.propagation.fading import paths_in
from channel_gan.link.parts.propagation.filter import Filter, with_filter, without_response
from channel_gan.link.parts.propagation.gain_spectra import SINUSOIDS, phase_lines, surrogates, wander_lines
from channel_gan.link.parts.propagation.path_search import FIRST_LEAVES, PathSearch, one_thread

if TYPE_CHECKING:
    from channel_gan.training.loop import Trainer

# The values of a standard-normal process at which a `curve` gives the log-amplitude. It is level beyond them.
CURVE_KNOTS = np.linspace(-3, 3, 25)
# An amplitude that varies less than this, relative to its mean, is taken for log-normal.
STEADY = 0.12
# Relative to the mean amplitude: below the first, a gain has faded and its phase is lost; the second is the least.
FADED, LEAST = 0.2, 0.03
# One gain is a simpler account than several paths, and is preferred if it leaves at most this many times the noise.
AS_GOOD = 1.5
# In units of the RMS gain, or thirds of a share of the steps' power and of a correlation.
GAUSSIAN_TOLERANCE = 0.04


@register
class CommonGain(Oscillators):
    """`exp(j phase) * (a * signal + a**noise_exponent * noise)`, constant on blocks of `hold` rows.

    Its three processes are log(a), the phase, and a carrier whose amplitude is 1 if the phase has no resting value
    and 0 if it has. A `curve` maps the first to log(a), and leaves `a` a mean of one.
    """

    kind, stage, is_hidden_state = "common_gain", Stage.GAIN, True

    def __init__(
        self,
        is_complex: bool,
        hold: int = 1,
        curve: Sequence[float] = (),
        noise_exponent: float = 1.0,
        sinusoids: int = SINUSOIDS,
        **kwargs: Any,
    ) -> None:
        settings = {"is_complex": is_complex, "hold": hold, "curve": list(curve), "noise_exponent": noise_exponent}
        super().__init__({**settings, "sinusoids": sinusoids}, (3, sinusoids), hold, **kwargs)
        self.is_complex, self.curve, self.noise_exponent = is_complex, np.array(curve), noise_exponent
        self.amplitudes = self.zeros("amplitudes", 3, sinusoids)

    def respond(self, wave: Wave) -> Wave:
        """The gain's expectation is a product over sinusoids of their averages round a circle."""
        circle = np.cos(np.pi * (np.arange(32) + 0.5) / 32).astype("float32")
        log_size, phase = (ops.outer(self.amplitudes[index], circle) for index in (0, 1))
        factors = (1.0 if self.curve.size else ops.mean(ops.exp(log_size), axis=1)) * ops.mean(ops.cos(phase), axis=1)
        return replace(wave, signal=wave.signal * (ops.prod(factors) * (1 - self.amplitudes[2, 0])))

    def call(self, wave: Wave, noise: Tensor = None, state: Tensor = None) -> Wave:
        real, imaginary = self.processes(self.amplitudes, state, wave.signal)
        log_size, phase = self._log_size(real[..., :1]), real[..., 1:2]
        carrier = real[..., 2:] + 1 - self.amplitudes[2, 0], imaginary[..., 2:]
        cos = carrier[0] * ops.cos(phase) - carrier[1] * ops.sin(phase)
        sin = carrier[1] * ops.cos(phase) + carrier[0] * ops.sin(phase)

        def scaled(y: Tensor, exponent: float) -> Tensor:
            size = ops.exp(exponent * log_size)
            return times(y, size * cos, size * sin) if self.is_complex else y * (size * cos)

        return replace(wave, signal=scaled(wave.signal, 1.0), noise=scaled(wave.noise, self.noise_exponent))

    def _log_size(self, process: Tensor) -> Tensor:
        if not self.curve.size:
            return process
        knots, slopes = CURVE_KNOTS.tolist(), (np.diff(self.curve) / np.diff(CURVE_KNOTS)).tolist()
        pieces = zip(knots[:-1], knots[1:], slopes, strict=True)
        return float(self.curve[0]) + sum(slope * (ops.clip(process, low, high) - low) for low, high, slope in pieces)


@dataclass(frozen=True, eq=False)
class FollowedGain:
    """`y = gain * reference + residual`, as the training rows `tracked` it. Arrays are real or complex."""

    search: PathSearch
    y: np.ndarray
    reference: np.ndarray
    tracked: Track

    @classmethod
    @one_thread
    def of(cls, search: PathSearch, y: np.ndarray, reference: np.ndarray) -> FollowedGain:
        return cls(search, y, reference, search.track(reference[..., None], y))

    @cached_property
    def everywhere(self) -> Track:
        return self.tracked.extended(self.reference[..., None], self.y, self.search.usable)

    @cached_property
    def level(self) -> float:
        """The mean amplitude."""
        return float(np.abs(self.tracked.seen).mean())

    def size(self, gains: np.ndarray) -> np.ndarray:
        return np.maximum(np.abs(gains[:, 0]) / self.level, LEAST)

    @cached_property
    def is_in_phase(self) -> bool:
        """Whether the phase stays near one value throughout the capture."""
        return bool(abs(self.tracked.seen.mean()) > 0.9 * self.level)

    @cached_property
    def power(self) -> float:
        """Of the signal that shows log-amplitude and phase. Each gets half of a complex gain's noise."""
        signal = np.sum(np.mean(np.abs(self.reference) ** 2, axis=0)) * self.level**2
        return float(signal * (1 + self.search.is_complex))

    @property
    def blur(self) -> float:
        """The variance that noise adds to `size`."""
        return self.tracked.noise_power / (self.power * self.tracked.spacing)

    @property
    def is_steady(self) -> bool:
        return bool(np.var(self.size(self.tracked.seen)) < STEADY**2 + self.blur)

    @cached_property
    def noise_exponent(self) -> float:
        """0 where noise is added after the gain, as in propagation; 1 where it is ahead of it, as with gain control."""
        rows = self.tracked.used & ~self.tracked.is_blind
        log_size = np.log(self.size(self.tracked.gains[rows]))
        log_noise = np.log(np.linalg.norm(self.tracked.residual[rows], axis=1) + 1e-9)
        return float(np.clip(np.cov(log_size, log_noise)[0, 1] / (np.var(log_size) + self.blur + 1e-12), 0, 1))

    @cached_property
    def rest(self) -> complex | float:
        """The gain at rest. One that roams rests at the phase of the reference."""
        mean = self.tracked.seen.mean()
        return self.level * (np.sign(mean) if abs(mean) > FADED * self.level else 1)

    @cached_property
    def on_noise(self) -> np.ndarray:
        """What the gain does to the noise of each row, (n, 1)."""
        gains = self.everywhere.gains
        size = np.where(self.everywhere.is_blind, 1, self.size(gains)) ** self.noise_exponent
        return size[:, None] * (np.exp(1j * np.angle(gains / self.rest)) if self.search.is_complex else 1)

    def beats_a_path(self, rng: np.random.Generator) -> bool:
        """Whether amplitude and phase describe the gain better than a Gaussian process does."""
        gain = self.tracked.seen[:: max(1, self.tracked.spacing // 2), 0]
        if not self.search.is_complex:
            return bool(np.mean(gain * gain.mean() < 0) < 0.01) and not is_gaussian(gain, rng)
        keeps_its_phase = self.is_in_phase or bool(np.mean(self.size(self.tracked.seen) < FADED) < 0.01)
        return self.is_steady or (keeps_its_phase and not is_gaussian(gain, rng))

    def part(self, rng: np.random.Generator) -> CommonGain:
        tracked, seen = self.tracked, self.size(self.tracked.seen)
        weakness = float(np.mean(np.maximum(seen, FADED) ** -2))
        lines, curve = np.zeros((3, 2, SINUSOIDS)), []
        lines[0] = wander_lines(tracked, np.log(self.size(tracked.gains)), self.power / weakness)
        if self.search.is_complex:
            phase = np.angle(tracked.gains[:, 0] / self.rest).astype(float)
            if not self.is_in_phase:
                phase[~tracked.is_blind] = np.unwrap(phase[~tracked.is_blind])
            lines[1:] = phase_lines(tracked, phase, self.power / weakness)
        if (variance := np.sum(lines[0, 1] ** 2) / 2) and not self.is_steady:
            curve = amplitude_curve(np.log(seen), self.blur * weakness)
            lines[0, 1] /= np.sqrt(variance)
        part = CommonGain(self.search.is_complex, tracked.hold, curve, self.noise_exponent)
        return part.tuned(rng, frequencies=lines[:, 0], amplitudes=lines[:, 1])

    def added_to(self, draft: Draft, rng: np.random.Generator) -> Draft:
        """What the draft then leaves is y as it would be with the gain at rest."""
        at_rest = self.rest * self.reference + self.everywhere.noise / self.on_noise
        effect = real_columns((self.y - at_rest).astype(self.y.dtype))
        nats = np.log(self.tracked.optimism(self.search.oversampling)) / 2 + np.log(np.abs(self.on_noise[:, 0]))
        return draft.adding(
            self.part(rng), effect, charge=effect.shape[1] * nats, usable=self.search.usable, evidence=self
        )


def propose_common_gain(draft: Draft, trainer: Trainer) -> Draft | None:
    """The gain and the response blur each other, so they are found in turns."""
    rest = draft.without(CommonGain.kind)
    if CommonGain.kind in draft:
        last: FollowedGain = draft[CommonGain.kind].evidence
        first = FollowedGain.of(
            last.search, last.search.natural(rest.signal + rest.left.y), last.search.natural(rest.signal)
        )
        followed = _with_compression(first)
        left = np.mean(
            np.abs(last.search.natural(draft.left.y)[last.search.training] * last.on_noise[last.search.training]) ** 2
        )
        if followed.tracked.noise_power > FIRST_LEAVES * left:
            return None
    elif paths := draft.derived(paths_in):
        search = paths.search
        y, signal = search.natural(rest.signal + rest.left.y), search.natural(rest.signal)
        # A phase that goes round leaves the static response nothing to find, but the strongest path shows it.
        has_response = np.var(y - signal) < np.var(y) / 2
        first = FollowedGain.of(search, y, signal if has_response else paths.regressors[..., 0])
        followed = _with_compression(first)
        is_as_good = followed.is_steady or followed.tracked.noise_power < AS_GOOD * paths.tracked.noise_power
        if not ((is_as_good and followed.beats_a_path(trainer.rng)) or CommonGain.kind in draft.forced):
            return None
        if has_response and followed is first:
            return with_filter(followed.added_to(rest, trainer.rng), rest[Filter.kind].evidence.memories)
    else:
        return None
    return without_response(followed.added_to(rest, trainer.rng))


def _with_compression(followed: FollowedGain) -> FollowedGain:
    """With any distortion that the gain has taken up moved into the reference.

    An amplifier's gain dips wherever the signal is strong, and the track follows. A hidden state would not care.
    """
    reference, tracked = followed.reference, followed.tracked
    if tracked.is_held:
        return followed
    size = np.abs(reference) / np.sqrt(np.mean(np.abs(reference) ** 2))
    terms = [reference * size**order for order in (1, 2)]
    fits = (fit_splines(reference[..., None], term, tracked.spacing, tracked.edges, tracked.used) for term in terms)
    tracks = np.column_stack([fit.gains[:, 0].real for fit in fits])
    # An outage that was filled with zeros leaves a gain of none.
    gains, _ = tracked.stretches_of(tracked.gains[:, 0] + 1e-6 * followed.level)
    ratios = np.concatenate([gain[2::2] / gain[:-2:2] for gain in gains])
    changes = np.concatenate([np.diff(stretch[::2], axis=0) for stretch in tracked.stretches_of(tracks)[0]])
    if len(ratios) < 20:
        return followed
    target = np.log(np.abs(ratios)) + 1j * np.angle(ratios)
    weights = solve_normal(changes.T @ changes, changes.T @ target, 1e-4 * len(changes))
    if np.var(target - changes @ weights) > (0.95 - 20 / len(target)) * np.var(target):
        return followed
    weights = weights if followed.search.is_complex else weights.real
    # The weights are shares of the gain at the mean size.
    centre = 1 - tracks[~tracked.is_blind].mean(axis=0) @ weights
    compressed = (centre * reference + np.tensordot(weights, terms, 1)).astype(reference.dtype)
    return FollowedGain.of(followed.search, followed.y, compressed)


def is_gaussian(gain: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether a gain's envelope, spread and steps are those of Gaussian ones with the same spectrum."""
    mean, scale = gain.mean(), np.sqrt(np.mean(np.abs(gain) ** 2))

    def describe(gain: np.ndarray) -> np.ndarray:
        envelope = np.quantile(np.abs(gain), [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
        spread = np.std((gain * np.sign(mean).conj()).real)
        # A Gaussian gain steps alike in all directions, whatever its size. Even a short capture has many steps.
        steps = np.diff(gain) * np.sign(gain[1:] + gain[:-1]).conj()
        outward, grows = steps.real.var() / steps.var(), np.corrcoef(np.abs(steps), np.abs(gain[1:] + gain[:-1]))[0, 1]
        return np.array([*envelope / scale, spread / scale, outward / 3, grows / 3])

    expected = np.array([describe(draw) for draw in surrogates(gain, rng)])
    return bool(np.all(np.abs(describe(gain) - expected.mean(axis=0)) < GAUSSIAN_TOLERANCE + 3 * expected.std(axis=0)))


def amplitude_curve(log_size: np.ndarray, blur: float) -> list[float]:
    """The log-amplitude's quantiles at CURVE_KNOTS, without the variance `blur` that noise added."""
    curve = np.quantile(log_size, special.ndtr(CURVE_KNOTS)) * np.sqrt(max(0, 1 - blur / np.var(log_size)))
    normal = special.ndtri((np.arange(4096) + 0.5) / 4096)
    return (curve - np.log(np.exp(np.interp(normal, CURVE_KNOTS, curve)).mean())).tolist()
