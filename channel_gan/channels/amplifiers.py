"""Power amplifiers with memory, for predistortion. x is complex, (n,), with an RMS of about a third and a peak of one.

They add no noise, since a predistorter is judged on the mean.
"""

import numpy as np
from scipy import fft, signal

from channel_gan.channels.waveforms import band_limited

CREST_FACTOR, CLIPPING_ROUNDS = 2.9, 8


def crest_reduced(rows: int, band: float, rng: np.random.Generator) -> np.ndarray:
    """Band-limited noise, clipped and filtered as a base station's signal is, with a peak of one."""
    x = band_limited(rows, band, rng)
    for _ in range(CLIPPING_ROUNDS):
        x = fft.ifft(fft.fft(x / np.maximum(np.abs(x) / CREST_FACTOR, 1)) * (np.abs(fft.fftfreq(rows)) <= band / 2))
    return x / np.abs(x).max()


def travelling_wave_tube(x: np.ndarray) -> np.ndarray:
    """Saleh's curves between two filters: a Wiener-Hammerstein system."""
    u = signal.lfilter([0.9, 0.15 - 0.08j, -0.05j], 1, x)
    power = np.abs(u) ** 2
    return signal.lfilter([1, -0.12 + 0.1j, 0.04], 1, u / (1 + 0.3 * power) * np.exp(0.8j * power / (1 + power)))


def sagging_supply(x: np.ndarray) -> np.ndarray:
    """Rapp's curve, whose saturation falls as the envelope loads the bias network, and whose gain falls with heat."""
    power = np.abs(x) ** 2
    load, heat = (signal.lfilter([1 / rows], [1, 1 / rows - 1], power) for rows in (4, 60))
    compression = (1 + (power / (1 - 0.15 * load) ** 2) ** 2) ** -0.25
    y = x * compression * np.exp(0.3j * power + 0.2j * load) * (1 - (0.3 - 0.2j) * heat)
    return signal.lfilter([1, 0.1j], [1, -0.15], y)


def doherty(x: np.ndarray) -> np.ndarray:
    """A carrier amplifier that saturates early, and a peaking one that turns on late, each with its own filters."""
    carrier, peaking = signal.lfilter([0.95, 0.05 + 0.05j], 1, x), signal.lfilter([0.8, 0.25, -0.05], 1, x)
    carrier = carrier / (1 + np.abs(carrier / 0.55) ** 4) ** 0.25 * np.exp(0.15j * np.abs(carrier))
    peaking = 0.35 * peaking / (1 + np.exp(-9 * (np.abs(peaking) - 0.6)))
    return signal.lfilter([1, 0.08 - 0.06j, -0.03], 1, carrier + signal.lfilter([0.9 + 0.3j, 0.1], 1, peaking))


AMPLIFIERS = {each.__name__: each for each in (travelling_wave_tube, sagging_supply, doherty)}
