"""One gain that multiplies all of y, described by its amplitude and its phase. Arrays are real or complex."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from channel_gan.dsp.tracking import Track, fit_splines, track
from channel_gan.layers.drift import CURVE_KNOTS
from channel_gan.learning.front_end import FrontEnd
from channel_gan.learning.sinusoids import SINUSOIDS, bridged, surrogates, wander_lines

# An amplitude that varies less than this, relative to its mean, is taken for log-normal.
STEADY = 0.12
# Relative to the mean amplitude: below the first, a gain has faded and its phase is lost; the second is the least.
FADED, LEAST = 0.2, 0.03
FRONT_END_ROUNDS = 3
FAR = 0.2  # Radians.
# In units of the RMS gain, or thirds of a share of the steps' power and of a correlation.
GAUSSIAN_TOLERANCE = 0.04


@dataclass(frozen=True)
class CommonGain:
    """`front_end.undo(y) = tracked.gains * reference + tracked.residual`"""

    tracked: Track
    reference: np.ndarray
    front_end: FrontEnd

    @classmethod
    def follow(cls, y: np.ndarray, reference: np.ndarray, front_end: FrontEnd, oversampling: float) -> CommonGain:
        tracked = track(reference[..., None], front_end.undo(y), oversampling)
        if (bent := _with_compression(reference, tracked)) is not None:
            reference, tracked = bent, track(bent[..., None], front_end.undo(y), oversampling)
        for _ in range(FRONT_END_ROUNDS):
            # A transmitter's carrier leak and I/Q imbalance turn with the gain.
            ahead = [np.ones_like(reference), reference.conj()][: 1 + np.iscomplexobj(y)]
            rivals = [tracked.gains * term for term in ahead]
            if not (refined := front_end.refined(tracked.gains * reference, tracked.residual, rivals)):
                break
            front_end, reference = refined[0], reference + np.einsum("ko,kno->no", refined[1], ahead)
            tracked = track(reference[..., None], front_end.undo(y), oversampling)
        return cls(tracked, reference, front_end)

    @cached_property
    def level(self) -> float:
        """The mean amplitude."""
        return float(np.abs(self.tracked.seen).mean())

    @cached_property
    def size(self) -> np.ndarray:
        """The amplitude over its mean, on the rows that show it."""
        return np.maximum(np.abs(self.tracked.seen[:, 0]) / self.level, LEAST)

    @cached_property
    def is_in_phase(self) -> bool:
        """Whether the phase stays near one value throughout the capture."""
        return bool(abs(self.tracked.seen.mean()) > 0.9 * self.level)

    @cached_property
    def phase(self) -> np.ndarray:
        """On every row."""
        gain, mean, is_blind = self.tracked.seen[:, 0], self.tracked.seen.mean(), self.tracked.is_blind
        if self.is_in_phase:
            return bridged(np.angle(mean) + np.angle(gain / mean).astype(float), is_blind)
        # The steady rate of turn is taken out first, or whole turns would be lost in a pause.
        shown = self.tracked.gains[:, 0].astype(complex) * ~is_blind
        ramp = np.angle(np.vdot(shown[:-1], shown[1:])) * np.arange(len(shown))
        return bridged(np.unwrap(np.angle(gain * np.exp(-1j * ramp[~is_blind]))), is_blind) + ramp

    @property
    def roams(self) -> bool:
        """Whether the phase goes all the way round, or far and so slowly that in a longer capture it would."""
        quarters = np.array([quarter.mean() for quarter in np.array_split(self.phase, 4)])
        is_slow = quarters.var() > self.phase.var() / 8
        return bool(np.ptp(self.phase) > 2 * np.pi or (is_slow and self.phase.std() > FAR))

    @cached_property
    def power(self) -> float:
        """Of the signal that shows log-amplitude and phase. Each gets half of a complex gain's noise."""
        signal = np.sum(np.mean(np.abs(self.reference) ** 2, axis=0)) * self.level**2
        return float(signal * (1 + np.iscomplexobj(self.reference)))

    @property
    def blur(self) -> float:
        """The variance that noise adds to `size`."""
        return self.tracked.noise_power / (self.power * self.tracked.spacing)

    @property
    def is_steady(self) -> bool:
        return bool(np.var(self.size) < STEADY**2 + self.blur)

    def beats_a_path(self, rng: np.random.Generator) -> bool:
        """Whether amplitude and phase describe the gain better than a Gaussian process does."""
        gain = self.tracked.seen[:: max(1, self.tracked.spacing // 2), 0]
        if not np.iscomplexobj(gain):
            return bool(np.mean(gain * gain.mean() < 0) < 0.01) and not is_gaussian(gain, rng)
        keeps_its_phase = self.is_in_phase or bool(np.mean(self.size < FADED) < 0.01)
        return self.is_steady or (keeps_its_phase and not is_gaussian(gain, rng))

    def describe(self, hold: int) -> tuple[np.ndarray, dict, np.ndarray]:
        """The lines of the three processes, the layer's settings for the amplitude, and y with the gain at rest."""
        tracked, seen, is_complex = self.tracked, np.log(self.size), np.iscomplexobj(self.reference)
        log_size = bridged(seen, tracked.is_blind)
        weakness = float(np.mean(np.maximum(self.size, FADED) ** -2))
        floor = partial(tracked.floor, self.power / weakness, hold)
        lines = np.zeros((3, 2, SINUSOIDS))
        lines[0] = wander_lines(log_size[::hold], floor)
        if is_complex:
            lines[1] = wander_lines(self.phase[::hold], floor)
        # A phase that roams gets a random start, and keeps its mean rate of turn.
        if is_complex and self.roams:
            lines[2, :, 0] = np.diff(self.phase[::hold]).mean() / (2 * np.pi), 1
        settings: dict = {}
        gain = np.exp(1j * (self.phase - self.phase.mean())) if is_complex else np.ones_like(log_size)
        if variance := np.sum(lines[0, 1] ** 2) / 2:
            settings["noise_exponent"] = _noise_exponent(seen, tracked.residual[~tracked.is_blind])
            gain = gain * np.exp(settings["noise_exponent"] * log_size)
            if not self.is_steady:
                settings["curve"] = amplitude_curve(seen, self.blur * weakness)
                lines[0, 1] /= np.sqrt(variance)
        rest = self.level * np.exp(1j * self.phase.mean()) if is_complex else tracked.seen.mean()
        y = rest * self.reference + tracked.noise / gain[:, None]
        return lines, settings, y.astype(tracked.residual.dtype)


def _with_compression(reference: np.ndarray, tracked: Track) -> np.ndarray | None:
    """The reference with the distortion that the gain has taken up, or None if it has taken up next to none.

    An amplifier's gain dips wherever the signal is strong, and the track follows. A hidden state would not care.
    """
    if tracked.is_held:
        return None
    size = np.abs(reference) / np.sqrt(np.mean(np.abs(reference) ** 2))
    terms = [reference * size**order for order in (1, 2)]
    tracks = [fit_splines(reference[..., None], term, tracked.spacing).gains[:, 0].real for term in terms]
    # An outage that was filled with zeros leaves a gain of none.
    gain = tracked.seen[:: tracked.spacing, 0] + 1e-6 * np.abs(tracked.seen).mean()
    changes = np.diff(np.column_stack(tracks)[~tracked.is_blind][:: tracked.spacing], axis=0)
    target = np.log(np.abs(gain[1:] / gain[:-1])) + 1j * np.angle(gain[1:] / gain[:-1])
    weights = np.linalg.solve(changes.T @ changes + 1e-4 * len(changes) * np.eye(2), changes.T @ target)
    if np.var(target - changes @ weights) > (0.95 - 20 / len(target)) * np.var(target):
        return None
    weights = weights if np.iscomplexobj(reference) else weights.real
    # The weights are shares of the gain at the mean size.
    centre = 1 - np.mean(tracks, axis=1) @ weights
    return (centre * reference + np.tensordot(weights, terms, 1)).astype(reference.dtype)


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


def _noise_exponent(log_size: np.ndarray, residual: np.ndarray) -> float:
    """0 where noise is added after the gain, as in propagation; 1 where it is ahead of it, as with gain control."""
    log_noise = np.log(np.linalg.norm(residual, axis=1) + 1e-9)
    return float(np.clip(np.cov(log_size, log_noise)[0, 1] / np.var(log_size), 0, 1))
