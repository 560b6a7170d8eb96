"""Turns a tracked gain into a sum of sinusoids with the same spectrum, less the noise that tracking let in."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft, signal

SINUSOIDS = 256
SURROGATES = 16
# The spectrum of the tracking noise, as a function of frequency in cycles a row.
type Floor = Callable[[np.ndarray], np.ndarray]


def fading_lines(gain: np.ndarray, floor: Floor) -> np.ndarray:
    """Frequencies and amplitudes, (2, SINUSOIDS), for a zero-mean gain. Equal powers make the sum Gaussian."""
    frequencies, density = signal.periodogram(gain, window=("tukey", 0.02), return_onesided=False)
    frequencies, power = fft.fftshift(frequencies), fft.fftshift(density).astype(float) / len(gain)
    total, noise = np.cumsum(power), np.cumsum(floor(frequencies)) / len(gain)
    levels = np.linspace(0, total[-1], 2 * SINUSOIDS + 1)
    centres = np.interp(levels[1::2], total, frequencies + 0.5 / len(gain))
    powers = np.maximum(total[-1] / SINUSOIDS - np.diff(np.interp(levels[::2], total, noise)), 0)
    # A real gain keeps only the real part of each sinusoid, which holds half its power.
    return np.stack([centres, np.sqrt(powers if np.iscomplexobj(gain) else 2 * powers)])


def wander_lines(series: np.ndarray, floor: Floor) -> np.ndarray:
    """The same for a real series that may wander without bound, such as a phase. Bands are even in log frequency."""
    # Steps have a flat spectrum where the series has a steep one, so they leak nothing into other bands.
    # Without a taper, the noise on the first and last values would pass for a slow ramp between them.
    steps, taper = np.diff(series), signal.get_window(("tukey", 0.2), len(series) - 1)
    steps = steps - np.average(steps, weights=taper)
    frequencies, density = (values[1:] for values in signal.periodogram(steps, window=taper, detrend=False))
    noise = 2 * floor(frequencies) / len(series)
    power = density / (2 * np.sin(np.pi * frequencies)) ** 2 / len(series)
    top = frequencies[noise > 1e-3 * noise[0]][-1]
    band = np.digitize(frequencies, np.geomspace(frequencies[0], top, SINUSOIDS + 1)[1:])
    measured, expected, moment = (
        np.bincount(band, values, SINUSOIDS + 1)[:SINUSOIDS] for values in (power, noise, power * frequencies)
    )
    powers = np.maximum(measured - expected, 0) * (measured.sum() > 1.5 * expected.sum())
    return np.stack([moment / (measured + 1e-300), np.sqrt(2 * powers)])


def surrogates(gains: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Gaussian processes with the mean and the spectrum of `gains`, whose first axis is time."""
    mean = gains.mean(axis=0)
    spectrum = fft.fft((gains - mean).T)
    for _ in range(SURROGATES):
        draw = fft.ifft(spectrum * np.exp(2j * np.pi * rng.random(len(gains)))).T
        yield mean + (draw if np.iscomplexobj(gains) else 2**0.5 * draw.real)


def bridged(seen: np.ndarray, is_blind: np.ndarray) -> np.ndarray:
    """A real series on every row, from its values on those that are not blind.

    A straight line across a gap would lack the series' fast changes, so it borrows those from the known rows.
    """
    time, known = np.arange(len(is_blind)), np.flatnonzero(~is_blind)
    steps = np.diff(seen)[np.diff(known) == 1]
    borrowed = np.zeros(len(time))
    borrowed[is_blind] = np.resize(steps - steps.mean(), is_blind.sum())
    walk = np.cumsum(borrowed)
    return walk + np.interp(time, known, seen - walk[known])
