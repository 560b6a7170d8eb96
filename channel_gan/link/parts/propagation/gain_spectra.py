"""Turns a tracked gain into a sum of sinusoids with the same spectrum, less the noise that tracking let in.

Lines are frequencies and amplitudes, (2, SINUSOIDS). They advance once for each `hold` rows of the track.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from channel_gan.dsp.burg import burg_spectrum
from channel_gan.dsp.tracking import Track

SINUSOIDS = 256
SURROGATES = 16
# A phase that varies more than this, in radians, and slowly, would go all the way round in a longer capture.
ROAMING = 0.2
# A wander must have this many times the power of the tracking noise.
DISTINCT = 1.5


def fading_lines(tracked: Track, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For a zero-mean gain on a path of unit power. Equal powers make the sum Gaussian."""
    stretches, step = tracked.stretches_of(gain)
    cycles, power = burg_spectrum(stretches)
    noise = tracked.noise_density(1.0, cycles / step) / (step * len(cycles))
    total = max(power.sum() - noise.sum(), 0.0)
    # Where the noise is as strong as the gain, what it seems to leave is only the error of its level.
    so_far = np.cumsum(np.where(power > 2 * noise, power - noise, 1e-9 * power))
    # Evenly spaced lines would repeat.
    shares = (np.arange(SINUSOIDS) + rng.uniform(0.25, 0.75, SINUSOIDS)) / SINUSOIDS
    frequencies = np.interp(shares * so_far[-1], so_far, cycles + 0.5 / len(cycles)) * tracked.hold / step
    # A real gain keeps only the real part of each sinusoid, which holds half its power.
    amplitude = np.sqrt(total / SINUSOIDS * (1 if np.iscomplexobj(gain) else 2))
    return np.stack([frequencies, np.full(SINUSOIDS, amplitude)])


def wander_lines(tracked: Track, series: np.ndarray, signal_power: float, is_bounded: bool = True) -> np.ndarray:
    """For a real series, such as a phase, that a signal of this power showed. Bands are even in log frequency."""
    stretches, step = tracked.stretches_of(series)
    # A series without bound has no spectrum, but its steps have one. They also hide where each stretch began.
    stretches = stretches if is_bounded else [np.diff(stretch) for stretch in stretches]
    mean = np.concatenate(stretches).mean()
    cycles, power = burg_spectrum([stretch - mean for stretch in stretches])
    slowest = min(step / len(series), 0.25)
    cycles, power = np.maximum(np.abs(cycles), slowest), power if is_bounded else power * (np.abs(cycles) >= slowest)
    power = power if is_bounded else power / (2 * np.sin(np.pi * cycles)) ** 2
    noise = tracked.noise_density(signal_power, cycles / step) / (step * len(cycles))
    band = np.digitize(cycles, np.geomspace(slowest, 0.5, SINUSOIDS + 1)[1:-1])
    measured, expected, moment = (np.bincount(band, each, SINUSOIDS) for each in (power, noise, power * cycles))
    powers = np.maximum(measured - expected, 0) * (measured.sum() > DISTINCT * expected.sum())
    return np.stack([moment / (measured + 1e-300) * tracked.hold / step, np.sqrt(2 * powers)])


def phase_lines(tracked: Track, phase: np.ndarray, signal_power: float) -> np.ndarray:
    """Those of an unwrapped phase's wander, and of a carrier whose amplitude is 1 if it has no resting value."""
    seen = phase[~tracked.is_blind]
    is_slow = np.var([quarter.mean() for quarter in np.array_split(seen, 4)]) > seen.var() / 8
    # Stretches that were recorded apart each have a phase of their own.
    stretches, step = tracked.stretches_of(phase)
    is_scattered = np.var([stretch.mean() for stretch in stretches]) > seen.var() / 2
    roams = bool(np.ptp(seen) > 2 * np.pi or ((is_slow or is_scattered) and seen.std() > ROAMING))
    carrier = np.zeros((2, SINUSOIDS))
    if roams:
        turn = np.concatenate([np.diff(stretch) for stretch in stretches]).mean() * tracked.hold / step
        carrier[:, 0] = turn / (2 * np.pi), 1
    return np.stack([wander_lines(tracked, phase, signal_power, not roams), carrier])


def surrogates(gains: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Gaussian processes with the mean and the spectrum of `gains`, whose first axis is time."""
    mean = gains.mean(axis=0)
    spectrum = fft.fft((gains - mean).T)
    for _ in range(SURROGATES):
        draw = fft.ifft(spectrum * np.exp(2j * np.pi * rng.random(len(gains)))).T
        yield mean + (draw if np.iscomplexobj(gains) else 2**0.5 * draw.real)
